"""Trains the one small network that scores, under GAD's objective with odds in place of labels."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from crad_models.gad import marginal_rows
from crad_models.networks import Layers, OnStep, fold, in_blocks, on_scaled_inputs, perceptron, squared_norm

_SOFTENING = 0.02  # Bounds the push on a row that lies on a centre.
_SECOND_SOFTENING = 0.12
_STEPS_PER_EPOCH = 100
_MARGINAL_SHARE = 0.02
_REMOTENESS_WIDTH, _REMOTENESS_WEIGHT = 4, 0.3


@dataclass(frozen=True)
class Distillation:
    widths: tuple[int, ...] = (64, 32, 16)
    steps: int = 2000
    batch: int = 256
    learning_rate: float = 5e-3
    second_centre_weight: float = 0.3


class Mix(NamedTuple):
    """Of the whole file, whose mix the training rows lose where a label's rows are capped."""

    fraud_per_other: float
    alert_rate: float


class Lessons(NamedTuple):
    """Rows, the logarithms of their odds and their remoteness, how often to draw each, and each column's weight.

    Remoteness is a row's distance from its nearest ordinary rows or known frauds, whichever are nearer.
    The second centre comes from `low_risk`, or else from the margin of `pool`.
    """

    rows: Tensor
    log_odds: Tensor
    log_remoteness: Tensor
    chances: Tensor
    weights: Tensor
    pool: Tensor
    low_risk: Tensor


def soft_gad_loss(distances: Tensor, odds: Tensor) -> Tensor:
    """GAD's compact and target terms on every row, weighted by its odds. It is least where `distances` = `odds`."""
    relative = distances / odds + _SOFTENING
    return (relative + 1 / relative).mean()


def second_centre_loss(offsets: Tensor, odds: Tensor, a: Tensor) -> Tensor:
    """GAD's push from a on the easy targets: the rows with better than even odds that belong farther out than a."""
    easy = odds >= a.square().sum().clamp(min=1)
    return (easy / (squared_norm(offsets - a) / odds + _SECOND_SOFTENING)).mean()


def distil(taught: Lessons, options: Distillation, on_step: OnStep) -> tuple[Layers, Layers]:
    """Layers that give a row's offset from the centre c, and a second last layer, for its squared remoteness.

    Each figure is the squared norm of the output.
    """
    scale = (taught.weights / taught.weights.mean()).sqrt()
    *hidden, width = options.widths
    network = perceptron(len(scale), *hidden, width + _REMOTENESS_WIDTH).to(scale.device)
    optimiser = torch.optim.AdamW(network.parameters(), options.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, options.learning_rate, options.steps, pct_start=0.1)
    odds, remoteness = taught.log_odds.exp(), (2 * taught.log_remoteness).exp()

    def embed(rows: Tensor) -> Tensor:
        return in_blocks(network, rows * scale)[:, :width]

    batches = torch.multinomial(taught.chances, options.steps * options.batch, True).view(options.steps, -1)
    for epoch in batches.split(_STEPS_PER_EPOCH):
        a = (embed(taught.low_risk) if len(taught.low_risk) else _marginal(embed(taught.pool))).mean(dim=0)
        for batch in epoch:
            offsets, remote = network(taught.rows.index_select(0, batch) * scale).split([width, _REMOTENESS_WIDTH], 1)
            loss = soft_gad_loss(squared_norm(offsets), odds[batch])
            loss += options.second_centre_weight * second_centre_loss(offsets, odds[batch], a)
            loss += _REMOTENESS_WEIGHT * soft_gad_loss(squared_norm(remote), remoteness[batch])
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
            optimiser.step()
            schedule.step()
            on_step()
    *shared, (weight, bias) = on_scaled_inputs(fold(network), scale)
    return [*shared, (weight[:width], bias[:width])], [(weight[width:], bias[width:])]


def _marginal(offsets: Tensor) -> Tensor:
    return marginal_rows(offsets, squared_norm(offsets), _MARGINAL_SHARE)
