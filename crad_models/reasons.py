"""Which fields drove a score."""

from dataclasses import dataclass

import torch
from torch import Tensor

from crad_models.scoring import Scorer

_PATH_POINTS = 4


@dataclass(frozen=True)
class Reason:
    """`weight` is the field's share, from 0 to 1, of all that raised the score above a usual event's."""

    field: str
    weight: float
    value: float | str | None
    usual: float | str | None
    usual_range: tuple[float, float] | None


def field_weights(scorer: Scorer, encoded: Tensor, usual: Tensor, field_of_column: Tensor, fields: int) -> Tensor:
    """Integrated gradients along the line from the usual event to each row, summed by field.

    Unlike resetting one field at a time, this costs the same for any number of fields, and still credits
    two fields when either alone would have raised the score.
    """
    change = encoded - usual
    fractions = (torch.arange(_PATH_POINTS, device=encoded.device) + 0.5) / _PATH_POINTS
    with torch.enable_grad():
        path = (usual + fractions[:, None, None] * change).requires_grad_()
        (slopes,) = torch.autograd.grad(scorer(path.flatten(0, 1)).sum(), path)
    rises = encoded.new_zeros(len(encoded), fields).index_add_(1, field_of_column, slopes.mean(dim=0) * change)
    rises.clamp_(min=0)
    return rises / rises.sum(dim=1, keepdim=True).clamp(min=1e-30)
