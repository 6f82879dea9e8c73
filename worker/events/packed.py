"""Columns from decoded events, with no Python work per event.

Reading a value from each of msgspec's structs in Python costs more than parsing the JSON did. So msgspec writes
them all as MessagePack, and a compiled walk reads that. The bytes are always our own encoder's: a list of maps
that each hold every field, numbers first.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from crad_models.features import Texts
from worker.compiled import Bytes, Integers, compiled

_FIXMAP, _FIXARRAY, _FIXSTR, _NIL, _FALSE, _TRUE, _FLOAT64 = 0x80, 0x90, 0xA0, 0xC0, 0xC2, 0xC3, 0xCB
_UINT8, _INT8, _STR8, _ARRAY16, _MAP16, _NEGATIVE_FIXINT = 0xCC, 0xD0, 0xD9, 0xDC, 0xDE, 0xE0
_LONGEST_INTEGER = 20
_FALSE_TEXT, _TRUE_TEXT = np.frombuffer(b"false", np.uint8), np.frombuffer(b"true", np.uint8)
_ZERO, _MINUS = b"0-"
_ONE_BITS, _NAN_BITS, _INFINITY_BITS = np.array([1, np.nan, np.inf]).view(np.uint64)
_MAGNITUDE = np.uint64(2**63 - 1)

_encode = msgspec.msgpack.Encoder().encode


class NotEventsError(Exception):
    """One of the decoded values is not a JSON object."""


def columns(events: Sequence[object], numbers: int, widths: Sequence[int]) -> tuple[NDArray[np.float64], list[Texts]]:
    """The numbers, with NaN for null and infinity for anything not finite; then each text, cut to its width.

    Raises OverflowError for an integer past 64 bits.
    """
    data = np.frombuffer(_encode(events), np.uint8)
    bits = np.empty((len(events), numbers), np.uint64)
    places = np.empty((len(widths), len(events)), np.int64)
    longest = np.ones(len(widths), np.int64)
    if not _walk(data, bits, places, longest):
        raise NotEventsError
    texts = []
    for at, width in zip(places, np.minimum(longest, widths).tolist(), strict=True):
        cells = np.zeros((len(events), width), np.uint8)
        _copy_texts(data, at, cells)
        texts.append(cells.view(f"S{width}")[:, 0])
    return bits.view(np.float64), texts


@compiled
def _big_endian(data: Bytes, at: int, size: int) -> np.uint64:
    value = np.uint64(0)
    for index in range(size):
        value = (value << np.uint64(8)) | np.uint64(data[np.uint64(at + index)])
    return value


@compiled
def _span(data: Bytes, at: int) -> tuple[int, int]:
    """Where the content of the string, integer, boolean or null at `at` starts and ends."""
    tag = int(data[at])
    if _FIXSTR <= tag < _NIL:
        return at + 1, at + 1 + tag - _FIXSTR
    if _STR8 <= tag < _ARRAY16:
        start = at + 1 + (1 << (tag - _STR8))
        return start, start + int(np.int64(_big_endian(data, at + 1, start - at - 1)))
    if _UINT8 <= tag < _INT8 + 4:
        return at + 1, at + 1 + (1 << (tag & 3))
    return at + 1, at + 1


@compiled
def _is_string(tag: int) -> bool:
    return _FIXSTR <= tag < _NIL or _STR8 <= tag < _ARRAY16


@compiled
def _walk(data: Bytes, bits: NDArray[np.uint64], places: Integers, longest: Integers) -> bool:
    at = 1 if data[0] < _FIXSTR else 3 if data[0] == _ARRAY16 else 5
    for row in range(len(bits)):
        tag = int(data[at])
        if not (_FIXMAP <= tag < _FIXARRAY or _MAP16 <= tag < _NEGATIVE_FIXINT):
            return False
        at += 1 if tag < _FIXARRAY else 3 if tag == _MAP16 else 5
        for field in range(bits.shape[1]):
            at += 1 + int(data[at]) - _FIXSTR if data[at] < _NIL else _span(data, at)[1] - at
            if data[at] == _FLOAT64:
                value = _big_endian(data, at + 1, 8)
                bits[row, field] = value if value & _MAGNITUDE < _INFINITY_BITS else _INFINITY_BITS
                at += 9
            else:
                bits[row, field] = _NAN_BITS if data[at] == _NIL else _ONE_BITS if data[at] == _TRUE else np.uint64(0)
                at += 1
        for field in range(len(places)):
            at = _span(data, at)[1]
            places[field, row] = at
            start, end = _span(data, at)
            size = end - start if _is_string(int(data[at])) or data[at] == _NIL else _LONGEST_INTEGER
            longest[field] = max(longest[field], size)
            at = end
    return True


@compiled
def _copy_texts(data: Bytes, places: Integers, cells: Bytes) -> None:
    for row, at in enumerate(places):
        tag, cell = int(data[at]), cells[row]
        start, end = _span(data, at)
        if _is_string(tag):
            _copy(data[start:end], cell)
        elif tag in (_FALSE, _TRUE):
            _copy(_TRUE_TEXT if tag == _TRUE else _FALSE_TEXT, cell)
        elif tag != _NIL:
            size = max(1, end - start)
            value = _big_endian(data, end - size, size)
            negative = tag >= _INT8 and data[end - size] >= 0x80
            if negative:
                value = (~value & (~np.uint64(0) >> np.uint64(64 - 8 * size))) + np.uint64(1)
            _write_integer(value, negative, cell)


@compiled
def _copy(text: Bytes, cell: Bytes) -> None:
    for index in range(min(len(text), len(cell))):
        cell[index] = text[index]


@compiled
def _write_integer(magnitude: np.uint64, negative: bool, cell: Bytes) -> None:
    ten = np.uint64(10)
    size, rest = 2 if negative else 1, magnitude // ten
    while rest:
        size, rest = size + 1, rest // ten
    for index in range(size - 1, -1, -1):
        if index < len(cell):
            cell[index] = _MINUS if negative and index == 0 else _ZERO + int(np.int64(magnitude % ten))
        magnitude //= ten
