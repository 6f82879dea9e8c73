"""How much nearer a row lies to known fraud than to ordinary rows.

A network fitted to a few labels draws a boundary wherever it likes in the space between them. Distances to the
rows themselves say what that space holds. They are too slow to score a stream with, so they only guide training.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from crad_models.metric import Metric
from crad_models.networks import squared_norm

_MOST_ORDINARY, _MOST_FRAUD = 16_000, 2000
_GROUPS = 4
_MOST_WITHOUT_FRAUD, _TINY_GROUP_ROWS = 1600, 5
_OUTLIER_SHARE = 0.15
_NEAREST_FRAUDS = 3
_FRAUD_POWER = 0.8  # Below 1, so that a row far from everything counts as suspect.
_FLOOR = 0.05  # Keeps exact repeats from giving infinite ratios.
_BLOCK_ROWS = 256


class Neighbours:
    """`ordinary` and `fraud` must be in random order: only the first of very many are kept.

    With no fraud, odds come from distance alone, and rows near those that analysts `cleared` count as near.
    """

    def __init__(self, ordinary: Tensor, fraud: Tensor, metric: Metric, cleared: Tensor | None = None) -> None:
        self._cleared = metric(ordinary[:0] if cleared is None else cleared[-_MOST_FRAUD:])
        self._metric = metric
        most = _MOST_ORDINARY if len(fraud) else _MOST_WITHOUT_FRAUD
        self._ordinary = metric(ordinary[:most])
        self._fraud = metric(fraud[:_MOST_FRAUD])

    def log_distance_and_ratio(
        self, rows: Tensor, *, are_ordinary: bool = False, are_fraud: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The distance from the nearer of the two sets, and the ratio of that from ordinary rows to that from fraud.

        If the rows are one of the two sets, in order, none is its own neighbour.
        """
        rows = self._metric(rows)
        blocks = _squared_distances(rows, self._ordinary, are_ordinary)
        group_rows = max(2, len(self._ordinary) // _GROUPS)
        if not len(self._fraud):
            # Anomalies may have their like among these rows, which tiny groups rarely hold.
            sizes = group_rows, _TINY_GROUP_ROWS
            distance = torch.cat([(_to_groups(each, sizes[0]) + 2 * _to_groups(each, sizes[1])) / 3 for each in blocks])
            if len(self._cleared):
                distance = torch.minimum(distance, _to_nearest(rows, self._cleared, apart=False))
            return distance, distance
        distance = torch.cat([_to_groups(each, group_rows) for each in blocks])
        from_fraud = _to_nearest(rows, self._fraud, apart=are_fraud and len(self._fraud) > 1)
        return torch.minimum(distance, from_fraud), distance - _FRAUD_POWER * from_fraud


def without_outliers(rows: Tensor, metric: Metric) -> tuple[Tensor, Tensor]:
    """Cleaning for when no fraud is known: the rows, still in their random order, and apart from them the farthest."""
    mapped = metric(rows)
    blocks = _squared_distances(mapped, mapped[:_MOST_WITHOUT_FRAUD], same_rows=True)
    distance = torch.cat([_to_groups(each, _TINY_GROUP_ROWS) for each in blocks])
    outlying = distance > distance.quantile(1 - _OUTLIER_SHARE)
    return rows[~outlying], rows[outlying]


def _to_nearest(rows: Tensor, others: Tensor, apart: bool) -> Tensor:
    count = min(_NEAREST_FRAUDS, len(others) - apart)
    nearest = [each.topk(count, largest=False).values for each in _squared_distances(rows, others, apart)]
    return _log_mean_distance(torch.cat(nearest))


def _squared_distances(rows: Tensor, others: Tensor, same_rows: bool) -> Iterator[Tensor]:
    norms = squared_norm(others)
    for start in range(0, max(1, len(rows)), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        squared = torch.addmm(norms, block, others.T, alpha=-2).add_(squared_norm(block)[:, None])
        if same_rows:
            squared.diagonal(start).fill_(torch.inf)
        yield squared


def _to_groups(squared: Tensor, group_rows: int) -> Tensor:
    """The mean of each group's nearest is as steady as that of the nearest few, and needs no sort."""
    return _log_mean_distance(squared.unfold(1, group_rows, group_rows).amin(dim=2))


def _log_mean_distance(squared: Tensor) -> Tensor:
    return (squared.clamp(min=0).sqrt().mean(dim=1) + _FLOOR).log()
