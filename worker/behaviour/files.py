"""The features of a file's rows. Those of behaviour come from the same code as the stream's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from crad_models.behaviour import Behaviour, milliseconds
from crad_models.features import Features, Label, Schema
from worker.behaviour.activity import Activity, usual_of
from worker.behaviour.entity_events import SLACK_MS, EntityEvents
from worker.behaviour.frauds import ConfirmedFrauds, FraudHistory
from worker.behaviour.keyed_hash import key_from
from worker.behaviour.repeats import fingerprints, first_occurrences
from worker.compiled import Hashes, Integers
from worker.errors import CradError
from worker.events.times import Times
from worker.events.values import CATEGORY_READ
from worker.files.cells import columns_named, is_flat, read_labels, read_own_features, read_times, texts
from worker.files.number_text import as_bytes
from worker.files.table import Table

_NO_KEY = key_from("")  # For hashes that never leave memory.
_MOST_LATE_SHARE, _FEW_LATE = 0.02, 5
_STRAY_SHARE = 0.001  # A few wrong dates must not pass for a long history.


@dataclass(frozen=True)
class EventHistory:
    """Events, and for each fraud among them when it became known; NaN for the others."""

    behaviour: Behaviour
    seen: EntityEvents
    known: Times
    prints: Hashes

    @cached_property
    def first(self) -> Integers:
        """For each row, the first that has the same event."""
        return first_occurrences(self.prints)

    @cached_property
    def frauds(self) -> Integers:
        """One row for each."""
        rows = np.flatnonzero(~np.isnan(self.known))
        return rows[np.sort(np.unique(self.first[rows], return_index=True)[1])]

    @classmethod
    def read(cls, table: Table, schema: Schema, features: Features, key: Hashes = _NO_KEY) -> EventHistory:
        """A row with no feature at all does not count, as the stream would refuse it."""
        behaviour = schema.behaviour
        assert behaviour
        times = np.where(features.blank(), np.nan, read_times(table, schema.time_field or "", schema.time_zone))
        columns = zip(behaviour.texts, columns_named(table, behaviour.texts), strict=True)
        values = {name: as_bytes(texts(table, column).str.head(CATEGORY_READ)) for name, column in columns}
        seen = EntityEvents.of(schema, features, times, values, key)
        prints = fingerprints(seen, _id_hashes(table, schema.id_field), behaviour.entities[0])
        return cls(behaviour, seen, _known(table, behaviour, times, schema.time_zone), prints)

    def __add__(self, later: EventHistory) -> EventHistory:
        known, prints = np.concatenate([self.known, later.known]), np.concatenate([self.prints, later.prints])
        return EventHistory(self.behaviour, self.seen + later.seen, known, prints)

    def check(self, table: Table, schema: Schema) -> None:
        entity = self.behaviour.entities[0]
        if not (~np.isnan(self.seen.times) & (self.seen.hashes[entity] != 0)).any():
            raise CradError(f"{table.path}: no row has both `{entity}` and a `{schema.time_field}` that is in the past")

    def order(self) -> NDArray[np.intp]:
        """The rows, less repeats: in their own order if they can have arrived so, and otherwise by time."""
        rows = np.flatnonzero(self.first == np.arange(len(self.first)))
        times = self.seen.times[rows]
        behind = np.fmax.accumulate(times) - times
        late, uncounted = np.count_nonzero(behind > 0), np.count_nonzero(behind > SLACK_MS)
        # Frauds that were appended to a file would all go uncounted, which would give their label away.
        few_late = late <= max(_FEW_LATE, _MOST_LATE_SHARE * len(times)) and uncounted <= _FEW_LATE
        as_they_came = few_late and (np.diff(times) > 0).any()
        return rows if as_they_came else rows[np.argsort(times, kind="stable")]

    def activity(self) -> tuple[Activity, NDArray[np.float64]]:
        """As it is after the last event, and each row's values."""
        order, activity = self.order(), Activity(self.behaviour)
        values = np.empty((len(self.seen), len(self.behaviour.activity_columns)))
        if self.behaviour.entity:
            values[order] = activity.update(self.seen[order])[0]
        return activity, values if len(order) == len(values) else values[self.first]

    def confirmed(self) -> dict[str, ConfirmedFrauds]:
        seen, known = self.seen[self.frauds], self.known[self.frauds]
        return {name: ConfirmedFrauds(seen.hashes[name], known, seen.amounts) for name in self.behaviour.frauds_of}


def read_features(table: Table, schema: Schema, history: Table | None = None) -> Features:
    """`history` holds earlier events, which only behaviour features look at."""
    features = read_own_features(table, schema)
    if not schema.behaviour:
        if history:
            raise CradError(f"{history.path} is of no use: --history is only for a model with behaviour features")
        return features
    past, usable = _past(table, schema, features, history), ~features.blank()
    own = slice(len(past.seen) - len(table), None)
    values = FraudHistory(past.behaviour, [past.confirmed()]).values(past.seen[own], past.activity()[1][own])
    features.numbers[usable, -values.shape[1] :] = values[usable]
    return features


def read_history_ms(table: Table, schema: Schema, history: Table | None = None) -> Times | None:
    """How long after the first event each row comes. None if no feature depends on that."""
    if not schema.behaviour:
        return None
    times = [read_times(each, schema.time_field or "", schema.time_zone) for each in (history, table) if each]
    known = np.concatenate(times)
    known = known[~np.isnan(known)]
    return times[-1] - (np.quantile(known, _STRAY_SHARE) if len(known) else np.nan)


def with_usual(table: Table, schema: Schema, history: Table | None = None) -> Schema:
    """The schema, with what a typical entity of this file does."""
    if not (schema.behaviour and schema.behaviour.entity):
        return schema
    past = _past(table, schema, read_own_features(table, schema), history)
    past.check(table, schema)
    return schema.with_usual(usual_of(schema.behaviour, past.seen[past.order()]))


def _past(table: Table, schema: Schema, features: Features, history: Table | None) -> EventHistory:
    past = EventHistory.read(table, schema, features)
    if not history:
        return past
    earlier = EventHistory.read(history, schema, read_own_features(history, schema))
    repeated = np.count_nonzero(past.seen.times < np.nanmax(earlier.seen.times, initial=0))
    if repeated > max(_FEW_LATE, _MOST_LATE_SHARE * len(table)):
        raise CradError(
            f"{history.path} must end before {table.path} begins, but its last event is later than {repeated:,} "
            "of that file's; remove the rows that overlap"
        )
    return earlier + past


def _id_hashes(table: Table, id_field: str | None) -> Hashes:
    if not ((name := id_field and table.find(id_field)) and is_flat(table.frame[name])):
        return np.zeros(len(table), np.uint64)
    ids = table.frame[name].cast(pl.String).fill_null("")
    return np.where(ids == "", 0, ids.hash())


def _known(table: Table, behaviour: Behaviour, times: Times, zone: str) -> Times:
    fraud = read_labels(table, behaviour.label_field if behaviour.frauds_of else None) == Label.FRAUD
    known = times + (milliseconds(behaviour.label_delay) if behaviour.label_delay else np.nan)
    if (name := behaviour.label_time_field) and fraud.any():
        given = read_times(table, name, zone)
        known = np.where(np.isnan(given), known, np.maximum(given, times))  # No event may see its own label.
        lacking = pl.Series(fraud & np.isnan(known) & ~np.isnan(times))
        rule = "a fraud needs the time when it became known; fill it in, or set behaviour.label_delay"
        table.refuse(columns_named(table, (name,))[0], lacking, rule)
    return np.where(fraud, known, np.nan)
