"""Notices when a newly promoted model's alerts run away, while those of the model before it do not. No IO."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crad_models.features import Mask

RUNAWAY = 3
"""Times the alerts that are expected."""

_EXPECTED_ALERTS, _FEWEST_EVENTS = 50, 2000  # In a window. Fewer would let one card's burst roll a model back.


class Runaway(NamedTuple):
    """In the window that ends with the event `end`."""

    end: int
    alerts: int
    predecessor_alerts: int
    events: int

    @property
    def reason(self) -> str:
        return (
            f"it raised {self.alerts:,} alerts on {self.events:,} events, where the model before it would have raised "
            f"{self.predecessor_alerts:,}"
        )


def window(rate: float) -> int:
    return max(_FEWEST_EVENTS, round(_EXPECTED_ALERTS / rate))


def too_many(alerts: Mask, rate: float) -> Mask:
    """For each event, whether the window that ends with it has run away. `rate` is the share that is expected."""
    return np.asarray(_in_window(alerts, rate) > RUNAWAY * rate * window(rate))


def find_runaway(alerts: Mask, predecessor_alerts: Mask, rate: float) -> Runaway | None:
    """A wave of fraud raises both."""
    now, before = _in_window(alerts, rate), _in_window(predecessor_alerts, rate)
    events = np.minimum(1 + np.arange(len(alerts)), window(rate))
    steady = (before <= RUNAWAY * (rate * events + 1)) | (RUNAWAY**2 * before < now)
    found = np.flatnonzero(too_many(alerts, rate) & (RUNAWAY * before < now) & steady)
    if not len(found):
        return None
    end = int(found[0])
    return Runaway(end, int(now[end]), int(before[end]), int(events[end]))


class AlertWindow:
    """The serving model's latest alerts, which the trainer can watch without loading a model."""

    def __init__(self) -> None:
        self._parts = [np.zeros(0, np.bool_)]

    def observe(self, alerts: Mask) -> None:
        self._parts.append(alerts)

    def ran_away(self, rate: float | None) -> bool:
        """Since the last call. `rate` is None for a model that is not on probation."""
        alerts, old = np.concatenate(self._parts), len(self._parts[0])
        self._parts = [alerts[-window(rate) :] if rate else alerts[:0]]
        return bool(rate and too_many(alerts, rate)[old:].any())


def _in_window(alerts: Mask, rate: float) -> NDArray[np.int64]:
    totals = alerts.cumsum(dtype=np.int64)
    return totals - np.pad(totals, (window(rate), 0))[: len(totals)]
