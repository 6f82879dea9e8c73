"""Kafka as another program sees it, through confluent-kafka. Tests and benchmarks check crad from here."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec

_TIMEOUT_SECONDS = 30


class IndependentClient:
    def __init__(self, servers: str) -> None:
        self.options: dict[str, Any] = {"bootstrap.servers": servers, "log_level": 2}
        # If its first metadata names no controller, as a starved broker's may, it waits for the next.
        self.admin = AdminClient(self.options | {"topic.metadata.refresh.interval.ms": 2000})

    def create(self, topic: str, partitions: int = 1, configs: dict[str, str] | None = None, replicas: int = 1) -> None:
        self.admin.create_topics([NewTopic(topic, partitions, replicas, config=configs or {})])[topic].result()
        while not self.partitions(topic):
            time.sleep(0.05)

    def delete(self, topic: str) -> None:
        self.admin.delete_topics([topic])[topic].result()

    def partitions(self, topic: str, offset: int = 0) -> list[TopicPartition]:
        found = self.admin.list_topics(timeout=_TIMEOUT_SECONDS).topics.get(topic)
        return [TopicPartition(topic, partition, offset) for partition in found.partitions] if found else []

    def configs(self, topic: str) -> dict[str, str]:
        (answer,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in answer.result().items()}

    def send(self, topic: str, records: Iterable[tuple[bytes | None, bytes | None]], **options: Any) -> None:
        """Sends (key, value) pairs. Options are librdkafka's, with underscores for dots."""
        failures: list[KafkaError] = []
        producer = Producer(
            self.options
            | {"on_delivery": lambda error, _: failures.append(error), "delivery.report.only.error": True}
            | {"queue.buffering.max.messages": 0, "enable.idempotence": True}
            | {name.replace("_", "."): value for name, value in options.items()}
        )
        for key, value in records:
            producer.produce(topic, value, key)
        if producer.flush(4 * _TIMEOUT_SECONDS) or failures:
            raise KafkaException(failures[:1] or "timed out")

    def read(self, topic: str) -> list[Message]:
        return list(self.each(topic))

    def each(self, topic: str) -> Iterator[Message]:
        """All that the topic holds now, up to the first open transaction."""
        partitions = self.partitions(topic)
        with closing(self._consumer("outsider", {"enable.partition.eof": True, "fetch.wait.max.ms": 20})) as consumer:
            consumer.assign(partitions)
            unfinished = {each.partition for each in partitions}
            while unfinished:
                record = consumer.poll(_TIMEOUT_SECONDS)
                if record is None:
                    raise KafkaException(f"reading {topic} timed out")
                if (error := record.error()) is None:
                    yield record
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(record.partition() or 0)

    def in_sync(self) -> bool:
        """Whether every replica of every partition is."""
        topics = self.admin.list_topics(timeout=_TIMEOUT_SECONDS).topics.values()
        return all(len(each.isrs) == len(each.replicas) for topic in topics for each in topic.partitions.values())

    def in_transaction(self, topic: str) -> bool:
        """Whether an open transaction hides the topic's last records."""
        asked = {each: OffsetSpec.latest() for each in self.partitions(topic)}  # type: ignore[no-untyped-call]
        levels = IsolationLevel.READ_COMMITTED, IsolationLevel.READ_UNCOMMITTED
        answers = (self.admin.list_offsets(asked, isolation_level=level).values() for level in levels)
        return len({sum(each.result().offset for each in answer) for answer in answers}) > 1

    def end_watcher(self, topic: str) -> Callable[[], int]:
        """A quick way to ask, again and again, for the sum of the topic's end offsets."""
        asked = {each: OffsetSpec.latest() for each in self.partitions(topic)}  # type: ignore[no-untyped-call]
        # A new partition refuses until its leader is ready.
        return lambda: sum(
            each.result().offset for each in self.admin.list_offsets(asked).values() if not each.exception()
        )

    def json(self, topic: str) -> list[Any]:
        return [json.loads(record.value() or b"") for record in self.read(topic)]

    def committed(self, group: str, topic: str) -> int:
        """The group's offsets, summed over partitions."""
        with closing(self._consumer(group, {})) as consumer:
            try:
                offsets = consumer.committed(self.partitions(topic), _TIMEOUT_SECONDS)
            except KafkaException as error:
                if error.args[0].code() in (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_LOAD_IN_PROGRESS):
                    return 0  # A new broker has yet to set up its offsets topic.
                raise
        return sum(max(0, each.offset) for each in offsets)

    def commit(self, group: str, position: TopicPartition) -> None:
        with closing(self._consumer(group, {})) as consumer:
            consumer.commit(offsets=[position], asynchronous=False)

    def _consumer(self, group: str, options: dict[str, Any]) -> Consumer:
        return Consumer(self.options | {"group.id": group, "enable.auto.commit": False} | options)
