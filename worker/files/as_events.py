"""A file's rows as the JSON events that a payment system would have sent."""

from collections.abc import Iterator

import msgspec
import polars as pl

from crad_models import Schema
from worker.errors import CradError
from worker.events.records import Message
from worker.events.values import BOOLEANS
from worker.files.cells import numbers, read_features, texts
from worker.files.inference import Role, guess_role
from worker.files.number_text import parse_numbers, words
from worker.files.table import Table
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
        read_features(table, schema)  # Refuses what `crad score` would.
    id_field = (schema and schema.id_field) or settings.id_field
    key = table.find(key_field or id_field)
    keys = texts(table, table.frame[key]) if key else pl.repeat("", len(table), eager=True)

    named = schema or settings
    is_number = dict.fromkeys((id_field, *named.categories), False) | dict.fromkeys(named.numbers, True)
    names = {table.find(name): name for name in is_number}
    label = table.find(settings.label_field)
    columns = [column.alias(names.get(column.name, column.name)) for column in table.frame if column.name != label]
    frame = pl.DataFrame([_typed(table, column, is_number.get(column.name), schema is not None) for column in columns])
    rows = zip(keys, frame.iter_rows(named=True), strict=False)
    return (Message(topic, key.encode() or None, msgspec.json.encode(row)) for key, row in rows)


def _typed(table: Table, column: pl.Series, is_number: bool | None, has_schema: bool) -> pl.Series:
    """Text that stands for numbers is sent as numbers. Where that is a guess, other cells are sent as text."""
    if column.dtype.is_float():
        if not has_schema:
            table.refuse(column, column.is_infinite(), "JSON has no infinity")
        return column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column
    if column.dtype != pl.String or not (guess_role(column) is Role.NUMBER if is_number is None else is_number):
        return column
    if is_number:
        values = numbers(table, column)
    else:
        values, unreadable = parse_numbers(column, table.decimal_comma)
        misread = unreadable & column.cast(pl.Float64, strict=False).is_not_null()
        table.refuse(column, misread, "this file has decimal commas, so the point may mark thousands; remove it")
        if (as_text := unreadable | values.is_infinite()).any():
            return column.zip_with(as_text.fill_null(False), values.cast(pl.String))
    if (words(column).is_in(list(BOOLEANS)) | values.is_null()).all():
        return values.cast(pl.Boolean)
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == values.null_count() else values
