"""Finds the stretches of time in which a model's scores surge: waves of fraud, and faults in the data. No IO."""

from typing import NamedTuple

import numpy as np

from crad_models.features import Floats, Mask
from worker.events.times import DAY_MS
from worker.training.dataset import RefitDataset
lazy from crad_models import Scores

CONFIRMED_SHARE = 0.1
"""Extra alerts are a wave of fraud if this share of them is known to be fraud. Most is reported late, or never."""

_PRESENT_MS = 14 * DAY_MS  # What holds for half of it is the new normal.
_ALERTS_IN_PRESENT = 100  # A rare alert takes a longer present to set its cut-off.
_MOST_STRETCHES = 120
_ALERTS_A_STRETCH = 10
_SURGE = 3


class Periods(NamedTuple):
    """For each event. `normal` marks the latest sampled traffic outside surges, which sets the cut-offs."""

    faulty: Mask
    normal: Mask


def find_periods(dataset: RefitDataset, scores: Scores, rate: float) -> Periods:
    """A surge that is not confirmed as fraud is taken for a fault, until it has lasted."""
    sampled = np.flatnonzero(dataset.sampled)
    times = dataset.times[sampled]
    latest = np.quantile(times, 0.999)  # Not a stray time.
    first = min(int(times.searchsorted(latest - _PRESENT_MS)), max(0, len(times) - round(_ALERTS_IN_PRESENT / rate)))
    present = np.arange(len(dataset)) >= sampled[first]
    count = int(np.clip(len(sampled) * rate / _ALERTS_A_STRETCH, 1, _MOST_STRETCHES))
    starts = sampled[np.arange(count) * len(sampled) // count]
    stretches = [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(dataset)], strict=True)]
    recent = [each for each in stretches if present[each][-1]]

    def high(values: Floats) -> Mask:
        return values > np.median([np.quantile(values[each][dataset.sampled[each]], 1 - rate) for each in recent])

    faulty, surging = np.zeros((2, len(dataset)), np.bool_)
    weights, is_fraud = dataset.weights, dataset.is_fraud
    for above in (high(scores.score), high(scores.novelty)):
        for each in stretches:
            expected = rate * dataset.sampled[each].sum()
            if (above[each] & dataset.sampled[each]).sum() > _SURGE * expected + 3 * np.sqrt(expected):
                surging[each] = True
                faulty[each] |= (above & is_fraud)[each].sum() < CONFIRMED_SHARE * weights[each][above[each]].sum()
    return Periods(faulty, present & dataset.sampled & ~surging)
