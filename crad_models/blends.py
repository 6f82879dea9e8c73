"""Made-up rows between real ones, which show a network what lies where the training data has gaps."""

import torch
from torch import Tensor

from crad_models.encoding import Encoder
from crad_models.networks import draw

_JITTERED_SHARE, _FARTHEST_JITTER = 0.6, 0.7


def blends(rows: Tensor, fraud: Tensor, field_of_column: Tensor, count: int) -> Tensor:
    """About `count` rows: half from two of `rows`, the rest from one or two of `fraud`, where there is any."""
    fraud = fraud if len(fraud) else rows
    mix = [(rows, rows, 0.3, 0.2), (rows, fraud, 0.15, 0.15), (fraud, fraud, 0.1, 0.1)]
    made = []
    for first, second, crossed, between in mix:
        made.append(_crossed(first, second, field_of_column, round(crossed * count)))
        made.append(_between(first, second, round(between * count)))
    return torch.cat(made)


def jittered(made: Tensor, rows: Tensor, encoder: Encoder) -> Tensor:
    """Moves the numbers of most of `made` by part of the gap between two of `rows`.

    Blends lie within the rows that made them, and fresh events often do not.
    """
    count, numbers = len(made), rows[:, : encoder.number_count]
    chosen, part = torch.rand(2, count, 1, device=made.device)
    step = (chosen < _JITTERED_SHARE) * part * _FARTHEST_JITTER * (draw(numbers, count) - draw(numbers, count))
    return encoder.with_numbers(made, made[:, : encoder.number_count] + step)


def _crossed(first: Tensor, second: Tensor, field_of_column: Tensor, count: int) -> Tensor:
    """Each field whole from one parent or the other."""
    chances = torch.rand(count, int(field_of_column.max()) + 2, device=first.device)
    from_first = (chances[:, :-1] < chances[:, -1:])[:, field_of_column]
    return torch.where(from_first, draw(first, count), draw(second, count))


def _between(first: Tensor, second: Tensor, count: int) -> Tensor:
    return torch.lerp(draw(first, count), draw(second, count), torch.rand(count, 1, device=first.device))
