"""Finds the stretches of time in which a model's scores surge: waves of fraud, and faults in the data. No IO."""

from typing import NamedTuple

import numpy as np

from crad_models.features import Floats, Mask
from worker.events.times import DAY_MS, Times
from worker.training.dataset import RefitDataset
lazy from crad_models import Scores

CONFIRMED_SHARE = 0.1
"""Extra alerts are a wave of fraud if this share of them is known to be fraud. Most is reported late, or never."""

_PRESENT_MS = 14 * DAY_MS  # What holds for half of it is the new normal.
_ALERTS_IN_PRESENT = 100  # A rare alert takes a longer present to set its cut-off.
_MOST_STRETCHES = 120
_ALERTS_A_STRETCH = 10
_SURGE = 3
_WEEKS_TO_RECUR = 3


class Periods(NamedTuple):
    """For each event. `normal` marks the latest sampled traffic outside surges, which sets the cut-offs."""

    faulty: Mask
    normal: Mask


def find_periods(dataset: RefitDataset, scores: Scores, rate: float) -> Periods:
    """A surge that is not confirmed as fraud is taken for a fault, until it has lasted or recurred."""
    sampled = np.flatnonzero(dataset.sampled)
    times = dataset.times[sampled]
    latest = np.quantile(times, 0.999)  # Not a stray time.
    first = min(int(times.searchsorted(latest - _PRESENT_MS)), max(0, len(times) - round(_ALERTS_IN_PRESENT / rate)))
    present = np.arange(len(dataset)) >= sampled[first]
    count = int(np.clip(len(sampled) * rate / _ALERTS_A_STRETCH, 1, _MOST_STRETCHES))
    starts = sampled[np.arange(count) * len(sampled) // count]
    stretches = [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(dataset)], strict=True)]
    recent = [each for each in stretches if present[each][-1]]

    own_times = [dataset.times[each][dataset.sampled[each]] for each in stretches]
    lengths = [
        1 + np.ptp(np.quantile(own, [0.25, 0.75]))
        for each, own in zip(stretches, own_times, strict=True)
        if present[each][-1]
    ]

    def high(values: Floats) -> Mask:
        """Above the cut-off that holds for most of the present's time, however many events a flood brings."""
        cutoffs = [np.quantile(values[each][dataset.sampled[each]], 1 - rate) for each in recent]
        return np.asarray(values > np.quantile(cutoffs, 0.5, weights=lengths, method="inverted_cdf"))

    faulty, surging = np.zeros((2, len(stretches)), np.bool_)
    weights, is_fraud = dataset.weights, dataset.is_fraud
    for above in (high(scores.score), high(scores.novelty)):
        for number, each in enumerate(stretches):
            expected = rate * dataset.sampled[each].sum()
            if (above[each] & dataset.sampled[each]).sum() > _SURGE * expected + 3 * np.sqrt(expected):
                surging[number] = True
                faulty[number] |= (above & is_fraud)[each].sum() < CONFIRMED_SHARE * weights[each][above[each]].sum()
    weekly = _weekly(faulty, np.array([own[0] for own in own_times]), np.array([np.median(own) for own in own_times]))
    stretch = starts.searchsorted(np.arange(len(dataset)), side="right") - 1
    return Periods(
        (faulty & ~weekly)[stretch] & (stretch >= 0), present & dataset.sampled & ~(surging & ~weekly)[stretch]
    )


def _weekly(marked: Mask, starts: Times, middles: Times) -> Mask:
    """The marked stretches at whose time of the week others have been marked too. That is a rhythm, and no fault."""
    others = middles[:, None] + 7 * DAY_MS * np.array([-3, -2, -1, 1, 2, 3])
    found = starts.searchsorted(others, side="right") - 1
    within = (found >= 0) & (others <= 2 * middles[-1] - starts[-1]) & (found != np.arange(len(marked))[:, None])
    return np.asarray(marked & ((marked[found] & within).sum(axis=1) >= _WEEKS_TO_RECUR - 1))
