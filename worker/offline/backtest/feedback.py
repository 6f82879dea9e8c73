"""What analysts and cardholders would have said of the live events, and when."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from crad_models import Label
from crad_models.features import Labels, Mask
from worker.events.times import DAY_MS, Times


@dataclass(frozen=True)
class FeedbackOptions:
    """Analysts give a verdict on every alert. Chargebacks come whether or not the fraud raised one."""

    verdict_days: float = 1
    chargeback_share: float = 0.6
    chargeback_days: float = 14

    def chargebacks(self, times: Times, truth: Labels, seed: int) -> Times:
        """When each event is charged back, or NaN."""
        reported = (truth == Label.FRAUD) & (np.random.default_rng(seed).random(len(truth)) < self.chargeback_share)
        return np.where(reported, times + self.chargeback_days * DAY_MS, np.nan)

    def labelled_at(self, times: Times, alerted: Mask, chargebacks: Times) -> Times:
        """When the truth of each event is first told, or NaN."""
        return np.fmin(np.where(alerted, times + self.verdict_days * DAY_MS, np.nan), chargebacks)


def as_datetime(milliseconds: float) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
