"""What can be varied in the recipe, and how its capacity follows the number of known frauds."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

Progress = Callable[[float], None]
"""It is told the share of the work that is done."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    return lambda done: progress(start + done * (end - start))


def stepwise(progress: Progress, steps: int) -> Callable[..., None]:
    """To be called after each step."""
    done = count(1)
    return lambda *_: progress(next(done) / steps)


@dataclass(frozen=True)
class Recipe:
    """The defaults are what `crad fit` uses. The teacher's log odds are a weighted sum of its four parts.

    `effort` scales the numbers of trees, steps and synthetic rows.
    """

    boosting_weight: float = 1.0
    forest_weight: float = 1.0
    gad_weight: float = 0.5
    neighbour_weight: float = 2.5
    most_cleaned: float = 0.03
    dual_centre: bool = True
    synthetic: bool = True
    effort: float = 1.0

    def scaled(self, amount: float) -> int:
        return max(1, round(self.effort * amount))


class Capacity(NamedTuple):
    """Of the served network. A larger one takes longer to score with, and needs more labels to be of use."""

    ramps: int
    widths: tuple[int, ...]
    steps: int
    batch: int
    synthetic_rows: int


def capacity(frauds: int) -> Capacity:
    if frauds < 250:
        return Capacity(6, (64, 32, 16), 2000, 256, 30_000)
    if frauds < 2000:
        return Capacity(10, (96, 48, 16), 3000, 384, 60_000)
    return Capacity(16, (128, 64, 16), 5000, 512, 100_000)
