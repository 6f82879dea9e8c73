"""What the scoring network is taught: real and made-up rows, each with its odds of being a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from crad_models.blends import blends, jittered
from crad_models.distillation import Lessons, Mix
from crad_models.encoding import Encoder
from crad_models.forest import Forest
from crad_models.levelling import levelled, sure_level
from crad_models.metric import Metric, column_weights, learned_metric
from crad_models.neighbours import Neighbours, without_outliers
from crad_models.networks import Layers, forward, in_blocks, squared_norm
from crad_models.sets import Sets

_MOST_REAL_ROWS = 30_000
_POOL_SAMPLE = 4000
_ODD_SHARE = 0.07
_WIDEST_GAP = 6.0  # In log odds, from ordinary rows to fraud. Over a wider one, the top is learned poorly.
_FLOOR = 0.01  # Below this, a GAD score or a forest's vote is noise.
_RARE_REMOTENESS = 2.4  # Squared, it is just above the 5 that CR-GAN's score spans, so that neither drowns the other.
_LABELS_FOR_HALF_TRUST = 20  # Trees need more labels than distances do.


@dataclass(frozen=True)
class Grading:
    """A row's odds are the product of its GAD score, neighbour ratio and forest vote, each raised to its weight."""

    gad_weight: float = 0.7
    neighbour_weight: float = 3.0
    forest_weight: float = 0.8
    trees: int = 64
    blends: int = 40_000


class _Graders:
    def __init__(
        self,
        ordinary: Tensor,
        fraud: Tensor,
        cleared: Tensor,
        members: Sequence[Layers],
        encoder: Encoder,
        options: Grading,
    ) -> None:
        self._members, self._options, self._compact = members, options, encoder.compact_width
        weights = column_weights(ordinary, fraud, encoder)
        self.metric = Metric.of_columns(weights)
        if members:
            self.metric = learned_metric(self._log_gad_score, weights, ordinary, fraud, encoder)
        self._neighbours = Neighbours(ordinary, fraud, self.metric, cleared)
        self._forest_weight = options.forest_weight * len(fraud) / (len(fraud) + _LABELS_FOR_HALF_TRUST)
        if self._forest_weight:
            self._forest = Forest(ordinary[:, : self._compact], fraud[:, : self._compact], options.trees)

    def __call__(self, rows: Tensor, **own: bool) -> Tensor:
        """Two columns: the log odds, and the log distance from what is known."""
        remoteness, ratio = self._neighbours.log_distance_and_ratio(rows, **own)
        log_odds = self._options.neighbour_weight * ratio
        if self._members:
            log_odds += self._options.gad_weight * in_blocks(self._log_gad_score, rows)
        if self._forest_weight:
            log_odds += self._forest_weight * (self._forest.fraud_share(rows[:, : self._compact], **own) + _FLOOR).log()
        return torch.stack([log_odds, remoteness], dim=1)

    def _log_gad_score(self, rows: Tensor) -> Tensor:
        scores = torch.stack([squared_norm(forward(member, rows)) for member in self._members])
        return (scores + _FLOOR).log().mean(dim=0)


def lessons(
    sets: Sets, suspects: Tensor, members: Sequence[Layers], encoder: Encoder, mix: Mix, options: Grading
) -> Lessons:
    """`suspects` are the unlabelled rows that cleaning took out of `sets`. They are graded, but are no neighbours."""
    ordinary = torch.cat([sets.everyday(), sets.low_risk])
    share = _MOST_REAL_ROWS / len(ordinary)
    ordinary, suspects = _sample(ordinary, _MOST_REAL_ROWS), _sample(suspects, round(share * len(suspects)))
    fraud = _sample(sets.fraud, _MOST_REAL_ROWS // 10)
    if not len(fraud):
        ordinary, suspects = without_outliers(ordinary, Metric.of_columns(column_weights(ordinary, fraud, encoder)))
    grade = _Graders(ordinary, fraud, torch.cat([sets.legit, sets.low_risk]), members, encoder, options)

    real = torch.cat([ordinary, suspects])
    real_grades = torch.cat([grade(ordinary, are_ordinary=True), grade(suspects)])
    fraud_grades = grade(fraud, are_fraud=True)
    of_real, of_fraud = real_grades[:, 0], fraud_grades[:, 0]
    odd = real[of_real.topk(max(2, round(_ODD_SHARE * len(real)))).indices]
    fields, count = encoder.field_of_column, options.blends // 2
    made = torch.cat([jittered(blends(each, fraud, fields, count), each, encoder) for each in (real, odd)])
    log_odds, log_distance = torch.cat([real_grades, grade(made), fraud_grades]).T

    # Alerts come from the top of the ranking, so that is where most of the network's effort goes.
    of_real_chances = torch.where(of_real >= of_real.quantile(0.9), 5.0, 0.55) / len(real)
    chances = torch.cat([of_real_chances, _evenly(made, 1.0), _evenly(fraud, 0.05)])
    return Lessons(
        rows=torch.cat([real, made, fraud]),
        log_odds=_learnable(log_odds, of_real, of_fraud, mix),
        log_remoteness=log_distance - real_grades[:, 1].quantile(0.999) + math.log(_RARE_REMOTENESS),
        chances=chances,
        weights=grade.metric.weights,
        pool=ordinary[:_POOL_SAMPLE],
        low_risk=sets.low_risk,
    )


def _learnable(log_odds: Tensor, of_real: Tensor, of_fraud: Tensor, mix: Mix) -> Tensor:
    """Even odds halfway from ordinary rows to fraud, a bounded gap between the two, and a level top if need be."""
    low, high = float(of_real.median()), float(of_fraud.median() if len(of_fraud) else of_real.quantile(0.99))
    middle, squeeze = (low + high) / 2, _WIDEST_GAP / max(high - low, _WIDEST_GAP)
    log_odds, of_real, of_fraud = ((each - middle) * squeeze for each in (log_odds, of_real, of_fraud))
    level = sure_level(of_real, of_fraud[: round(mix.fraud_per_other * len(of_real))], mix.alert_rate)
    return log_odds if level is None else levelled(log_odds, level)


def _sample(rows: Tensor, most: int) -> Tensor:
    return rows[torch.randperm(len(rows), device=rows.device)[:most]]


def _evenly(rows: Tensor, total: float) -> Tensor:
    return rows.new_full((len(rows),), total / max(1, len(rows)))
