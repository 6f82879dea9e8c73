"""Compiled loops that find fields in Avro and Protobuf, by a table of steps that is made once for each schema.

A loop leaves one word for each field that it finds: an integer, a float's bits, or the span of some bytes. It gives
up on a record that is in any way odd, and never reads past that record's end.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from worker.compiled import Bytes, Integers, compiled
from worker.events.records import VALUE_SIZE, VALUE_START, Records

Flags = NDArray[np.bool_]

SIZE_BITS = 24  # A span is its start, and then its size in this many bits.
SIZE_MASK = 2**SIZE_BITS - 1

LONG, FIXED, SIZED, TEXT, SPAN, ENUM, UNION, BLOCK, IF_KEY, JUMP, GIVE_UP = range(11)
"""An Avro step is one of these, its argument, and a slot. Slot 0 takes what nobody wants."""
_AVRO_KEY = 3

VARINT, EIGHT_BYTES, DELIMITED, FOUR_BYTES = 0, 1, 2, 5
TAG, ZIGZAG, IS_TEXT, GROUP, FIRST, END, _PROTOBUF_KEY = range(7)
"""A Protobuf step is also its own slot. Step 0 is the event; a message's fields are the steps from FIRST to END,
sorted by TAG. ZIGZAG masks the bits that are so coded, and the members of a oneof share a GROUP. A map has a step for
each entry that is wanted."""
_KEY_TAG = 1 << 3 | DELIMITED


def steps_of(rows: Sequence[Sequence[int]]) -> Integers:
    """A step for a map's entry ends in the bytes of its key. At least one -1 follows every step."""
    steps = np.full((len(rows), max(map(len, rows), default=0) + 1), -1, np.int64)
    for step, row in zip(steps, rows, strict=True):
        step[: len(row)] = row
    return steps


def spans_of(records: Records) -> Integers:
    return records.table[:, VALUE_START] << SIZE_BITS | records.table[:, VALUE_SIZE]


@compiled
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Its value and the place after it. Here and below, a place past `end` means failure."""
    value = 0
    for index in range(min(10, end - at)):
        byte = int(np.int64(data[np.uint64(at + index)]))
        value |= (byte & 0x7F) << 7 * index
        if byte < (0x80 if index < 9 else 2):
            return value, at + index + 1
    return 0, end + 1


@compiled
def _signed(zigzag: int) -> int:
    return ((zigzag >> 1) & (2**63 - 1)) ^ -(zigzag & 1)


@compiled
def _little_endian(data: Bytes, at: int, end: int, size: int) -> tuple[int, int]:
    value = 0
    if at + size <= end:
        for index in range(size):
            value |= int(np.int64(data[np.uint64(at + index)])) << 8 * index
    return value, at + size


@compiled
def _span(at: int, end: int, size: int) -> tuple[int, int]:
    return (at << SIZE_BITS | size, at + size) if 0 <= size <= end - at else (0, end + 1)


@compiled
def _is_utf8(data: Bytes, span: int) -> bool:
    """By table 3-7 of the Unicode standard, as Python decodes it."""
    owed, low, high = 0, 0x80, 0xBF
    for index in range(span & SIZE_MASK):
        byte = data[np.uint64((span >> SIZE_BITS) + index)]
        if owed:
            if not low <= byte <= high:
                return False
            owed, low, high = owed - 1, 0x80, 0xBF
        elif byte >= 0x80:
            if not 0xC2 <= byte <= 0xF4:
                return False
            owed = 1 if byte < 0xE0 else 2 if byte < 0xF0 else 3
            low = 0xA0 if byte == 0xE0 else 0x90 if byte == 0xF0 else 0x80
            high = 0x9F if byte == 0xED else 0x8F if byte == 0xF4 else 0xBF
    return not owed


@compiled
def _is_key(data: Bytes, span: int, steps: Integers, step: int, column: int) -> bool:
    for index in range(span & SIZE_MASK):
        if data[np.uint64((span >> SIZE_BITS) + index)] != steps[step, column + index]:
            return False
    return bool(steps[step, column + (span & SIZE_MASK)] < 0)


@compiled
def scan_avro(data: Bytes, spans: Integers, steps: Integers, words: Integers, seen: Flags) -> Flags:
    """Says which records it read to their very end. It gives up on a wanted key that comes twice."""
    last_row, text = np.full(len(steps), -1), 0
    whole, items_left = np.zeros(len(spans), np.bool_), np.zeros(len(steps), np.int64)
    for row in range(len(spans)):
        at, step = spans[row] >> SIZE_BITS, 0
        end = at + (spans[row] & SIZE_MASK)
        while step < len(steps) and at <= end:
            action, argument, slot = steps[step, 0], steps[step, 1], steps[step, 2]
            word, following = 0, step + 1
            if action == FIXED:
                word, at = _little_endian(data, at, end, argument)
            elif action == SPAN:
                word, at = _span(at, end, argument)
            elif action == JUMP or (action == IF_KEY and not _is_key(data, text, steps, step, _AVRO_KEY)):
                following = argument
            elif action == IF_KEY:
                at, last_row[step] = end + 1 if last_row[step] == row else at, row
            elif action == GIVE_UP:
                at = end + 1
            elif action == BLOCK and items_left[step]:
                items_left[step] -= 1
            else:
                word, at = _varint(data, at, end)
                word = _signed(word)
                if action in (SIZED, TEXT):
                    word, at = _span(at, end, word)
                    text, at = word, at if action == SIZED or _is_utf8(data, word) else end + 1
                elif action in (ENUM, UNION) and not 0 <= word < argument:
                    at = end + 1
                elif action == UNION:  # A jump to each branch comes next.
                    following += word
                elif action == BLOCK and word == 0:
                    following = argument
                elif action == BLOCK:
                    items_left[step] = abs(word) - 1
                    at = _varint(data, at, end)[1] if word < 0 else at
            words[row, slot], seen[row, slot], step = word, True, following
        whole[row] = at == end
        if not whole[row]:
            items_left[:] = 0
    return whole


@compiled
def _protobuf_value(data: Bytes, at: int, end: int, tag: int) -> tuple[int, int]:
    form = tag & 7
    if not (8 <= tag < 2**32 and form in (VARINT, EIGHT_BYTES, DELIMITED, FOUR_BYTES)):
        return 0, end + 1
    if form in (EIGHT_BYTES, FOUR_BYTES):
        return _little_endian(data, at, end, 8 if form == EIGHT_BYTES else 4)
    word, at = _varint(data, at, end)
    return _span(at, end, word) if form == DELIMITED else (word, at)


@compiled
def _entry_key(data: Bytes, span: int, value_tag: int) -> int:
    """0 unless the entry is a key and then a value, as serializers write it."""
    end = (span >> SIZE_BITS) + (span & SIZE_MASK)
    first, at = _varint(data, span >> SIZE_BITS, end)
    key, at = _protobuf_value(data, at, end, first)
    second, at = _varint(data, at, end)
    return key if (first, second, _protobuf_value(data, at, end, second)[1]) == (_KEY_TAG, value_tag, end) else 0


@compiled
def scan_protobuf(data: Bytes, spans: Integers, steps: Integers, words: Integers, seen: Flags) -> Flags:
    """It gives up on a field or oneof that comes twice, since Protobuf then merges or replaces.

    It does not look inside the fields that it skips.
    """
    whole, last_row = np.ones(len(spans), np.bool_), np.full(len(steps), -1)
    messages = np.flatnonzero(steps[:, END])
    for row in range(len(spans)):
        words[row, 0], seen[row, 0] = spans[row], True
        for message in messages:
            at, step, last = words[row, message] >> SIZE_BITS, steps[message, FIRST], steps[message, END]
            end, previous = at + (words[row, message] & SIZE_MASK), 0
            while at < end:
                tag, at = _varint(data, at, end)
                word, at = _protobuf_value(data, at, end, tag)
                step, previous = step if tag >= previous else steps[message, FIRST], tag
                while step < last and steps[step, TAG] < tag:
                    step += 1
                slot = step
                if step < last and steps[step, TAG] == tag and steps[step, _PROTOBUF_KEY] >= 0:
                    key = _entry_key(data, word, steps[steps[step, FIRST], TAG])
                    while slot < last and not _is_key(data, key, steps, slot, _PROTOBUF_KEY):
                        slot += 1
                    at = at if key else end + 1
                if slot < last and steps[slot, TAG] == tag:
                    if last_row[steps[slot, GROUP]] == row or (steps[slot, IS_TEXT] and not _is_utf8(data, word)):
                        at = end + 1
                    last_row[steps[slot, GROUP]], bits = row, steps[slot, ZIGZAG]
                    words[row, slot], seen[row, slot] = _signed(word & bits) if bits else word, True
            if at > end:
                whole[row] = False
                break
    return whole


@compiled
def start_with(data: Bytes, spans: Integers, start: Bytes) -> Flags:
    alike: Flags = spans & SIZE_MASK >= len(start)
    for row in np.flatnonzero(alike):
        for index in range(len(start)):
            alike[row] &= data[np.uint64((spans[row] >> SIZE_BITS) + index)] == start[index]
    return alike


@compiled
def copy_spans(data: Bytes, spans: Integers, width: int) -> Bytes:
    """A row for each, cut or padded with zeros."""
    cells = np.zeros((len(spans), width), np.uint8)
    for row in range(len(spans)):
        for index in range(min(spans[row] & SIZE_MASK, width)):
            cells[row, index] = data[np.uint64((spans[row] >> SIZE_BITS) + index)]
    return cells


@compiled
def end_to_end(data: Bytes, spans: Integers) -> Bytes:
    joined, at = np.empty((spans & SIZE_MASK).sum(), np.uint8), 0
    for span in spans:
        piece, rest = data[span >> SIZE_BITS :][: span & SIZE_MASK], joined[at:]
        for index in range(len(piece)):  # Compiled, this is far quicker than assigning to a slice.
            rest[index] = piece[index]
        at += len(piece)
    return joined


@compiled
def big_endian(data: Bytes, spans: Integers) -> NDArray[np.float64]:
    """Signed integers of any length, which are exact below 2^53."""
    values = np.zeros(len(spans))
    for row in range(len(spans)):
        for index in range(spans[row] & SIZE_MASK):
            byte = data[np.uint64((spans[row] >> SIZE_BITS) + index)]
            values[row] = 256 * values[row] + (byte if index else np.int8(byte))
    return values


def warm_up() -> None:
    data, spans, steps = np.frombuffer(b"", np.uint8), np.zeros(0, np.int64), steps_of([[0] * (END + 1)])
    for scan in (scan_avro, scan_protobuf):
        scan(data, spans, steps, steps, steps > 0)
    start_with(data, spans, data)
    copy_spans(data, spans, 1)
    end_to_end(data, spans)
    big_endian(data, spans)
