"""Reads all partitions of a topic in whole record batches, without joining a consumer group."""

import sys
from collections.abc import Collection, Iterator

from kafka import TopicPartition

from worker.events.records import Offsets, Records
from worker.settings import Settings
from worker.stream.batch_parser import BatchParser
from worker.stream.clients import TIMEOUT_MS, connect
from worker.stream.internals import BatchConsumer
from worker.stream.reader import read_errors

_PARTITION_BYTES, _FETCH_BYTES = 4 * 2**20, 15 * 2**20
_POLL_MS = 200


class BatchReader:
    """`positions` are where reading goes on. A partition that has none is read from its start."""

    def __init__(self, settings: Settings, positions: Offsets) -> None:
        self.positions = dict(positions)
        self._settings, self._topic = settings.kafka, settings.topics.input
        self._parser = BatchParser(self._topic, settings.batch.max_events)
        self._consumer = connect(
            BatchConsumer,
            settings.kafka,
            max_poll_records=sys.maxsize,
            max_partition_fetch_bytes=_PARTITION_BYTES,
            fetch_max_bytes=_FETCH_BYTES,
            fetch_max_wait_ms=1,  # A fetch that waits at the topic's end would hold up the next request.
            metadata_max_age_ms=1000,  # So that a new partition's events are not counted late.
            request_timeout_ms=3 * TIMEOUT_MS,
        )

    def ends(self) -> Offsets:
        """As they are now. Call it before the first `read`."""
        with read_errors(self._settings, self._topic):
            numbers = self._consumer.partitions_within(self._topic, TIMEOUT_MS)
            if (partitions := self._named(numbers)) != self._consumer.assignment():
                self._consumer.assign(partitions)
                for each in partitions:
                    self._consumer.seek(each, self.positions.setdefault(each.partition, 0))
            return {each.partition: end for each, end in self._consumer.end_offsets(partitions, TIMEOUT_MS).items()}

    def read(self, numbers: Collection[int]) -> Iterator[Records]:
        """The next records of some of these partitions. Damaged batches are left out."""
        with read_errors(self._settings, self._topic):
            wanted, assigned = self._named(numbers), self._consumer.assignment()
            self._consumer.pause(*assigned - wanted)
            self._consumer.resume(*assigned & wanted)
            polled = self._consumer.poll(_POLL_MS)
        self.positions |= {each.partition: at.offset for each, at in self._consumer.positions().items()}
        runs = (item.value for items in polled.values() for item in items)
        return (each.records for each in self._parser.micro_batches(runs))

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1000)

    def _named(self, numbers: Collection[int]) -> set[TopicPartition]:
        return {TopicPartition(self._topic, number) for number in numbers}
