"""How to read the model's fields from many records of one schema at once.

A plan reads only what it is sure to read as the format's library would. It leaves any other record to that library.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from worker.compiled import Bytes, Integers
from worker.decoding.scanning import SIZE_MASK, Flags, big_endian, copy_spans, spans_of
from worker.events.paths import Tree
from worker.events.records import Records
from worker.events.times import from_epoch

_LONGEST_TEXT = 1024
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # All that are exact.


class Found(NamedTuple):
    """`words` has a row for each slot. The word of a field that was not found is 0."""

    data: Bytes
    words: Integers


Read = tuple[NDArray[Any], Flags | bool]
"""The values, and which of them are sure."""


class Leaf(NamedTuple):
    """The field `name` is in the records that have the slot `present`. `kind` is the type that Python would give it."""

    name: str
    present: int
    kind: type
    read: Callable[[Found], Read]


class Cells(NamedTuple):
    name: str
    present: Flags
    values: NDArray[Any]


class Plan(NamedTuple):
    scan: Callable[[Bytes, Integers, Integers, Integers, Flags], Flags]
    steps: Integers
    slots: int
    leaves: Sequence[Leaf]
    sound: Callable[[Records], Flags | bool] = lambda _: True
    """Which of the records that `scan` got through are also whole within the fields that it skipped."""

    def read(self, records: Records, kinds: Mapping[str, set[type]]) -> tuple[Flags, list[Cells]]:
        """Which records it could read, and their values. `kinds` are those that each field may have."""
        words, seen = np.zeros((len(records), self.slots), np.int64), np.zeros((len(records), self.slots), np.bool_)
        done = self.scan(records.data, spans_of(records), self.steps, words, seen)
        done[done] = self.sound(records[done])
        found, present, cells = Found(records.data, words.T.copy()), seen.T.copy(), []
        for leaf in self.leaves:
            sure: Flags | bool = False
            if leaf.kind in kinds.get(leaf.name, ()):
                values, sure = leaf.read(found)
                cells.append(Cells(leaf.name, present[leaf.present], values))
            if sure is not True:
                done &= sure | ~present[leaf.present]
        return done, cells


class Format(Hashable, Protocol):
    """One writer's schema. A payload is what follows the schema's id."""

    def read(self, payload: bytes) -> object:
        """The whole event, by the format's library."""

    def head(self, payload: bytes) -> bytes | None:
        """The bytes before the fields, unless they are damaged. Payloads that start with them share a plan."""

    def plan(self, head: bytes, wanted: Tree) -> Plan: ...


def unreadable(name: str, present: int) -> Leaf:
    return Leaf(name, present, object, lambda found: (found.words[present], False))


def booleans(name: str, present: int, slot: int) -> Leaf:
    return Leaf(name, present, bool, lambda found: (found.words[slot] != 0, True))


def integers(name: str, present: int, slot: int, sent_as: type[np.integer[Any]] = np.int64) -> Leaf:
    return Leaf(name, present, int, lambda found: (found.words[slot].astype(sent_as), True))


def floats(name: str, present: int, slot: int, size: int) -> Leaf:
    def read(found: Found) -> Read:
        values = found.words[slot].astype(f"u{size}").view(f"f{size}")
        values[~np.isfinite(values)] = np.inf
        return values, True

    return Leaf(name, present, float, read)


def texts(name: str, present: int, slot: int) -> Leaf:
    def read(found: Found) -> Read:
        sizes = found.words[slot] & SIZE_MASK
        sure = sizes <= _LONGEST_TEXT
        width = max(1, int(sizes[sure].max(initial=0)))
        return copy_spans(found.data, found.words[slot], width).view(f"S{width}")[:, 0], sure

    return Leaf(name, present, str, read)


def symbols(name: str, present: int, slot: int, by_number: Mapping[int, str]) -> Leaf:
    numbers = np.array(sorted(by_number))
    spellings = np.array([by_number[number].encode() for number in sorted(by_number)])

    def read(found: Found) -> Read:
        places = np.searchsorted(numbers[:-1], found.words[slot])
        return spellings[places], numbers[places] == found.words[slot]

    return Leaf(name, present, str, read) if by_number else unreadable(name, present)


def decimals(name: str, present: int, slot: int, scale: Callable[[Found], Integers | int], digits: int = 15) -> Leaf:
    """Dividing one exact float by another rounds as parsing the digits would."""

    def read(found: Found) -> Read:
        unscaled, scales = big_endian(found.data, found.words[slot]), scale(found)
        exact = (np.abs(unscaled) < 10 ** min(digits, 15)) & (scales >= 0) & (scales < len(_POWERS_OF_TEN))
        return unscaled / _POWERS_OF_TEN.take(scales, mode="clip"), exact

    return Leaf(name, present, float, read)


def times(name: str, present: int, milliseconds: Callable[[Found], NDArray[Any]], local: bool = False) -> Leaf:
    """A local time is spelled out, since the decoder takes a number to be in UTC."""

    def read(found: Found) -> Read:
        counts = milliseconds(found).astype(np.float64)
        sure = from_epoch(counts) == counts
        return np.where(sure, counts, 0).astype(np.int64).astype("M8[ms]").astype("S23") if local else counts, sure

    return Leaf(name, present, datetime, read)
