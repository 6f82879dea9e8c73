"""What makes two rows near: distances are stretched along whatever tells fraud from ordinary rows."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from crad_models.encoding import Encoder
from crad_models.networks import draw, in_blocks

_PROBES = 1000
_DIRECTIONS = 8
_DIRECTION_WEIGHT = 0.7


@dataclass(frozen=True)
class Metric:
    """Maps rows to a space of plain distances: each column times its weight, and the rows along `directions`."""

    weights: Tensor
    directions: Tensor

    @classmethod
    def of_columns(cls, weights: Tensor) -> "Metric":
        return cls(weights, weights.new_zeros(len(weights), 0))

    def __call__(self, rows: Tensor) -> Tensor:
        return torch.cat([rows * self.weights, rows @ self.directions], dim=1)


def column_weights(ordinary: Tensor, fraud: Tensor, encoder: Encoder) -> Tensor:
    """Stretches the columns, and the fields, on which fraud differs most; less so with few labels to go by."""
    scale = encoder.column_scale
    if not len(fraud):
        return scale * _tail_weights(ordinary, encoder)
    spread = scale * _spread(ordinary, fraud)
    effect = scale * (fraud.mean(dim=0) - ordinary.mean(dim=0)).abs() / (spread + 0.05) + 0.5 / len(fraud) ** 0.5
    weights: Tensor = scale * _shared_in_field(effect, encoder) ** 0.7 / (2 * spread + 0.2).sqrt()
    return weights


def learned_metric(
    log_score: Callable[[Tensor], Tensor], weights: Tensor, ordinary: Tensor, fraud: Tensor, encoder: Encoder
) -> Metric:
    """Stretches `weights` further, on the columns and in the directions along which a trained score changes most."""
    slopes = _slopes(log_score, ordinary, fraud)
    reliance = slopes.square().mean(dim=0).sqrt() * (_spread(ordinary, fraud) + 0.05) + 1e-9
    weights = weights * _shared_in_field(reliance, encoder).sqrt()

    _, strengths, axes = torch.svd_lowrank(slopes / weights, min(_DIRECTIONS + 4, len(weights)))
    directions = (axes * strengths.sqrt())[:, :_DIRECTIONS]
    gaps = (draw(ordinary, _PROBES) - draw(fraud, _PROBES)) * weights
    gain = _DIRECTION_WEIGHT * gaps.norm() / (gaps @ directions).norm().clamp(min=1e-9)
    return Metric(weights, gain * weights[:, None] * directions)


def _tail_weights(rows: Tensor, encoder: Encoder) -> Tensor:
    """With no fraud to go by, a number with heavy tails is the likeliest to show it."""
    spread = rows.std(dim=0)
    numbers = ((rows - rows.mean(dim=0)) / (spread + 1e-3))[:, : encoder.number_count]
    tails = torch.ones_like(spread)
    tails[: encoder.number_count] = numbers.pow(4).mean(dim=0).clamp(1, 100) / 3  # Kurtosis, over a bell curve's.
    weights: Tensor = tails[encoder.field_of_column] ** 0.2 / (spread + 0.05) ** 0.25
    return weights


def _slopes(log_score: Callable[[Tensor], Tensor], ordinary: Tensor, fraud: Tensor) -> Tensor:
    """Gradients on the way to fraud, mostly from the ordinary rows that score highest: the boundary lies there."""
    odd = ordinary[in_blocks(log_score, ordinary).topk(max(2, len(ordinary) // 20)).indices]
    starts = torch.cat([draw(odd, round(0.7 * _PROBES)), draw(ordinary, round(0.3 * _PROBES))])
    with torch.enable_grad():
        probes = torch.lerp(starts, draw(fraud, _PROBES), torch.rand_like(starts[:, :1])).requires_grad_()
        return torch.autograd.grad(log_score(probes).sum(), probes)[0]


def _spread(ordinary: Tensor, fraud: Tensor) -> Tensor:
    return ordinary.std(dim=0) + fraud.std(dim=0, correction=0)


def _shared_in_field(values: Tensor, encoder: Encoder) -> Tensor:
    """The geometric mean of each column's value and its field's largest, scaled to a mean of 1."""
    fields = encoder.field_of_column
    shared = (values * torch.zeros_like(values).scatter_reduce_(0, fields, values, "amax")[fields]).sqrt()
    return shared / shared.mean()
