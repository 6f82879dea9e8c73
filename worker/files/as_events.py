"""A file's rows as the JSON events that a payment system would have sent."""

from collections.abc import Iterator

import msgspec
import polars as pl

from worker.errors import CradError
from worker.events.records import Message
from worker.files.cells import numbers, texts
from worker.files.inference import Role, guess_role
from worker.files.number_text import BOOLEANS, words
from worker.files.table import Table
from worker.settings import EventSettings


def as_events(table: Table, settings: EventSettings, topic: str, key_field: str | None = None) -> Iterator[Message]:
    """Checks the whole file before it gives the first message. The label is not part of an event."""
    if key_field and not table.find(key_field):
        raise CradError(f"{table.path} has no column `{key_field}` to key the events by")
    label, key = table.find(settings.label_field), table.find(key_field or settings.id_field)
    keys = texts(table, table.frame[key]) if key else pl.repeat("", len(table), eager=True)
    frame = pl.DataFrame([_typed(table, column, settings) for column in table.frame if column.name != label])
    rows = zip(keys, frame.iter_rows(named=True), strict=False)
    return (Message(topic, key.encode() or None, msgspec.json.encode(row)) for key, row in rows)


def _typed(table: Table, column: pl.Series, settings: EventSettings) -> pl.Series:
    """Text that stands for numbers is sent as numbers."""
    if column.dtype.is_float():
        numbers(table, column)  # JSON has no infinity: it would be sent as null.
        return column.cast(pl.String).cast(pl.Float64) if column.dtype == pl.Float32 else column
    as_text = map(table.find, (settings.id_field, *settings.categories, *settings.ignore))
    if column.dtype != pl.String or column.name in as_text:
        return column
    if column.name not in map(table.find, settings.numbers) and guess_role(column) is not Role.NUMBER:
        return column
    values = numbers(table, column)
    if (words(column).is_in(list(BOOLEANS)) | values.is_null()).all():
        return values.cast(pl.Boolean)
    integers = column.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == values.null_count() else values
