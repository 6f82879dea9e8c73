"""Casts a file's columns to what the schema says that they hold. A bad cell is named with its row."""

import numpy as np
import polars as pl

from crad_models.features import Features, Label, Labels, Schema, Texts
from worker.errors import CradError
from worker.events.values import (
    CATEGORY_READ,
    ID_RULE,
    LARGEST_NUMBER,
    LONGEST_ID,
    NO_NUMBER,
    NUMBER_RULE,
    tidy_categories,
)
from worker.files.number_text import parse_numbers, words
from worker.files.table import Table

_LABELS = {
    **dict.fromkeys(NO_NUMBER, Label.UNLABELLED),
    **dict.fromkeys(["legit", "0", "0.0", "false", "no"], Label.LEGIT),
    **dict.fromkeys(["fraud", "1", "1.0", "true", "yes"], Label.FRAUD),
    **dict.fromkeys(["low_risk", "low-risk", "low risk"], Label.LOW_RISK),
}


def is_flat(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or column.dtype in (pl.Object, pl.Binary))


def numbers(table: Table, column: pl.Series) -> pl.Series:
    """As Float64, with null for a missing value."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64).fill_nan(None)
    else:
        values, unreadable = parse_numbers(column.cast(pl.String), table.decimal_comma)
        example = "1234,5 (this file has decimal commas)" if table.decimal_comma else "1234.5"
        mend = "if the column is no number, list it under events.categories or events.ignore"
        table.refuse(column, unreadable, f"a number is written like {example}; {mend}")
    table.refuse(column, values.abs() > LARGEST_NUMBER, f"a number {NUMBER_RULE}")
    return values


def texts(table: Table, column: pl.Series) -> pl.Series:
    """As the stream reads an id or a category: a whole number is its digits."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        table.refuse(column, (column != column.round()) | (column.abs() >= 2**53), "it must be text or a whole number")
        column = column.cast(pl.Int64)
    return column.cast(pl.String).fill_null("")


def _bytes(text: pl.Series) -> Texts:
    return text.cast(pl.Binary).to_numpy().astype(np.bytes_)


def _columns(table: Table, names: tuple[str, ...]) -> list[pl.Series]:
    found = {name: table.find(name) for name in names}
    if absent := [name for name, column in found.items() if column is None]:
        listed = ", ".join(f"`{name}`" for name in absent[:5]) + (" and others" if len(absent) > 5 else "")
        raise CradError(f"{table.path} has no column {listed}; its columns are {', '.join(table.frame.columns[:20])}")
    columns = [table.frame[column] for column in found.values() if column]
    for column in columns:
        if not is_flat(column):
            raise CradError(f"{table.path}: `{column.name}` holds lists, objects or bytes, which crad cannot read")
    return columns


def read_features(table: Table, schema: Schema) -> Features:
    columns = _columns(table, schema.fields)
    matrix = np.empty((len(schema.numbers), len(table)))
    for row, column in zip(matrix, columns, strict=False):
        row[:] = numbers(table, column).to_numpy()
    categories = (texts(table, column).str.head(CATEGORY_READ) for column in columns[len(schema.numbers) :])
    return Features(matrix.T, tuple(tidy_categories(_bytes(category)) for category in categories))


def read_ids(table: Table, id_field: str | None) -> pl.Series:
    """The id column, with integers kept as such. Where there is none, rows are numbered from 1."""
    if not (id_field and table.find(id_field)):
        return pl.int_range(1, len(table) + 1, eager=True)
    (column,) = _columns(table, (id_field,))
    ids = texts(table, column)
    table.refuse(column, ids.str.len_bytes() > LONGEST_ID, f"an id {ID_RULE}")
    return column if column.dtype.is_integer() else ids


def read_labels(table: Table, label_field: str) -> Labels:
    if not table.find(label_field):
        return np.full(len(table), Label.UNLABELLED, np.int8)
    (column,) = _columns(table, (label_field,))
    codes = {word: int(label) for word, label in _LABELS.items()}
    labels = words(column).fill_null("").replace_strict(codes, default=None, return_dtype=pl.Int8)
    table.refuse(column, labels.is_null(), "a label is fraud, legit, low_risk, 1, 0 or empty")
    return labels.to_numpy()
