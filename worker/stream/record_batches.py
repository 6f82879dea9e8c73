"""Cuts Kafka's record batches (message format 2) into records, in one compiled pass a micro-batch."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.compiled import Bytes, Integers, compiled
from worker.events.records import (
    COLUMNS,
    KEY_START,
    OFFSET,
    PARTITION,
    TIMESTAMP,
    VALUE_START,
    Fault,
    Records,
    Refusal,
    Source,
)
from worker.stream.compression import Decompressor

HEADER_SIZE = 61
_SMALLEST_RECORD = 7
_MOST_REFUSED_BATCHES = 4  # Each may have taken long to decompress.
_MICRO_BATCH_BYTES = 16 * 2**20


class RecordBatch(NamedTuple):
    """A batch as the broker stores it, and its header's fields.

    Records before `first_wanted` were read before. If the broker stamped the batch, `timestamp` is every
    record's; otherwise theirs are relative to it. `damage` says why the batch cannot be read.
    """

    data: bytes | bytearray
    codec: int
    size: int
    partition: int
    base_offset: int
    first_wanted: int
    timestamp: int
    broker_stamped: bool
    damage: str = ""

    def start(self, topic: str) -> Source:
        return Source(topic, self.partition, max(self.base_offset, self.first_wanted))


class MicroBatch(NamedTuple):
    records: Records
    refusals: list[Refusal]

    def starts(self) -> Iterator[Source]:
        """Places that include its first in each partition."""
        _, rows = np.unique(self.records.table[:, PARTITION], return_index=True)
        yield from map(self.records.source, rows.tolist())
        yield from (refusal.source for refusal in self.refusals)


class Cutter:
    def __init__(self, topic: str, max_events: int) -> None:
        self._topic = topic
        self._max_events = max_events
        self._decompress = Decompressor()

    def micro_batches(self, batches: Iterable[RecordBatch]) -> Iterator[MicroBatch]:
        return self.drain(deque(batches))

    def drain(self, queue: deque[RecordBatch]) -> Iterator[MicroBatch]:
        """Takes from the queue, and decompresses, only what the next micro-batch needs, so that memory is bounded."""
        group: list[RecordBatch] = []
        payloads: list[bytes | memoryview] = []
        refusals: list[Refusal] = []
        events = size = 0
        while queue:
            full = events + queue[0].size > self._max_events or size > _MICRO_BATCH_BYTES
            if (group and full) or len(refusals) >= _MOST_REFUSED_BATCHES:
                yield from self._cut(group, payloads, refusals)
                group, payloads, refusals, events, size = [], [], [], 0, 0
            batch = queue.popleft()
            try:
                payloads.append(self._payload(batch))
            except ValueError as error:
                refusals.append(self._refusal(batch, str(error)))
                continue
            group.append(batch)
            events, size = events + batch.size, size + len(payloads[-1])
        if group or refusals:
            yield from self._cut(group, payloads, refusals)

    def _payload(self, batch: RecordBatch) -> bytes | memoryview:
        if batch.damage:
            raise ValueError(batch.damage)
        payload = self._decompress(batch.codec, memoryview(batch.data)[HEADER_SIZE:])
        if not 0 <= batch.size <= len(payload) // _SMALLEST_RECORD:
            raise ValueError("it claims more records than it can hold")
        return payload

    def _cut(
        self, group: list[RecordBatch], payloads: list[bytes | memoryview], refusals: list[Refusal]
    ) -> Iterator[MicroBatch]:
        data = np.frombuffer(b"".join(payloads), np.uint8)
        headers = np.array([batch[2:8] for batch in group], np.int64).reshape(-1, 6)
        ends = np.cumsum([len(payload) for payload in payloads], dtype=np.int64)
        table, sound = _cut_batches(data, headers, ends)
        refusals += [self._refusal(group[index], "its records are malformed") for index in np.flatnonzero(~sound)]
        records = Records(self._topic, data, table)
        for start in range(0, max(1, len(records)), self._max_events):
            yield MicroBatch(records[start : start + self._max_events], [] if start else refusals)

    def _refusal(self, batch: RecordBatch, why: str) -> Refusal:
        source = Source(self._topic, batch.partition, batch.base_offset)
        reason = f"a batch of {batch.size} records cannot be read: {why}"
        return Refusal(source, None, bytes(batch.data), Fault.UNREADABLE_BATCH, reason)


@compiled
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """A zigzag varint and the place after it. If it does not end before `end`, that place is past `end`."""
    value = np.uint64(0)
    for shift in range(0, 70, 7):
        if at >= end:
            break
        byte = data[at]
        at += 1
        value |= np.uint64(byte & 0x7F) << np.uint64(shift)
        if byte < 0x80:
            return int(np.int64(value >> np.uint64(1)) ^ -np.int64(value & np.uint64(1))), at
    return 0, end + 1


@compiled
def _cut_batch(data: Bytes, at: int, end: int, header: Integers, table: Integers) -> int:
    """Fills the first rows of `table` and says how many, or -1 if the batch is malformed."""
    count, partition, base_offset, first_wanted, timestamp, broker_stamped = header
    row = 0
    for _ in range(count):
        size, at = _varint(data, at, end)
        if not 0 < size <= end - at:
            return -1
        record_end = at + size
        time_delta, at = _varint(data, at + 1, record_end)
        offset_delta, at = _varint(data, at, record_end)
        for column in (KEY_START, VALUE_START):
            size, at = _varint(data, at, record_end)
            if size < -1 or max(size, 0) > record_end - at:
                return -1
            table[row, column], table[row, column + 1] = at, size
            at += max(size, 0)
        table[row, PARTITION] = partition
        table[row, OFFSET] = base_offset + offset_delta
        table[row, TIMESTAMP] = timestamp if broker_stamped else timestamp + time_delta
        if base_offset + offset_delta >= first_wanted:
            row += 1
        at = record_end
    return row if at == end else -1


@compiled
def _cut_batches(data: Bytes, headers: Integers, ends: Integers) -> tuple[Integers, NDArray[np.bool_]]:
    table = np.empty((headers[:, 0].sum(), COLUMNS), np.int64)
    sound = np.empty(len(headers), np.bool_)
    rows = 0
    for index in range(len(headers)):
        added = _cut_batch(data, ends[index - 1] if index else 0, ends[index], headers[index], table[rows:])
        sound[index] = added >= 0
        rows += max(added, 0)
    return table[:rows], sound
