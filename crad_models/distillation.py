"""Distils an ensemble of GAD networks, and the neighbour ratio, into the one small network that scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from crad_models.blends import blends
from crad_models.encoding import Encoder
from crad_models.levelling import levelled, sure_level
from crad_models.neighbours import Neighbours
from crad_models.networks import Layers, OnStep, fold, forward, in_blocks, perceptron, squared_norm
from crad_models.sets import Sets

_MOST_REAL_ROWS = 30_000
_ODD_SHARE = 0.07
_WIDEST_GAP = 6.0  # In log odds, from ordinary rows to fraud. Over a wider one, the top is learned poorly.
_SCORE_FLOOR = 1e-3  # Below this, a GAD score is noise.


@dataclass(frozen=True)
class Distillation:
    """The odds that a row is a target: its GAD score and its neighbour ratio, each raised to its weight."""

    gad_weight: float = 0.4
    neighbour_weight: float = 3.0
    blends: int = 40_000
    widths: tuple[int, ...] = (64, 32, 16)
    steps: int = 2500
    batch: int = 256
    learning_rate: float = 5e-3


class Mix(NamedTuple):
    """Of the whole file, whose mix the training rows lose where a label's rows are capped."""

    fraud_per_other: float
    alert_rate: float


class Lessons(NamedTuple):
    """Rows, the logarithm of their odds, and how often to draw each."""

    rows: Tensor
    log_odds: Tensor
    chances: Tensor


def soft_gad_loss(distances: Tensor, odds: Tensor) -> Tensor:
    """GAD's compact and target terms on every row, weighted by its odds. It is least where `distances` = `odds`."""
    relative = distances / odds + 0.02
    return (relative + 1 / relative).mean()


def lessons(
    sets: Sets,
    suspects: Tensor,
    members: Sequence[Layers],
    encoder: Encoder,
    mix: Mix,
    options: Distillation,
) -> Lessons:
    """`suspects` are the unlabelled rows that cleaning took out of `sets`. They are graded, but are no neighbours."""
    ordinary = torch.cat([sets.everyday(), sets.low_risk])
    share = _MOST_REAL_ROWS / len(ordinary)
    ordinary, suspects = _sample(ordinary, _MOST_REAL_ROWS), _sample(suspects, round(share * len(suspects)))
    fraud = _sample(sets.fraud, _MOST_REAL_ROWS // 10)
    neighbours = Neighbours(ordinary, fraud, encoder)

    def ensemble(rows: Tensor) -> Tensor:
        return torch.stack([squared_norm(forward(member, rows)) for member in members]).mean(dim=0)

    def grade(rows: Tensor, **own: bool) -> Tensor:
        log_odds = options.neighbour_weight * neighbours.log_ratio(rows, **own)
        return log_odds + options.gad_weight * (in_blocks(ensemble, rows) + _SCORE_FLOOR).log() if members else log_odds

    real, of_real = torch.cat([ordinary, suspects]), torch.cat([grade(ordinary, are_ordinary=True), grade(suspects)])
    of_fraud = grade(fraud, are_fraud=True)
    odd = real[of_real.topk(max(2, round(_ODD_SHARE * len(real)))).indices]
    made = torch.cat([blends(each, fraud, encoder.field_of_column, options.blends // 2) for each in (real, odd)])

    # Alerts come from the top of the ranking, so that is where most of the network's effort goes.
    of_real_chances = torch.where(of_real >= of_real.quantile(0.9), 5.0, 0.55) / len(real)
    chances = [of_real_chances, _evenly(made, 1.0), _evenly(fraud, 0.05)]
    low, high = float(of_real.median()), float(of_fraud.median() if len(fraud) else of_real.quantile(0.99))
    middle, squeeze = (low + high) / 2, _WIDEST_GAP / max(high - low, _WIDEST_GAP)
    log_odds = (torch.cat([of_real, grade(made), of_fraud]) - middle) * squeeze
    if (level := sure_level(of_real, of_fraud[: round(mix.fraud_per_other * len(real))], mix.alert_rate)) is not None:
        log_odds = levelled(log_odds, (level - middle) * squeeze)
    return Lessons(torch.cat([real, made, fraud]), log_odds, torch.cat(chances))


def distil(taught: Lessons, options: Distillation, on_step: OnStep) -> Layers:
    """Layers whose output is a row's offset from the centre, so that its squared norm is the score."""
    network = perceptron(taught.rows.shape[1], *options.widths).to(taught.rows.device)
    optimiser = torch.optim.AdamW(network.parameters(), options.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, options.learning_rate, options.steps, pct_start=0.1)
    odds = taught.log_odds.exp()
    for batch in torch.multinomial(taught.chances, options.steps * options.batch, True).split(options.batch):
        optimiser.zero_grad()
        soft_gad_loss(squared_norm(network(taught.rows[batch])), odds[batch]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        schedule.step()
        on_step()
    return fold(network)


def _sample(rows: Tensor, most: int) -> Tensor:
    return rows[torch.randperm(len(rows), device=rows.device)[:most]]


def _evenly(rows: Tensor, total: float) -> Tensor:
    return rows.new_full((len(rows),), total / max(1, len(rows)))
