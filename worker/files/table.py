"""A user's file in memory, with enough to name the place of any cell."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from worker.errors import CradError
from worker.events.cards import mask_value


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    """`places` holds each row's line in a text file, or its number in a Parquet file; `unit` says which."""

    path: Path
    frame: pl.DataFrame
    places: pl.Series
    unit: str
    decimal_comma: bool = False

    @classmethod
    def of(cls, path: Path, frame: pl.DataFrame) -> "Table":
        return cls(path, frame, pl.int_range(1, len(frame) + 1, eager=True), "row")

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: pl.Series) -> "Table":
        return replace(self, frame=self.frame[rows], places=self.places.gather(rows))

    def find(self, name: str) -> str | None:
        """The column with this name, or else the only one that differs from it just in case and word breaks."""
        if name in self.frame.schema:
            return name
        alike = [column for column in self.frame.columns if _letters(column) == _letters(name)]
        return alike[0] if len(alike) == 1 else None

    def refuse(self, column: pl.Series, bad: pl.Series, rule: str) -> None:
        """Raises an error that names the first bad cell, if there is one."""
        rows = bad.arg_true()
        if len(rows):
            shown = str(mask_value(column[rows[0]]))[:40]
            others = f" ({len(rows) - 1:,} more like it)" if len(rows) > 1 else ""
            raise CradError(
                f"{self.path}, {self.unit} {self.places[rows[0]]}: `{column.name}` is {shown!r}{others}, but {rule}"
            )
