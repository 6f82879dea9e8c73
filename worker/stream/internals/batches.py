"""What kafka-python is handed in place of a fetch response's records.

An ordinary `poll` builds Python objects for every record, which costs more than all the rest of scoring. With
`WholeBatches` it gets batches that each yield a single item, so its own logic for positions, control batches
and aborted transactions still runs, but once a batch. A test holds the result to an ordinary `poll`.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from kafka import TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from worker.events.records import OFFSET, TIMESTAMP, VALUE_SIZE
from worker.stream.compression import Decompressor
from worker.stream.record_batches import HEADER_SIZE, Cutter, RecordBatch


class _Item(NamedTuple):
    """What the library takes for a record. Its offset, the batch's last, moves the position past the batch."""

    offset: int
    value: RecordBatch | bytes | None
    size_in_bytes: int
    key: bytes | None = None
    headers: tuple[()] = ()
    timestamp: int = -1
    timestamp_type: int = 0
    checksum: None = None


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    __slots__ = ("item",)
    item: _Item

    def __init__(self, batch: DefaultRecordBatch, item: _Item) -> None:
        for slot in DefaultRecordBatch.__slots__:
            setattr(self, slot, getattr(batch, slot))
        self.item = item

    def __iter__(self) -> Iterator[_Item]:
        yield self.item


class _LenientBatch(DefaultRecordBatch):  # type: ignore[misc]
    """If the library cannot unpack it, as for a header's name that is no UTF-8, it gives what the scorer reads."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        start = self._pos
        try:
            return iter(list(iter(lambda: next(self, None), None)))
        except (CorruptRecordError, ValueError, LookupError):
            data = bytes(HEADER_SIZE) + self._buffer[start:]
        whole = RecordBatch(data, 0, self.records_count, 0, self.base_offset, 0, self.first_timestamp, False)
        return (
            _Item(offset, records.value(row) if size >= 0 else None, 0, records.key(row), (), timestamp)
            for records, _ in Cutter("", max(1, whole.size)).micro_batches([whole])
            for row, (offset, timestamp, size) in enumerate(records.table[:, [OFFSET, TIMESTAMP, VALUE_SIZE]].tolist())
        )


class _PlainItems(list[_Item]):
    """A batch that the library should not look into for transactions."""

    magic = 0


class _Batches:
    """Stands in for one partition's part of a fetch response."""

    def __init__(self, records: Any, partition: int, fetch_offset: int, decompress: Decompressor) -> None:
        self._records = records
        self._partition = partition
        self._fetch_offset = fetch_offset
        self._decompress = decompress

    def _check(self, batch: Any) -> None:
        """Raises ValueError unless the library can safely unpack it. No codec of its own limits the size."""
        if not batch.validate_crc():
            raise ValueError("its checksum is wrong")
        if batch.magic == 2 and batch.compression_type:
            batch._buffer = bytearray(self._decompress(batch.compression_type, memoryview(batch._buffer)[HEADER_SIZE:]))
            batch._pos, batch._decompressed = 0, True
        # Format 0 frames lz4 wrongly, so only the library can read it. That codec expands at most 255-fold.
        elif batch.compression_type and (batch.magic, batch.compression_type) != (0, batch.CODEC_LZ4):
            _, value = batch._read_key_value(batch.KEY_OFFSET_V1 if batch.magic else batch.KEY_OFFSET_V0)
            self._decompress(batch.compression_type, memoryview(value or b""))


class BoundedBatches(_Batches):
    def next_batch(self) -> Any:
        """One that is damaged or too large becomes a single record that holds its bytes."""
        if (batch := self._records.next_batch()) is None:
            return None
        try:
            self._check(batch)
        except ValueError:
            last = batch.last_offset if batch.magic == 2 else batch.base_offset
            return _PlainItems([_Item(last, bytes(batch._buffer), len(batch._buffer))])
        if batch.magic == 2:
            batch.__class__ = _LenientBatch
        return batch


class WholeBatches(_Batches):
    def next_batch(self) -> _WholeBatch | _PlainItems | None:
        """Damage becomes an item, since an exception here would make every later `poll` spin."""
        batch = self._records.next_batch()
        if batch is None:
            return None
        if batch.magic < 2:
            return _PlainItems([self._from_old_format(batch)])
        if not batch.validate_crc():
            return _PlainItems([self._item(batch, batch.base_offset, batch.last_offset, "its checksum is wrong")])
        return _WholeBatch(batch, self._item(batch, batch.base_offset, batch.last_offset))

    def _item(self, batch: DefaultRecordBatch, base_offset: int, last_offset: int, damage: str = "") -> _Item:
        stamped = batch.timestamp_type == batch.LOG_APPEND_TIME
        timestamp = batch.max_timestamp if stamped else batch.first_timestamp
        whole = RecordBatch(
            batch._buffer,
            batch.compression_type,
            batch.records_count,
            self._partition,
            base_offset,
            self._fetch_offset,
            timestamp,
            stamped,
            damage,
        )
        return _Item(last_offset, whole, len(whole.data))

    def _from_old_format(self, batch: Any) -> _Item:
        """Formats 0 and 1, from before Kafka 0.11, are rewritten record by record as format 2."""
        data = bytes(batch._buffer)
        try:
            self._check(batch)
            records = list(batch)
            builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=2**31)
            for record in records:
                builder.append(record.offset - records[0].offset, record.timestamp or 0, record.key, record.value, [])
            return self._item(DefaultRecordBatch(builder.build()), records[0].offset, records[-1].offset)
        except Exception as error:  # noqa: BLE001 - each codec raises errors of its own
            offset = batch.base_offset
            return _Item(
                offset, RecordBatch(data, 0, 1, self._partition, offset, offset, 0, False, repr(error)), len(data)
            )


def partition_records(batches: type[_Batches], decompress: Decompressor) -> Callable[..., Any]:
    """Takes the place of the fetcher's `PartitionRecords`."""

    def make(fetch_offset: int, partition: TopicPartition, records: Any, **options: Any) -> Any:
        source = batches(records, partition.partition, fetch_offset, decompress)
        return Fetcher.PartitionRecords(fetch_offset, partition, source, **options | {"check_crcs": False})

    return make
