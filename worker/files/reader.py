"""The one way in for users' files."""

import csv
import gzip
import zlib
from pathlib import Path

import polars as pl

from worker.errors import CradError
from worker.files.delimited import read_delimited
from worker.files.json_lines import read_json_lines
from worker.files.table import Table

_TEXT_READERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".json": read_json_lines,
}


def read_table(path: Path) -> Table:
    zipped = path.suffix.lower() == ".gz"
    kind = (path.with_suffix("") if zipped else path).suffix.lower()
    opener = gzip.open if zipped else open
    try:
        if kind == ".parquet":
            with opener(path, "rb") as file:
                return Table.of(path, pl.read_parquet(file.read()))
        if kind in _TEXT_READERS:
            with opener(path, "rt", encoding="utf-8-sig", newline="") as text:
                return _TEXT_READERS[kind](path, text)
    except UnicodeDecodeError as error:
        raise CradError(f"{path} is not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from error
    except (pl.exceptions.PolarsError, gzip.BadGzipFile, EOFError, zlib.error, csv.Error) as error:
        raise CradError(f"{path} is damaged, or is not what its name says: {str(error).splitlines()[0]}") from error
    raise CradError(f"{path}: crad reads .csv, .tsv, .jsonl and .parquet files, each also as .gz")
