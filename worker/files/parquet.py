"""Reads Parquet."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import BinaryIO

import polars as pl

from worker.files.number_text import ZERO_FRACTION
from worker.files.table import Table


def parquet_pieces(path: Path, unzipped: BinaryIO | None, cells: int) -> Iterator[tuple[Table, float]]:
    with ExitStack() as stack:
        source = path.absolute()
        if unzipped:  # Parquet is read out of order, which gzip does not allow.
            copy = stack.enter_context(NamedTemporaryFile())
            shutil.copyfileobj(unzipped, copy)
            copy.flush()
            source = Path(copy.name)
        scan = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        rows, step = max(1, scan.select(pl.len()).collect().item()), cells // max(1, scan.collect_schema().len()) + 1
        for start in range(0, rows, step):
            table = Table.of(path, scan.slice(start, min(step, rows)).collect())
            frame = table.frame.with_columns(_plain(each) for each in table.frame if each.dtype == pl.Decimal)
            yield replace(table, frame=frame, places=table.places + start), min(1, (start + step) / rows)


def _plain(decimals: pl.Series) -> pl.Series:
    """Databases export ids, codes and flags as decimals too. Those become the whole numbers that events hold."""
    text = decimals.cast(pl.String).str.replace(ZERO_FRACTION, "")
    if text.str.contains(".", literal=True).any():
        return decimals
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.null_count() == text.null_count() else text
