"""Sends payments with bad records among them, and verdicts on those already sent, at a steady pace."""

import json
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, Message, Producer

from worker.demo.cards import Cards
from worker.demo.simulator import simulate
from worker.demo.traffic import ALL_KINDS
from worker.settings import TopicSettings

BAD_KEY = b"bad"
LABEL_DELAY_SECONDS = 60

_BAD_VALUES = (b'{"amount":', b"\xff\xfe", b"[]", b"", b'{"event_id": "x", "amount": "twelve"}', None)
_BAD_SHARE = 0.002
_STEP = 500
_CHUNK = 50_000
_CORRECTED_SHARE = 0.1


@dataclass
class Sent:
    """`labels` has the last word on each event that got a verdict."""

    records: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    failures: list[KafkaError] = field(default_factory=list)


class Traffic:
    def __init__(
        self,
        servers: str,
        topics: TopicSettings,
        seed: int,
        codec: str = "lz4",
        cards: Cards | None = None,
        keyed: bool = True,
    ) -> None:
        self.sent = Sent()
        self._topics = topics
        self._cards, self._keyed = cards, keyed
        self._rng = np.random.default_rng(seed)
        options = {"enable.idempotence": True, "queue.buffering.max.messages": 0, "compression.type": codec}
        reports = {"on_delivery": self._failed, "delivery.report.only.error": True, "log_level": 2}
        self._producer = Producer({"bootstrap.servers": servers, "linger.ms": 50} | options | reports)

    def send(self, events: int, per_second: float, verdicts: bool = True) -> None:
        start, first = time.monotonic(), self.sent.records
        while (left := first + events - self.sent.records) > 0:
            payments = simulate(min(_CHUNK, left), self._rng, f"pay{self.sent.records}", ALL_KINDS)
            payments = self._cards.stamp(payments) if self._cards else payments
            for step in payments.iter_slices(_STEP):
                time.sleep(max(0, start + (self.sent.records - first) / per_second - time.monotonic()))
                lines = step.drop("truth", "kind").write_ndjson().encode().splitlines()
                for line, row in zip(lines, step.iter_rows(named=True), strict=True):
                    self._send_one(line, row, verdicts)
                self._producer.poll(0)
        if self._producer.flush(300):
            raise TimeoutError("the brokers did not take all the traffic")

    def _send_one(self, line: bytes, row: dict[str, Any], verdicts: bool) -> None:
        event_id, truth, at = row["event_id"], row["truth"], row.get("time")
        self.sent.records += 1
        chance = self._rng.random()
        if chance < _BAD_SHARE:
            self._producer.produce(self._topics.input, _BAD_VALUES[self.sent.records % len(_BAD_VALUES)], BAD_KEY)
            return
        self._producer.produce(self._topics.input, line, row.get("card_id", event_id) if self._keyed else None)
        if verdicts and chance > {"fraud": 0.4, "low_risk": 0.9, "legit": 0.999}[truth]:
            if self._rng.random() < _CORRECTED_SHARE:
                self._tell(event_id, "legit" if truth == "fraud" else "fraud", at)
            self._tell(event_id, truth, at and at + LABEL_DELAY_SECONDS)

    def _tell(self, event_id: str, label: str, at: int | None) -> None:
        verdict = {"event_id": event_id, "label": label, "labelled_at": at}
        self._producer.produce(self._topics.feedback, json.dumps(verdict), event_id)
        self.sent.labels[event_id] = label

    def _failed(self, error: KafkaError, _: Message) -> None:
        self.sent.failures.append(error)
