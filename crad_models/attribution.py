"""How much each field drove a score."""

import torch
from torch import Tensor

from crad_models.networks import SLOPE, Layers
from crad_models.scoring import Networks

_PATH_POINTS = 4
_FRACTIONS = (torch.arange(_PATH_POINTS)[:, None] + 0.5) / _PATH_POINTS


def field_weights(
    networks: Networks, novel: bool, encoded: Tensor, usual: Tensor, field_of_column: Tensor, fields: int
) -> Tensor:
    """Integrated gradients of the novelty or the score, along the line from the usual event to each row, by field.

    Unlike resetting one field at a time, this costs the same for any number of fields, and still credits
    two fields when either alone would have raised the score.
    """
    start, change = usual.T, (encoded - usual).T  # From here on, events lie side by side in memory.
    slopes = _novelty_slopes(networks, start, change) if novel else _score_slopes(networks.gad, start, change)
    rises = encoded.new_zeros(fields, len(encoded)).index_add_(0, field_of_column, slopes.mul_(change)).clamp_(min=0)
    return rises.div_(rises.sum(dim=0).clamp_(min=1e-30)).T


def _path(start: Tensor, change: Tensor) -> Tensor:
    return torch.addcmul(start[:, None], _FRACTIONS, change[:, None]).flatten(1)


def _summed_along_path(slopes: Tensor) -> Tensor:
    return slopes.view(len(slopes), _PATH_POINTS, -1).sum(dim=1)


def _novelty_slopes(networks: Networks, start: Tensor, change: Tensor) -> Tensor:
    path = _path(start, change).requires_grad_()
    with torch.enable_grad():
        (slopes,) = torch.autograd.grad(networks.score_and_novelty(path.T)[1].sum(), path)
    return _summed_along_path(slopes)


def _score_slopes(gad: Layers, start: Tensor, change: Tensor) -> Tensor:
    """Up to a factor. Most alerts need these, and autograd is slower over them.

    The first layer is most of the work, and keeps a line straight, so only the line's ends pass through it.
    """
    (first, bias), *rest = gad
    sums, gates = _path(torch.addmm(bias[:, None], first, start), first @ change), []
    for weight, bias in rest:
        gates.append(sums.sign().clamp_(min=SLOPE))
        sums = torch.addmm(bias[:, None], weight, sums.mul_(gates[-1]))
    slopes = sums
    for weight, _ in reversed(rest):
        slopes = (weight.T @ slopes).mul_(gates.pop())
    return first.T @ _summed_along_path(slopes)
