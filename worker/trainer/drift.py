"""How far recent traffic has moved from the traffic that the serving model was calibrated on. No IO."""

from datetime import datetime, timedelta

import numpy as np

from crad_models.description import Description
from worker.events.feature_log import Rows

_HALF_LIFE = timedelta(hours=12)  # Over a shorter one, the difference between day and night would be drift.
_FEWEST_EVENTS = 1000
_MOST_ROWS_AT_ONCE = 2000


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

    def indices(self) -> tuple[dict[str, float], float] | None:
        """Each field's population stability index, and the score's. None until there are enough events."""
        if self._counts[-1].sum() < _FEWEST_EVENTS:
            return None
        *fields, score = (bins.drift(counts) for bins, counts in zip(self._bins, self._counts, strict=True))
        return dict(zip(self._fields, fields, strict=True)), score

    def largest(self) -> float:
        fields, score = self.indices() or ({}, 0)
        return max([score, *fields.values()])
