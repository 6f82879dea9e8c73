"""The one way in for users' files."""

import csv
import gzip
import io
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from worker.errors import CradError
from worker.files.delimited import delimited_pieces
from worker.files.json_lines import json_pieces
from worker.files.number_text import SURE_DECIMAL_COMMA, SURE_DECIMAL_POINT
from worker.files.parquet import parquet_pieces
from worker.files.table import ALL_CELLS, Keys, Table
from worker.files.time_text import DateClue
from worker.settings import DateOrder

PIECE_CELLS = 1_000_000
PIECES_KEPT = 16

_CLUES = (SURE_DECIMAL_COMMA, SURE_DECIMAL_POINT, *DateClue)
_SURVEY_SHARE = 0.4
_DELIMITED, _JSON = (".csv", ".tsv", ".txt"), (".jsonl", ".ndjson", ".json")


def read_table(path: Path, date_order: DateOrder | None = None, needed: Collection[str] = ()) -> Table:
    """The `needed` fields get a column however rare they are."""
    ((table, _),) = _pieces(path, ALL_CELLS, needed)
    return replace(table, date_order=date_order)


def read_pieces(
    path: Path, date_order: DateOrder | None, progress: Callable[[float], None], needed: Collection[str] = ()
) -> Iterator[Table]:
    """The file in pieces, each of which reads as it would within the whole.

    Only the last row may show that `1.234` has a thousands mark, or that `01/02/2026` starts with the day. So the
    whole file is first searched for such clues, and one of too many pieces to keep is read twice.
    """
    clues: set[tuple[str, str]] = set()
    columns: dict[str, Keys] = {}
    kept: list[tuple[Table, float]] = []
    decimal_comma = False
    for count, (table, done) in enumerate(_pieces(path, PIECE_CELLS, needed)):
        texts = [column for column in table.frame if column.dtype == pl.String]
        clues |= {(column.name, clue) for column in texts for clue in _CLUES if table.shows(column, clue)}
        columns |= {name: table.nesting.get(name) or columns.get(name, ()) for name in table.frame.columns}
        kept = [*kept, (table, done)] if count < PIECES_KEPT else []
        decimal_comma |= table.decimal_comma
        progress(_SURVEY_SHARE * done)
    nesting = {name: keys for name, keys in columns.items() if keys}
    whole = replace(table, decimal_comma=decimal_comma, date_order=date_order, nesting=nesting, clues=frozenset(clues))
    for piece, done in kept or _pieces(path, PIECE_CELLS, needed):
        absent = sorted(columns.keys() - {*piece.frame.columns, *piece.nesting})
        frame = pl.DataFrame([*piece.frame, *(pl.repeat(None, len(piece), eager=True).alias(name) for name in absent)])
        yield replace(whole, frame=frame, places=piece.places, objects=piece.objects)
        progress(_SURVEY_SHARE + (1 - _SURVEY_SHARE) * done)


def _pieces(path: Path, cells: int, needed: Collection[str]) -> Iterator[tuple[Table, float]]:
    """At least one piece, each with the share of the file that has been read."""
    zipped = path.suffix.lower() == ".gz"
    kind = (path.with_suffix("") if zipped else path).suffix.lower()
    if kind not in (".parquet", *_DELIMITED, *_JSON):
        raise CradError(f"{path}: crad reads .csv, .tsv, .jsonl and .parquet files, each also as .gz")
    try:
        with path.open("rb") as stored:
            file = cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if zipped else stored
            if kind == ".parquet":
                yield from parquet_pieces(path, file if zipped else None, cells)
                return
            size = path.stat().st_size
            with io.TextIOWrapper(file, encoding="utf-8-sig", newline="") as text:
                pieces = (
                    json_pieces(path, text, cells, needed) if kind in _JSON else delimited_pieces(path, text, cells)
                )
                for table in pieces:
                    yield table, stored.tell() / size if size else 1.0
    except UnicodeDecodeError as error:
        raise CradError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from error
    except (pl.exceptions.PolarsError, gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
        raise CradError(f"{path} is damaged, or is not what its name says: {str(error).splitlines()[0]}") from error
