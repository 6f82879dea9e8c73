"""Sets a refitted model's cut-offs. No IO."""

import numpy as np

from crad_models import AlertBudget, Detector
from crad_models.fitting import recalibrated
from worker.events.times import DAY_MS
from worker.training.dataset import RefitDataset
from worker.training.probation import RUNAWAY

_LATEST_MS = 2 * DAY_MS
_SURE = 2  # Standard errors.


def with_cutoffs(
    detector: Detector, normal: RefitDataset, budget: AlertBudget, novel_share: float, trained: bool
) -> Detector:
    """They are those of the `normal` traffic, or of its last days if they would be clearly wrong for those.

    Scores creep up while behaviour features fill. A leap is a wave of fraud, which must not raise the cut-offs. And
    if it was `trained` on more of these frauds than the budget covers, their scores set the cut-off too high.
    """

    def on(traffic: RefitDataset) -> Detector:
        return recalibrated(detector, traffic.features, traffic.labels, traffic.times, budget, novel_share)

    usual, latest = on(normal), normal[normal.times >= normal.end - _LATEST_MS]
    alerts, expected = usual.score(latest.features).alert.sum(), budget.rate * len(latest)
    creeping = expected + _SURE * np.sqrt(expected) < alerts < RUNAWAY * expected
    crowded = trained and normal.is_fraud.mean() > budget.rate and alerts < expected - _SURE * np.sqrt(expected)
    return on(latest) if creeping or crowded else usual
