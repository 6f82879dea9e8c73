"""Works out a schema from a file: which columns are numbers, which are categories, and which are no features."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import ValidationError

from crad_models.behaviour import Behaviour
from crad_models.features import Schema, hour_of, weekday_of
from worker.errors import CradError
from worker.events.times import DAY_MS, HOUR_MS, Times
from worker.files.cells import is_flat, read_labels, read_times
from worker.files.table import Table
from worker.schema_discovery.key_columns import find_id, find_label, guess_time, unreadable_as_sent
from worker.schema_discovery.leaks import copies, gives_away
from worker.schema_discovery.roles import CLOCK_NAME, ColumnRole, guess_role
from worker.settings import BehaviourSettings, EventSettings, describe_invalid

_IN_STEP = 0.8  # A count of days follows the time less closely in a file of only a few.


@dataclass(frozen=True)
class GuessedSchema:
    schema: Schema
    left_out: dict[str, ColumnRole]
    label_field: str | None
    listed_leaks: tuple[str, ...] = ()


def guess_schema(
    table: Table, settings: EventSettings, wanted_behaviour: BehaviourSettings | None = None
) -> GuessedSchema:
    """The settings have the last word on any column that they name; the others are guessed."""
    if not len(table):
        raise CradError(f"{table.path} has no rows")
    chosen = settings.model_dump(include={"id_field", "label_field", "time_field"}, exclude_defaults=True)
    for setting, wanted in chosen.items():
        if not table.find(wanted):
            raise CradError(f"{table.path} has no column `{wanted}`, which events.{setting} names")
    id_field, label_field = chosen.get("id_field") or find_id(table, settings), find_label(table, settings)
    named = (*settings.numbers, *settings.categories)
    if label_field and label_field in map(table.find, named):
        raise CradError(f"`{label_field}` is the label, so it cannot be listed as a number or a category")

    behaviour = wanted_behaviour.features(label_field or settings.label_field) if wanted_behaviour else None
    listed = {*named, *settings.ignore, *_spoken_for(behaviour)}
    settled = set(map(table.find, filter(None, (id_field, label_field, settings.time_field, *listed))))
    settled |= _rarer_shapes(table)
    others = [column for column in table.frame if column.name not in settled]
    roles = {column.name: guess_role(column) if settings.guess else ColumnRole.UNLISTED for column in others}
    leaks: list[str] = []
    if label_field:
        roles |= dict.fromkeys(_leaks(table, roles, label_field), ColumnRole.LABEL_COPY)
        leaks = _leaks(table, dict.fromkeys(filter(None, map(table.find, named)), ColumnRole.CATEGORY), label_field)

    def having(role: ColumnRole) -> tuple[str, ...]:
        return tuple(name for name in roles if roles[name] is role and name not in listed)

    time_field = settings.time_field or guess_time(table, [table.frame[name] for name in having(ColumnRole.TIME)])
    if not time_field:
        odd = (name for name in having(ColumnRole.TIME) if unreadable_as_sent(table, table.frame[name]))
        roles |= dict.fromkeys(odd, ColumnRole.ODD_TIME)
    elif settings.guess:
        times = read_times(table, time_field, settings.time_zone)
        roles |= {name: ColumnRole.TIME for name in having(ColumnRole.NUMBER) if _counts_time(table.frame[name], times)}
        roles |= _calendar(time_field, times)

    numbers, categories = (
        settings.numbers + having(ColumnRole.NUMBER),
        settings.categories + having(ColumnRole.CATEGORY),
    )
    if not numbers and not categories:
        raise CradError(f"{table.path} has no column that can serve as a number or a category")
    try:
        schema = Schema(
            id_field=id_field,
            time_field=time_field,
            time_zone=settings.time_zone,
            numbers=numbers + (behaviour.names if behaviour else ()),
            behaviour=behaviour,
            categories=categories,
        )
    except ValidationError as error:
        raise CradError(f"the events settings are wrong: {describe_invalid(error)}") from None
    used = {*schema.fields, *schema.derived, *schema.compared, time_field}
    return GuessedSchema(
        schema, {name: role for name, role in roles.items() if name not in used}, label_field, tuple(leaks)
    )


def _rarer_shapes(table: Table) -> set[str]:
    """A field that is a value in some rows and an object in others is taken for what it mostly is."""
    pairs = ((parent, name) for name in table.frame.columns for parent in table.parents(name))
    return {min(pair, key=lambda name: len(table) - table.frame[name].null_count()) for pair in pairs}


def _spoken_for(behaviour: Behaviour | None) -> list[str]:
    return list(filter(None, (*behaviour.entities, behaviour.label_time_field))) if behaviour else []


def _leaks(table: Table, roles: dict[str, ColumnRole], label_field: str) -> list[str]:
    label, labels = table.frame[label_field], read_labels(table, label_field)
    usable = (
        table.frame[name]
        for name in roles
        if roles[name] in (ColumnRole.NUMBER, ColumnRole.CATEGORY, ColumnRole.LABEL_LIKE)
    )
    usable = (column for column in usable if is_flat(column))
    return [column.name for column in usable if copies(column, label) or gives_away(column, labels)]


def _counts_time(column: pl.Series, times: Times) -> bool:
    if not CLOCK_NAME.search(column.name):
        return False
    pairs = pl.DataFrame({"count": column.cast(pl.Float64, strict=False), "time": times}).fill_nan(None).drop_nulls()
    return bool(np.nan_to_num(pairs.select(pl.corr("count", "time")).item() or 0) > _IN_STEP)


def _calendar(time_field: str, times: Times) -> dict[str, ColumnRole]:
    """Only what the file covers. Otherwise every event at another hour, or on another day, would look novel."""
    known = times[~np.isnan(times)]
    span, roles = np.ptp(known) if len(known) else 0, {}
    if span >= DAY_MS - HOUR_MS and len(np.unique(known // HOUR_MS % 24)) > 2:  # Midnight moves with summer time.
        roles[hour_of(time_field)] = ColumnRole.NUMBER
    if span >= 6 * DAY_MS:
        roles[weekday_of(time_field)] = ColumnRole.CATEGORY
    return roles
