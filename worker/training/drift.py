"""How far recent traffic has moved from the traffic that the serving model was calibrated on. No IO."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from crad_models.description import Description
from worker.feature_log.records import Rows

_HALF_LIFE = timedelta(hours=12)  # Over a shorter one, the difference between day and night would be drift.
_FEWEST_EVENTS = 1000
_MOST_ROWS_AT_ONCE = 1000


class Indices(NamedTuple):
    """Population stability indices."""

    fields: dict[str, float]
    score: float

    @property
    def largest(self) -> float:
        return max([self.score, *self.fields.values()])


class Drift:
    def __init__(self, description: Description) -> None:
        baseline = description.baseline
        self._fields = description.event_schema.fields
        self._bins = (*baseline.fields, baseline.score)
        self._counts = [np.zeros(len(bins.shares)) for bins in self._bins]
        self._as_of: datetime | None = None

    def observe(self, rows: Rows, scored_at: datetime) -> None:
        as_of = max(scored_at, self._as_of or scored_at)
        fading = 0.5 ** ((as_of - (self._as_of or as_of)) / _HALF_LIFE)
        some = rows[:: 1 + len(rows) // _MOST_ROWS_AT_ONCE]
        weight = len(rows) / len(some) * 0.5 ** ((as_of - scored_at) / _HALF_LIFE)
        columns = (*(some.features[name] for name in self._fields), some.facts["score"])
        for bins, counts, column in zip(self._bins, self._counts, columns, strict=True):
            counts[:] = fading * counts + weight * bins.count(column)
        self._as_of = as_of

    def indices(self) -> Indices:
        """No fields, and 0 for the score, until there are enough events."""
        if self._counts[-1].sum() < _FEWEST_EVENTS:
            return Indices({}, 0)
        *fields, score = (bins.drift(counts) for bins, counts in zip(self._bins, self._counts, strict=True))
        return Indices(dict(zip(self._fields, fields, strict=True)), score)
