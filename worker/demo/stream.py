"""Sends the demo's traffic through a real worker, and collects what comes out."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain

import confluent_kafka
import msgspec
from pydantic import SecretStr

from crad_models import Schema
from worker.demo.process import WorkerProcess, server_variables, worker_process
from worker.demo.servers import embedded_kafka, embedded_redis
from worker.demo.traffic import Traffic
from worker.events.alerts import Alert
from worker.events.feature_log import read_log
from worker.events.records import Message
from worker.files.as_events import as_events
from worker.registry.store import ModelStore
from worker.settings import EventSettings, KafkaSettings, RedisSettings, TopicSettings
from worker.stream.outbox import Outbox
from worker.stream.replay import send_all

_TOPICS = TopicSettings()
_SENDING_SECONDS = 10
_SLOWEST_RATE = 1000
_STEP_BYTES = 2**16
_STEPS_AHEAD = 32  # The embedded broker forgets all but a partition's last 5 MB.


@dataclass
class Outcome:
    """What a subscriber has read from the worker's topics."""

    alerts: list[Alert] = field(default_factory=list)
    scored_ids: list[bytes] = field(default_factory=list)
    dead_letters: int = 0
    events_per_second: float = 0
    exit_status: int | None = None

    @property
    def scored(self) -> int:
        return len(self.scored_ids)


@dataclass(frozen=True)
class Stage:
    kafka: KafkaSettings
    store: ModelStore
    worker: WorkerProcess


@contextmanager
def staged(device: str) -> Iterator[Stage]:
    """The servers, and a worker that gets ready while its model is being fitted."""
    with (
        embedded_kafka(*_TOPICS.names) as kafka,
        embedded_redis() as redis_url,
        worker_process(server_variables(kafka, redis_url) | {"CRAD_DEVICE": device}) as worker,
    ):
        yield Stage(kafka, ModelStore(RedisSettings(url=SecretStr(redis_url))), worker)


def stream(
    stage: Stage, traffic: Traffic, schema: Schema, settings: EventSettings, show: Callable[[Outcome], None]
) -> Outcome:
    broken = [Message(_TOPICS.input, None, value) for value in traffic.broken]
    messages = chain(broken, as_events(traffic.live, settings, _TOPICS.input, schema=schema))
    rate, worker = max(_SLOWEST_RATE, len(traffic.live) / _SENDING_SECONDS), stage.worker
    with (
        closing(_Subscriber(stage.kafka.bootstrap_servers, show)) as subscriber,
        closing(Outbox(stage.kafka)) as outbox,
    ):
        worker.wait_until(worker.ready)
        send_all(outbox, _held_back(messages, worker, subscriber), rate)
        worker.wait_until(lambda: subscriber.read() >= outbox.sent)
        alerts = worker.metrics()["crad_alerts_total"]
        subscriber.outcome.exit_status = worker.stop()
        subscriber.read_alerts(alerts)
    return subscriber.outcome


class _Subscriber:
    """Reads the worker's topics with another Kafka client than the worker's."""

    def __init__(self, servers: str, show: Callable[[Outcome], None]) -> None:
        self.outcome = Outcome()
        self._show = show
        self._started: float | None = None
        self._consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": servers, "group.id": "demo", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        )
        topics = self._consumer.list_topics(timeout=10).topics
        self._partitions = [
            confluent_kafka.TopicPartition(topic, partition, 0)
            for topic in (_TOPICS.alerts, _TOPICS.dead_letters, _TOPICS.scored)
            for partition in topics[topic].partitions
        ]
        self._consumer.assign(self._partitions)

    def read(self) -> int:
        """Takes in what has arrived. Says how many input records are accounted for."""
        outcome = self.outcome
        self._started = self._started or time.monotonic()
        for record in self._consumer.consume(10_000, timeout=0):
            if (value := record.value()) is None or record.error():
                continue
            if record.topic() == _TOPICS.alerts:
                outcome.alerts.append(msgspec.json.decode(value, type=Alert))
            elif record.topic() == _TOPICS.scored:
                outcome.scored_ids += read_log(value).events["event_id"].array().tolist()
                outcome.events_per_second = outcome.scored / max(time.monotonic() - self._started, 0.1)
            else:
                outcome.dead_letters += 1
        self._show(outcome)
        return outcome.scored + outcome.dead_letters

    def read_alerts(self, expected: float) -> None:
        """Gives the last alerts a moment to arrive. If they do not, the summary's checks say so."""
        deadline = time.monotonic() + 5
        self.read()
        while len(self.outcome.alerts) < expected and time.monotonic() < deadline:
            time.sleep(0.05)
            self.read()

    def close(self) -> None:
        self._consumer.close()


def _held_back(messages: Iterator[Message], worker: WorkerProcess, subscriber: _Subscriber) -> Iterator[Message]:
    """Never runs far ahead of what has come out, and keeps the display fresh on the way."""
    steps, size = [0] * _STEPS_AHEAD, 0
    for sent, message in enumerate(messages, start=1):
        yield message
        size += message.size
        if size >= _STEP_BYTES:
            worker.wait_until(lambda: subscriber.read() >= steps[-_STEPS_AHEAD])
            steps.append(sent)
            size = 0
