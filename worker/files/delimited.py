"""Reads CSV and TSV with every cell as text, so that no value is changed by a guess at its type."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from worker.errors import CradError
from worker.events.cards import mask_value
from worker.files.number_text import SURE_DECIMAL_COMMA, parse_numbers
from worker.files.table import Table

_SEPARATORS = "\t;|,"  # On a tie the first wins: commas also turn up inside numbers.
_SAMPLE_LINES = 50
_CHUNK_ROWS = 2000
_FOOTER_ROWS = 3
_TOTAL = re.compile(r"((grand |sub)?(totals?|sum)|closing balance|end of \w+)\b:?", re.IGNORECASE)
_VALUE = re.compile(r"-?\d+[.,]\d+|[\d ]{13,}")

Row = tuple[int, list[str]]


def delimited_pieces(path: Path, text: TextIO, cells: int) -> Iterator[Table]:
    sample = list(islice(text, _SAMPLE_LINES))
    separator = max(_SEPARATORS, key=lambda each: _usual_width(sample, each))
    rows = _rows(path, chain(sample, text), separator)
    header = _header(path, rows, _usual_width(sample, separator))
    piece_rows = cells // len(header) + 1
    table = _table(path, islice(rows, piece_rows), header, separator)
    while first := next(rows, None):
        yield table
        table = _table(path, islice(chain([first], rows), piece_rows), header, separator)
    _refuse_totals(table)
    yield table


def _refuse_totals(table: Table) -> None:
    """A shop may be called Total too, but then its row is as full as the others."""
    for row in range(len(table))[-_FOOTER_ROWS:]:
        cells = list(filter(None, table.frame.row(row)))
        last, sparse = row == len(table) - 1, 3 * len(cells) <= 2 * table.frame.width
        named = cells and (found := _TOTAL.match(cells[0])) and (sparse or (last and found.end() == len(cells[0])))
        if named or (sparse and row > _FOOTER_ROWS and any(_sums_up(table, each[: row + 1]) for each in table.frame)):
            raise CradError(
                f"{table.path}, line {table.places[row]}: this looks like a row of totals, not an event; remove it"
            )


def _sums_up(table: Table, column: pl.Series) -> bool:
    if column[-1] is None:
        return False
    values = parse_numbers(table, column)[0]
    above = values[:-1]
    return (
        bool(values[-1]) and (above != 0).sum() > _FOOTER_ROWS and math.isclose(above.sum(), values[-1], rel_tol=1e-9)
    )


def _table(path: Path, rows: Iterator[Row], header: list[str], separator: str) -> Table:
    positions = {str(index): pl.String for index in range(len(header))}
    chunks, places = [pl.DataFrame(schema=positions)], []
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        places += [line for line, _ in chunk]
        cells = [row if len(row) == len(header) else _fitted(path, line, row, header) for line, row in chunk]
        chunks.append(pl.DataFrame(cells, schema=positions, orient="row"))

    named = {str(index): name for index, name in enumerate(header) if name}
    frame = pl.concat(chunks, rechunk=True).select(pl.col(*named).str.strip_chars().replace("", None)).rename(named)
    sure = frame.select(pl.any_horizontal(pl.all().str.contains(SURE_DECIMAL_COMMA).any())).item()
    return Table(path, frame, pl.Series(places, dtype=pl.Int64), "line", decimal_comma=sure, separator=separator)


def _usual_width(sample: list[str], separator: str) -> int:
    rows = csv.reader(sample, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _rows(path: Path, lines: Iterator[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise CradError(f"{path}, line {line}: {error}; check the quotes in that row") from error


def _header(path: Path, rows: Iterator[Row], width: int) -> list[str]:
    """The first row that names most columns. Rows above it are titles."""
    for line, row in rows:
        names = [name.strip() for name in row]
        uses = Counter(filter(None, names))
        title = names[0].startswith("# ") or (uses.total() < width and any(name.endswith(":") for name in names))
        if 2 * uses.total() > width and not title:
            if any(map(_VALUE.fullmatch, names)) or mask_value(names) != names:
                raise CradError(
                    f"{path}, line {line}: this row holds values; remove it, or put a row of column names above it"
                )
            name, count = uses.most_common(1)[0]
            if count > 1:
                raise CradError(f"{path}, line {line}: the header has two columns named `{name}`; rename one")
            return names
    raise CradError(f"{path} has no header row that names its columns")


def _fitted(path: Path, line: int, row: list[str], header: list[str]) -> list[str]:
    """A row may differ from the header only by empty cells at its end."""
    if any(map(str.strip, row[len(header) :])) or any(header[len(row) :]):
        raise CradError(
            f"{path}, line {line}: the row has {len(row)} cells, but the header has {len(header)}; "
            "mend or remove it, and put quotes round any value that holds the separator"
        )
    return (row + [""] * len(header))[: len(header)]
