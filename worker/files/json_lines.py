"""Reads JSON Lines, keeping every digit of every integer."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import msgspec
import polars as pl

from worker.errors import CradError
from worker.events.cards import mask_value
from worker.files.table import ALL_CELLS, Keys, Table
from worker.settings import DEEPEST_PATH

_MANY_NESTED, _RARE = 1000, 0.01

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def read_json_lines(path: Path, text: TextIO) -> Table:
    (table,) = json_pieces(path, text, ALL_CELLS)
    return table


def json_pieces(path: Path, text: TextIO, cells: int) -> Iterator[Table]:
    events: list[dict[str, Any]] = []
    places: list[int] = []
    nesting: dict[str, Keys] = {}
    held = 0
    for number, line in enumerate(text, start=1):
        if not line.strip():
            continue
        if held >= cells:
            yield _table(path, events, places, nesting)
            events, places, nesting, held = [], [], {}, 0
        try:
            event = _decode(line)
        except (msgspec.DecodeError, RecursionError) as error:
            raise CradError(f"{path}, line {number}: each line must be one JSON object ({error})") from error
        events.append(_flattened(event, (), nesting) if line.count("{") > 1 else event)
        places.append(number)
        held += len(events[-1]) + 1
    if not events:
        raise CradError(f"{path} is empty")
    yield _table(path, events, places, nesting)


def _flattened(event: dict[str, Any], parents: Keys, nesting: dict[str, Keys]) -> dict[str, Any]:
    """Also notes the keys of each nested field."""
    flat: dict[str, Any] = {}
    for key, value in event.items():
        keys = (*parents, key)
        if type(value) is dict and key and len(keys) < DEEPEST_PATH:
            flat |= _flattened(value, keys, nesting)
        else:
            flat[name := ".".join(keys)] = value
            if parents:
                nesting[name] = keys
    return flat


def _table(path: Path, events: list[dict[str, Any]], places: list[int], nesting: dict[str, Keys]) -> Table:
    """Some objects are maps, whose keys are data, such as card numbers. Those keys get no column."""
    uses = Counter(chain.from_iterable(events))
    fewest = len(events) * _RARE if len(nesting) > _MANY_NESTED else 0
    names = (name for name in uses if mask_value(name) == name and (name not in nesting or uses[name] > fewest))
    frame = pl.DataFrame([_column(name, [event.get(name) for event in events]) for name in names if name])
    return Table(path, frame, pl.Series(places, dtype=pl.Int64), "line", nesting=nesting, as_sent=True)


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
