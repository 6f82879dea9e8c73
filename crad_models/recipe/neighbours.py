"""Distances to the training rows themselves.

A network fitted to a few labels draws a boundary wherever it likes in the space between them, and these say what
that space holds. They are too slow to score a stream with, so they only guide training.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from crad_models.networks import squared_norm

_MOST_ORDINARY, _MOST_ANOMALIES = 8000, 2000
_GROUPS = 4
_MOST_WITHOUT_FRAUD, _TINY_GROUP_ROWS = 1600, 5
_OUTLIER_SHARE = 0.15
_NEAREST = 3
_FRAUD_POWER = 0.8  # Below 1, so that a row far from everything counts as suspect.
_FLOOR = 0.05  # Keeps exact repeats from giving infinite ratios.
_ROUNDING = 1e-5  # Of a squared distance, as a share of the row's squared norm.
_BLOCK_ROWS = 128


def log_ratio_and_distance(rows: Tensor, ordinary: Tensor, fraud: Tensor) -> Tensor:
    """Two columns: how much nearer a row lies to known fraud than to ordinary rows, and how far it lies from both.

    Of very many rows, only the first count.
    """
    ordinary = ordinary[:_MOST_ORDINARY]
    to_ordinary, to_fraud = _to_groups(rows, ordinary, len(ordinary) // _GROUPS), _to_nearest(rows, fraud)
    return torch.stack([to_ordinary - _FRAUD_POWER * to_fraud, to_ordinary.minimum(to_fraud)], dim=1)


def log_distance(rows: Tensor, ordinary: Tensor, cleared: Tensor) -> Tensor:
    """For when no fraud is known: how far each row lies from ordinary rows, or from `cleared` ones if that is less."""
    ordinary = ordinary[:_MOST_WITHOUT_FRAUD]
    # Anomalies may have their like among these rows, which tiny groups rarely hold.
    distance = _to_groups(rows, ordinary, len(ordinary) // _GROUPS) + 2 * _to_groups(rows, ordinary, _TINY_GROUP_ROWS)
    return (distance / 3).minimum(_to_nearest(rows, cleared)) if len(cleared) else distance / 3


def are_inliers(rows: Tensor) -> Tensor:
    """Cleaning for when no fraud is known."""
    distance = _to_groups(rows, rows[:_MOST_WITHOUT_FRAUD], _TINY_GROUP_ROWS)
    return distance <= distance.quantile(1 - _OUTLIER_SHARE)


def _to_nearest(rows: Tensor, others: Tensor) -> Tensor:
    others = others[:_MOST_ANOMALIES]
    count = min(_NEAREST + 1, len(others))
    return _log_mean_distance(rows, others, lambda squared: squared.topk(count, largest=False).values, _NEAREST)


def _to_groups(rows: Tensor, others: Tensor, size: int) -> Tensor:
    """The mean of each group's nearest is as steady as that of the nearest few, and needs no search."""
    return _log_mean_distance(rows, others, lambda squared: squared.unfold(1, size, size).amin(dim=2), len(others))


def _log_mean_distance(rows: Tensor, others: Tensor, choose: Callable[[Tensor], Tensor], most: int) -> Tensor:
    """To the nearest `most` of the chosen. A training row is not its own neighbour, unless it has no other."""
    norms, own = squared_norm(others), squared_norm(rows)[:, None]
    squared = torch.cat([choose(torch.addmm(norms, block, others.T, alpha=-2)) for block in rows.split(_BLOCK_ROWS)])
    squared = squared.add_(own).sort().values
    if squared.shape[1] > 1:
        squared[:, :1].masked_fill_(squared[:, :1] <= _ROUNDING * own, torch.nan)
    counted = squared.isfinite().cumsum(dim=1) <= most
    return (squared.where(counted, torch.nan).clamp(min=0).sqrt().nanmean(dim=1) + _FLOOR).log()
