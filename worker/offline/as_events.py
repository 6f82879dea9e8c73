"""A file's rows as the JSON events that a payment system would have sent."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import polars as pl

from crad_models import Schema
from worker.errors import CradError
from worker.events.records import Message
from worker.events.values import BOOLEANS
from worker.files.cells import columns_named, numbers, read_ids, read_times, texts
from worker.files.number_text import DOUBT_RULE, in_doubt, parse_numbers, words
from worker.files.table import Table
from worker.schema_discovery.key_columns import find_id, find_label
from worker.schema_discovery.roles import ColumnRole, guess_role
from worker.settings import EventSettings


def as_events(
    table: Table, settings: EventSettings, topic: str, key_field: str | None = None, schema: Schema | None = None
) -> Iterator[Message]:
    """Checks the whole file before it gives the first message. The label is not part of an event.

    Columns that the schema reads take its names and types, so that the stream sees what `crad score` would.
    """
    if key_field and not table.find(key_field):
        raise CradError(f"{table.path} has no column `{key_field}` to key the events by")
    if schema:
        columns_named(table, schema.inputs)
    id_field = schema.id_field if schema and schema.id_field else find_id(table, settings)
    entity = schema.behaviour.entity if schema and schema.behaviour else None
    key = table.find(key_field or entity or id_field or settings.id_field)
    keys = texts(table, *columns_named(table, (key,))) if key else pl.repeat("", len(table), eager=True)

    named, label = _named_columns(table, schema or settings, id_field), find_label(table, settings)
    columns = (column for column in table.frame if column.name != label)
    frame = pl.DataFrame(
        [named[each.name] if each.name in named else _guessed(table, each, schema) for each in columns]
    )
    nesting = {name: path for name, path in table.nesting.items() if name in frame}
    rows = (_nested(row, nesting) if nesting else row for row in frame.iter_rows(named=True))
    return (
        Message(topic, key.encode() or None, msgspec.json.encode(row)) for key, row in zip(keys, rows, strict=False)
    )


def _named_columns(table: Table, named: Schema | EventSettings, id_field: str | None) -> dict[str, pl.Series]:
    """By their names in the file. Whatever `crad score` would refuse is refused here."""
    columns = {}
    compared = named.compared if isinstance(named, Schema) else ()
    for name in filter(None, (*named.numbers, *named.categories, *compared, named.time_field, id_field)):
        if not table.find(name):
            continue
        (column,) = columns_named(table, (name,))
        if name == named.time_field:
            times = pl.Series(read_times(table, name, named.time_zone)).fill_nan(None).cast(pl.Int64)
            typed = times.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        elif name in named.numbers:
            typed = _plainest(column, numbers(table, column))
        else:
            text = read_ids(table, name) if name == id_field else texts(table, column)
            typed = column if column.dtype.is_integer() or column.dtype == pl.Boolean else text.replace("", None)
        columns[column.name] = typed.alias(name)
    return columns


def _guessed(table: Table, column: pl.Series, schema: Schema | None) -> pl.Series:
    """Text that stands for numbers is sent as numbers, unless some of its cells do not.

    With no schema the model may read this column, so what the stream would misread is refused.
    """
    if column.dtype.is_float():
        if not schema:
            table.refuse(column, column.is_infinite(), "JSON has no infinity")
        return _plainest(column, column)
    if column.dtype != pl.String or guess_role(column) is not ColumnRole.NUMBER:
        return column
    values, unreadable = parse_numbers(table, column)
    doubtful = in_doubt(table, column)
    if not schema:
        table.refuse(column, doubtful, DOUBT_RULE)
        misread = unreadable & column.cast(pl.Float64, strict=False).is_not_null()
        table.refuse(column, misread, "this file has decimal commas, so the point may mark thousands; remove it")
    if (as_text := unreadable | doubtful | values.is_infinite()).any():
        return column.zip_with(as_text.fill_null(False), values.cast(pl.String))
    return _plainest(column, values)


def _plainest(column: pl.Series, values: pl.Series) -> pl.Series:
    """The column's numbers as the JSON type that is nearest to how they were written."""
    if column.dtype == pl.Float32:
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype != pl.String:
        return column
    if values.is_in([0.0, 1.0]).all() and (words(column).is_in(list(BOOLEANS)) | values.is_null()).all():
        return values.cast(pl.Boolean)
    return values.cast(pl.Int64) if ((values == values.round()) & (values.abs() < 2**53)).all() else values


def _nested(row: dict[str, Any], nesting: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    event = {name: value for name, value in row.items() if name not in nesting}
    for name, (*parents, key) in nesting.items():
        within: Any = event
        for parent in parents:
            if isinstance(within, dict):
                if within.get(parent) is None:
                    within[parent] = {}
                within = within[parent]
        if isinstance(within, dict) and within.get(key) is None:
            within[key] = row[name]
    return event
