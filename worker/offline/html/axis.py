"""Where a chart's marks go, in hundredths of the plot.

The page stretches that square to fit and sets the text beside it, so labels keep their size on a phone, where a
plotting library's fixed picture would shrink them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from worker.text import percent

_MOST_TICKS = 6

Places = NDArray[np.float64]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool = False

    def places(self, values: ArrayLike) -> Places:
        """Values beyond an end are put at that end."""
        scale = np.log if self.log else np.asarray
        low, high = scale([self.low, self.high])
        within = np.clip(np.asarray(values, np.float64), self.low, self.high)
        return np.asarray(100 * (scale(within) - low) / (high - low))

    def place(self, value: float) -> float:
        return round(float(self.places(value)), 2)

    def ticks(self, write: Callable[[float], str]) -> Ticks:
        if self.log:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            values = [10.0**power for power in powers[:: math.ceil(len(powers) / _MOST_TICKS)]]
        else:
            least = (self.high - self.low) / (_MOST_TICKS - 1)
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= least)
            values = [step * index for index in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
        return [(self.place(value), write(value)) for value in values]


def round_percent(share: float) -> str:
    return percent(share).replace(".0%", "%")
