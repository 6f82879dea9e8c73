"""The one module that uses private parts of kafka-python. It is why the version is capped.

An ordinary `poll` builds Python objects for every record, which costs more than all the rest of scoring. Here
the library is handed batches that each yield a single item, so its own logic for positions, control batches
and aborted transactions still runs, but once a batch. A test holds the result to an ordinary `poll`.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import KafkaConnectionError, KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector
from kafka.net.transport import KafkaTCPTransport
from kafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder

from worker.stream.record_batches import RecordBatch

Positions = dict[TopicPartition, OffsetAndMetadata]

_READ_BYTES = 2**20
_AUTO_CREATE = "allow_auto_create_topics"  # The clients take this option, but do not hand it on.


class _Item(NamedTuple):
    """What the library takes for a record. Its offset, the batch's last, moves the position past the batch."""

    offset: int
    value: RecordBatch
    size_in_bytes: int
    key: None = None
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


class _PlainItems(list[_Item]):
    """A batch that the library should not look into for transactions."""

    magic = 0


class _WholeBatches:
    """Stands in for one partition's part of a fetch response."""

    def __init__(self, records: Any, partition: int, fetch_offset: int) -> None:
        self._records = records
        self._partition = partition
        self._fetch_offset = fetch_offset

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
            if not batch.validate_crc():
                raise ValueError("its checksum is wrong")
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


class _PartitionBatches(Fetcher.PartitionRecords):  # type: ignore[misc]
    def __init__(self, fetch_offset: int, partition: TopicPartition, records: Any, **options: Any) -> None:
        batches = _WholeBatches(records, partition.partition, fetch_offset)
        super().__init__(fetch_offset, partition, batches, **options | {"check_crcs": False})


class _WideTransport(KafkaTCPTransport):  # type: ignore[misc]
    """The library reads 4 KB at a time, and must win the GIL back after each read."""

    def _sock_recv(self) -> tuple[bytes, Exception | None]:
        try:
            data = self._sock.recv(_READ_BYTES)
        except (BlockingIOError, InterruptedError):
            return b"", None
        except OSError as error:
            return b"", KafkaConnectionError(error)
        return data, None if data else KafkaConnectionError("socket disconnected")


class _WideManager(KafkaConnectionManager):  # type: ignore[misc]
    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        if type(transport) is KafkaTCPTransport:
            transport.__class__ = _WideTransport
        return transport


def _wide_client(**options: Any) -> KafkaNetClient:
    net = NetworkSelector(**options)
    return KafkaNetClient(net, _WideManager(net, **options))


class Consumer(KafkaConsumer):  # type: ignore[misc]
    """Commits only when told to, starts at the oldest record, and sees no aborted transaction."""

    def __init__(self, **options: Any) -> None:
        safe = {"enable_auto_commit": False, "auto_offset_reset": "earliest", "isolation_level": "read_committed"}
        super().__init__(kafka_client=_wide_client, **options | safe | {"metrics_enabled": False})
        self._cluster.config[_AUTO_CREATE] = False

    def positions(self) -> Positions:
        """For each partition, the offset after all that `poll` has returned or skipped. It never blocks."""
        return dict(self._subscription.all_consumed_offsets())

    def partitions_within(self, topic: str, timeout_ms: int) -> set[int]:
        """`partitions_for_topic` asks about every topic in the cluster, and waits for ever."""
        if not self._cluster.partitions_for_topic(topic):
            self._cluster.add_topic(topic)
            for _ in range(2):  # The first answer may be to a request from before the topic was added.
                if not self._cluster.partitions_for_topic(topic):
                    self._net.run(self._manager.wait_for, self._cluster.request_update(), timeout_ms)
        return set(self._cluster.partitions_for_topic(topic) or ())


class BatchConsumer(Consumer):
    """A consumer whose `poll` gives one record for each record batch, with a `RecordBatch` as its value."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._fetcher.PartitionRecords = _PartitionBatches

    def must_rejoin(self) -> bool:
        """Whether the next `poll` will give up the partitions and join the group."""
        return bool(self._coordinator.need_rejoin())

    def seconds_since_contact(self) -> float:
        """Since the group's coordinator last answered a heartbeat or a join."""
        heartbeat = self._coordinator.heartbeat
        return float(time.monotonic() - max(heartbeat.last_receive, heartbeat.last_reset))


class Producer(KafkaProducer):  # type: ignore[misc]
    def __init__(self, create_topics: bool, **options: Any) -> None:
        super().__init__(**options)
        self._metadata.config[_AUTO_CREATE] = create_topics

    def abandon(self) -> None:
        """Closes, dropping what is unsent. With sends pending, `close` raises and leaves its thread running."""
        try:
            self.close(timeout=0.2)
        except KafkaError:
            self._sender.force_close()
            self._closed = True
