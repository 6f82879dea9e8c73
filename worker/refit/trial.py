"""What one model makes of the events that the gate judges on."""

from dataclasses import dataclass

import numpy as np

from crad_models import Label
from crad_models.features import Floats
from worker.refit.material import Mask, Material
lazy from crad_models import Detector, Scores

_RECENT_SHARE = 0.1
_FEWEST_RECENT = 2000


@dataclass(frozen=True)
class Graded:
    score: Floats
    alert: Mask

    @classmethod
    def of(cls, scores: Scores, rows: Mask | slice = slice(None)) -> Graded:
        """A novelty that is not finite spoils the score too, so that the gate sees it."""
        return cls(np.where(np.isfinite(scores.novelty), scores.score, np.nan)[rows], scores.alert[rows])


@dataclass(frozen=True)
class Trial:
    """`calm` is held-out traffic outside waves; `recent` is the latest traffic, waves included.

    `fraud` has the held-out fraud, then the fraud of the first training file. `cleared` has the other held-out labels.
    """

    calm: Graded
    recent: Graded
    fraud: Graded
    cleared: Graded
    knows_fraud: bool

    @classmethod
    def of(cls, detector: Detector, material: Material, calm: Mask) -> Trial:
        traffic, held_out = detector.score(material.traffic), detector.score(material.held_out.features)
        examples, their_labels = material.examples
        is_fraud = material.held_out.labels == Label.FRAUD
        new, old = Graded.of(held_out, is_fraud), Graded.of(detector.score(examples[their_labels == Label.FRAUD]))
        return cls(
            Graded.of(traffic, calm & material.traffic_held_out),
            Graded.of(traffic, slice(-max(_FEWEST_RECENT, round(_RECENT_SHARE * len(calm))), None)),
            Graded(np.concatenate([new.score, old.score]), np.concatenate([new.alert, old.alert])),
            Graded.of(held_out, ~is_fraud),
            knows_fraud=detector.description.training.fraud > 0,
        )

    def catches(self, events: Graded, rate: float) -> Mask:
        """Which of them it would alert on, if it alerted on this share of calm traffic."""
        return np.asarray(events.score > np.quantile(self.calm.score, max(0, 1 - rate)))


@dataclass(frozen=True)
class Provenance:
    """For each row of a trial's `fraud`. `missed` fraud raised no alert when it was scored."""

    held_out: Mask
    missed: Mask
    established: Mask

    @classmethod
    def of(cls, material: Material) -> Provenance:
        fraud = material.held_out[material.held_out.labels == Label.FRAUD]
        examples = np.ones(np.count_nonzero(material.examples[1] == Label.FRAUD), np.bool_)
        return cls(
            held_out=np.concatenate([np.ones_like(fraud.alerted), ~examples]),
            missed=np.concatenate([~fraud.alerted, ~examples]),
            established=np.concatenate([fraud.established, examples]),
        )
