"""Finds the stretches of traffic in which a model's scores surge, so that they do not become the new normal."""

import numpy as np
from numpy.typing import NDArray

from crad_models.features import Floats

_MOST_STRETCHES = 60
_ALERTS_A_STRETCH = 10
_SURGE = 2


def calm(score: Floats, rate: float) -> NDArray[np.bool_]:
    """Which events, given in order of time, lie outside a wave. A change that fills half the window is no wave."""
    stretches = np.array_split(score, int(np.clip(len(score) * rate / _ALERTS_A_STRETCH, 1, _MOST_STRETCHES)))
    usual_cutoff = np.median([np.quantile(stretch, 1 - rate) for stretch in stretches])
    sizes = np.array([len(stretch) for stretch in stretches])
    above, expected = np.array([(stretch > usual_cutoff).sum() for stretch in stretches]), rate * sizes
    return np.repeat(above <= _SURGE * expected + 3 * np.sqrt(expected), sizes)
