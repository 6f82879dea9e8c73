"""What makes two rows near: distances are stretched along whatever tells fraud from ordinary rows."""

import torch
from torch import Tensor

from crad_models.encoding import Encoder
from crad_models.networks import Layers, draw

_PROBES = 2000
_DIMENSIONS = 64


def column_weights(ordinary: Tensor, fraud: Tensor, encoder: Encoder) -> Tensor:
    """Stretches the columns, and the fields, on which fraud differs most; less so with few labels to go by."""
    scale = ordinary.new_ones(ordinary.shape[1])
    scale[: encoder.number_count] = 0.5  # A scaled number spans several units, and every other column one.
    if not len(fraud):
        return scale * _tail_weights(ordinary, encoder)
    spread = scale * (ordinary.std(dim=0) + fraud.std(dim=0, correction=0))
    effect = scale * (fraud.mean(dim=0) - ordinary.mean(dim=0)).abs() / (spread + 0.05) + 0.5 / len(fraud) ** 0.5
    fields = encoder.field_of_column
    shared = (effect * torch.zeros_like(effect).scatter_reduce_(0, fields, effect, "amax")[fields]).sqrt()
    weights: Tensor = scale * (shared / shared.mean()) ** 0.7 / (2 * spread + 0.2).sqrt()
    return weights


def _tail_weights(rows: Tensor, encoder: Encoder) -> Tensor:
    """With no fraud to go by, a number with heavy tails is the likeliest to show it."""
    spread = rows.std(dim=0)
    numbers = ((rows - rows.mean(dim=0)) / (spread + 1e-3))[:, : encoder.number_count]
    tails = torch.ones_like(spread)
    tails[: encoder.number_count] = numbers.pow(4).mean(dim=0).clamp(1, 100) / 3  # Kurtosis, over a bell curve's.
    weights: Tensor = tails[encoder.field_of_column] ** 0.2 / (spread + 0.05) ** 0.25
    return weights


def projection(weights: Tensor, networks: list[Layers], ordinary: Tensor, fraud: Tensor) -> Tensor:
    """A matrix from encoded rows to a small space of plain distances.

    The weighted columns count as much in it as the first layers of GAD's `networks`, which have learned what matters.
    """
    gaps = draw(ordinary, _PROBES) - draw(torch.cat([ordinary[: len(fraud)], fraud]), _PROBES)
    size = (gaps * weights).norm() / len(networks) ** 0.5
    learned = [size * first.T / (gaps @ first.T).norm().clamp(min=1e-9) for (first, _), *_ in networks]
    mapped = torch.cat([gaps * weights, *(gaps @ each for each in learned)], dim=1)
    axes = torch.svd_lowrank(mapped, min(_DIMENSIONS, mapped.shape[1]))[2]
    return weights[:, None] * axes[: len(weights)] + torch.cat(learned, dim=1) @ axes[len(weights) :]
