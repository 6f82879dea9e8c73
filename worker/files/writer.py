"""Writes output files whole or not at all."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import polars as pl

from worker.errors import CradError


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run text that starts like a formula; a leading apostrophe keeps it text."""
    text = pl.col(pl.String)
    formula = text.str.contains(r"^[=+\-@\t\r]") & ~text.str.contains(r"^-\d+$")
    return frame.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text))


_WRITERS: dict[str, Callable[[pl.DataFrame, BinaryIO], object]] = {
    ".parquet": lambda frame, file: frame.write_parquet(file),
    ".csv": lambda frame, file: _inert(frame).write_csv(file),
    ".tsv": lambda frame, file: _inert(frame).write_csv(file, separator="\t"),
    ".jsonl": lambda frame, file: frame.write_ndjson(file),
}


def check_output(path: Path, *inputs: Path) -> None:
    """Finds out before the work is done that its result could not be saved, or would replace its input."""
    if path.is_dir() or not path.parent.is_dir():
        raise CradError(f"cannot write {path}: name a file in a folder that exists")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise CradError(f"{path} is also an input; write to another file")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """An earlier file of that name stays as it was unless the block ends well."""
    if path.exists() and not path.is_file():  # A device or a pipe must be written to, not replaced.
        with path.open("wb") as file:
            yield file
        return
    draft = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def table_writer(path: Path) -> Callable[[pl.DataFrame, BinaryIO], object]:
    if path.suffix.lower() not in _WRITERS:
        raise CradError(f"cannot write {path}: its name must end in one of {', '.join(_WRITERS)}")
    return _WRITERS[path.suffix.lower()]
