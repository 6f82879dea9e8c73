"""How much nearer a row lies to known fraud than to ordinary rows.

A network fitted to a few labels draws a boundary wherever it likes in the space between them. Distances to the
rows themselves say what that space holds. They are too slow to score a stream with, so they only guide training.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from crad_models.encoding import Encoder
from crad_models.networks import squared_norm

_MOST_ORDINARY, _MOST_FRAUD = 16_000, 2000
_GROUPS = 4
_TINY_GROUPS, _TINY_GROUP_ROWS = 200, 5
_NEAREST_FRAUDS = 3
_FRAUD_POWER = 0.8  # Below 1, so that a row far from everything counts as suspect.
_FLOOR = 0.05  # Keeps exact repeats from giving infinite ratios.
_BLOCK_ROWS = 256


def column_weights(ordinary: Tensor, fraud: Tensor, field_of_column: Tensor) -> Tensor:
    """Stretches the columns, and the fields, on which fraud differs most; less so with few labels to go by."""
    if not len(fraud):
        return ordinary.new_ones(ordinary.shape[1])
    spread = ordinary.std(dim=0) + fraud.std(dim=0, correction=0)
    effect = (fraud.mean(dim=0) - ordinary.mean(dim=0)).abs() / (spread + 0.05) + 0.5 / len(fraud) ** 0.5
    of_field = torch.zeros_like(effect).scatter_reduce_(0, field_of_column, effect, "amax")[field_of_column]
    effect = (effect * of_field).sqrt()
    weights: Tensor = (effect / effect.mean()) ** 0.7 / (2 * spread + 0.2).sqrt()
    return weights


class Neighbours:
    """`ordinary` and `fraud` must be in random order: only the first of very many are kept."""

    def __init__(self, ordinary: Tensor, fraud: Tensor, encoder: Encoder) -> None:
        scale = encoder.column_scale
        self._weights = scale * column_weights(ordinary * scale, fraud * scale, encoder.field_of_column)
        if len(fraud):
            self._groups, size = _GROUPS, min(len(ordinary), _MOST_ORDINARY) // _GROUPS
        else:
            # Nothing was cleaned, so anomalies have their like among these rows. Tiny groups rarely hold one.
            self._groups, size = min(_TINY_GROUPS, len(ordinary) // _TINY_GROUP_ROWS), _TINY_GROUP_ROWS
        kept = self._groups * size
        self._ordinary = ordinary[:kept] * self._weights
        self._fraud = fraud[:_MOST_FRAUD] * self._weights

    def log_ratio(self, rows: Tensor, *, are_ordinary: bool = False, are_fraud: bool = False) -> Tensor:
        """Higher is more like fraud. If the rows are one of the two sets, in order, none is its own neighbour."""
        rows = rows * self._weights
        # The mean of each group's nearest is as steady as that of the nearest few, and needs no sort.
        to_ordinary = [
            squared.unflatten(1, (self._groups, -1)).amin(dim=2)
            for squared in _squared_distances(rows, self._ordinary, are_ordinary)
        ]
        if not len(self._fraud):
            return _log_mean_distance(to_ordinary)
        apart = are_fraud and len(self._fraud) > 1
        count = min(_NEAREST_FRAUDS, len(self._fraud) - apart)
        to_fraud = [each.topk(count, largest=False).values for each in _squared_distances(rows, self._fraud, apart)]
        return _log_mean_distance(to_ordinary) - _FRAUD_POWER * _log_mean_distance(to_fraud)


def _squared_distances(rows: Tensor, others: Tensor, same_rows: bool) -> Iterator[Tensor]:
    norms = squared_norm(others)
    for start in range(0, max(1, len(rows)), _BLOCK_ROWS):
        block = rows[start : start + _BLOCK_ROWS]
        squared = torch.addmm(norms, block, others.T, alpha=-2).add_(squared_norm(block)[:, None])
        if same_rows:
            squared.diagonal(start).fill_(torch.inf)
        yield squared


def _log_mean_distance(squared: list[Tensor]) -> Tensor:
    return (torch.cat(squared).clamp(min=0).sqrt().mean(dim=1) + _FLOOR).log()
