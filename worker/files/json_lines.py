"""Reads JSON Lines, keeping every digit of every integer."""

from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import msgspec
import polars as pl

from worker.errors import CradError
from worker.files.table import Table

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def read_json_lines(path: Path, text: TextIO) -> Table:
    events, places = [], []
    for number, line in enumerate(text, start=1):
        if line.strip():
            try:
                events.append(_decode(line))
            except (msgspec.DecodeError, RecursionError) as error:
                raise CradError(f"{path}, line {number}: each line must be one JSON object ({error})") from error
            places.append(number)
    if not events:
        raise CradError(f"{path} is empty")
    names = dict.fromkeys(chain.from_iterable(events))
    frame = pl.DataFrame([_column(name, [event.get(name) for event in events]) for name in names if name])
    return Table(path, frame, pl.Series(places, dtype=pl.Int64), "line")


def _column(name: str, values: list[Any]) -> pl.Series:
    """A column of one type keeps it. One of mixed types becomes text, as if it were from a CSV file."""
    types = set(map(type, values)) - {type(None)}
    if types & {dict, list}:
        return pl.Series(name, values, pl.Object)
    exact = int not in types or all(abs(value) < 2**53 for value in values if type(value) is int)
    if exact and (len(types) == 1 or types == {int, float}):
        return pl.Series(name, values, pl.Float64 if float in types else None)
    texts = [value if isinstance(value, str | None) else msgspec.json.encode(value).decode() for value in values]
    return pl.Series(name, texts, pl.String)
