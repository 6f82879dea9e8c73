"""Stores verdicts: first in the compacted labels topic, and from there in Redis.

Since Redis only ever learns from the topic, one path serves a new verdict, an old snapshot and a wiped Redis alike.
"""

from collections.abc import Mapping, Sequence

from worker.events.records import Message
from worker.feedback.store import LabelStore
from worker.feedback.verdict import Verdict, read_verdict, write_verdict
from worker.stream.producer import ReliableProducer
from worker.stream.reader import TopicReader, skip_damaged


class Ledger:
    def __init__(self, store: LabelStore, reader: TopicReader, producer: ReliableProducer, most_per_label: int) -> None:
        self.store = store
        self._reader = reader
        self._producer = producer
        self._most = most_per_label
        self._position = store.position()
        self._catch_up()

    def get(self, ids: Sequence[str]) -> dict[str, Verdict]:
        return self.store.get(ids, self._position) if ids else {}

    def check(self) -> None:
        """Raises if Redis has gone back."""
        self.store.get([""], self._position)

    def write(self, changes: Mapping[str, Verdict | None]) -> None:
        """Returns once both Kafka and Redis hold them. None removes a verdict."""
        if changes:
            topic = self._reader.topic
            self._producer.deliver(
                Message(topic, each.encode(), write_verdict(verdict) if verdict else None)
                for each, verdict in changes.items()
            )
            self._catch_up()

    def _catch_up(self) -> None:
        overtaken: dict[str, Verdict] = {}
        for records, after in self._reader.read(self._reader.since(self._position)):
            ids = [(record.key or b"").decode(errors="replace") for record in records]
            latest: dict[str, Verdict | None] = {**self.get(ids)}
            for each, record in zip(ids, records, strict=True):
                if record.value is None:
                    latest[each] = None
                    continue
                for verdict in skip_damaged([record], read_verdict):
                    if (known := latest.get(each)) and known.progress > verdict.progress:
                        overtaken[each] = known  # A trainer that stalled and lost its lease wrote this late.
                    else:
                        latest[each] = verdict
                        overtaken.pop(each, None)
            self.store.apply(latest, self._position, after)
            self._position = after
            self.store.trim(self._most)
        self.write(overtaken)  # Or compaction would keep only the late record.
