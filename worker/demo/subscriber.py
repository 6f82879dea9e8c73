"""Reads the worker's topics with another Kafka client than the worker's."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import confluent_kafka
import msgspec

from worker.feature_log.records import read_log
from worker.outputs.alerts import Alert
from worker.settings import TopicSettings


@dataclass
class Received:
    """What came out for one stretch of traffic."""

    alerts: list[Alert] = field(default_factory=list)
    scored_ids: list[bytes] = field(default_factory=list)
    flagged: int = 0
    dead_letters: int = 0
    events_per_second: float = 0

    @property
    def scored(self) -> int:
        return len(self.scored_ids)

    @property
    def alerted(self) -> set[str]:
        return {alert.event_id for alert in self.alerts}


class Subscriber:
    def __init__(self, servers: str, topics: TopicSettings) -> None:
        self._topics = topics
        self._consumer = confluent_kafka.Consumer(
            {"bootstrap.servers": servers, "group.id": "demo", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        )
        found = self._consumer.list_topics(timeout=10).topics
        names = topics.alerts, topics.dead_letters, topics.scored
        self._consumer.assign(
            [confluent_kafka.TopicPartition(name, each, 0) for name in names for each in found[name].partitions]
        )

    def begin(self, show: Callable[[Received], None]) -> Received:
        """What is read from now on goes into a new outcome."""
        self._outcome, self._show, self._started = Received(), show, time.monotonic()
        return self._outcome

    def read(self) -> int:
        """Takes in what has arrived. Says how many input records are accounted for."""
        outcome = self._outcome
        for record in self._consumer.consume(10_000, timeout=0):
            if (value := record.value()) is None or record.error():
                continue
            if record.topic() == self._topics.alerts:
                outcome.alerts.append(msgspec.json.decode(value, type=Alert))
            elif record.topic() == self._topics.scored:
                rows = read_log(value).rows()
                outcome.scored_ids += rows.ids.tolist()
                outcome.flagged += int((rows.facts["kind"] > 0).sum())
                outcome.events_per_second = outcome.scored / max(time.monotonic() - self._started, 0.1)
            else:
                outcome.dead_letters += 1
        self._show(outcome)
        return outcome.scored + outcome.dead_letters

    def read_last_alerts(self) -> None:
        """Gives them a moment to arrive. If they do not, the summary's checks say so."""
        deadline = time.monotonic() + 5
        while len(self._outcome.alerts) < self._outcome.flagged and time.monotonic() < deadline:
            time.sleep(0.05)
            self.read()

    def close(self) -> None:
        self._consumer.close()
