"""What one model makes of the events that the gate judges on."""

from dataclasses import dataclass

import numpy as np

from crad_models import Label
from crad_models.features import Floats, Mask
from worker.training.dataset import RefitDataset
lazy from crad_models import Detector, Scores

_RECENT_SHARE = 0.1
_FEWEST_RECENT = 2000


@dataclass(frozen=True)
class GroupScores:
    score: Floats
    alert: Mask

    @classmethod
    def of(cls, scores: Scores, rows: Mask | slice = slice(None)) -> GroupScores:
        """A novelty that is not finite spoils the score too, so that the gate sees it."""
        return cls(np.where(np.isfinite(scores.novelty), scores.score, np.nan)[rows], scores.alert[rows])


@dataclass(frozen=True)
class HoldOutScores:
    """`calm` is held-out traffic outside surges; `recent` is the latest traffic, surges included.

    `fraud` has the held-out fraud, then the fraud of the first training file. `cleared` has the other held-out labels.
    """

    calm: GroupScores
    recent: GroupScores
    fraud: GroupScores
    cleared: GroupScores
    knows_fraud: bool

    @classmethod
    def of(cls, detector: Detector, dataset: RefitDataset, calm: Mask) -> HoldOutScores:
        traffic, held_out = detector.score(dataset.traffic), detector.score(dataset.held_out.features)
        examples, their_labels = dataset.examples
        is_fraud = dataset.held_out.labels == Label.FRAUD
        new, old = (
            GroupScores.of(held_out, is_fraud),
            GroupScores.of(detector.score(examples[their_labels == Label.FRAUD])),
        )
        return cls(
            GroupScores.of(traffic, calm & dataset.traffic_held_out),
            GroupScores.of(traffic, slice(-max(_FEWEST_RECENT, round(_RECENT_SHARE * len(calm))), None)),
            GroupScores(np.concatenate([new.score, old.score]), np.concatenate([new.alert, old.alert])),
            GroupScores.of(held_out, ~is_fraud),
            knows_fraud=detector.description.training.fraud > 0,
        )

    def catches(self, events: GroupScores, rate: float) -> Mask:
        """Which of them it would alert on, if it alerted on this share of calm traffic."""
        return np.asarray(events.score > np.quantile(self.calm.score, max(0, 1 - rate)))


@dataclass(frozen=True)
class FraudGroups:
    """For each row of `HoldOutScores.fraud`. `missed` fraud raised no alert when it was scored."""

    held_out: Mask
    missed: Mask
    established: Mask

    @classmethod
    def of(cls, dataset: RefitDataset) -> FraudGroups:
        fraud = dataset.held_out[dataset.held_out.labels == Label.FRAUD]
        examples = np.ones(np.count_nonzero(dataset.examples[1] == Label.FRAUD), np.bool_)
        return cls(
            held_out=np.concatenate([np.ones_like(fraud.alerted), ~examples]),
            missed=np.concatenate([~fraud.alerted, ~examples]),
            established=np.concatenate([fraud.established, examples]),
        )
