"""Stores verdicts: first in the compacted labels topic, and from there in Redis.

Since Redis only ever learns from the topic, one path serves a new verdict, an old snapshot and a wiped Redis alike.
"""

from collections.abc import Mapping, Sequence

from worker.events.records import Message
from worker.feedback.store import LabelStore
from worker.feedback.verdict import Verdict, read_verdict, write_verdict
from worker.history.log import sound
from worker.stream.outbox import Outbox
from worker.stream.reader import Reader


class Ledger:
    def __init__(self, store: LabelStore, reader: Reader, outbox: Outbox, most_per_label: int) -> None:
        self.store = store
        self._reader = reader
        self._outbox = outbox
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
            self._outbox.deliver(
                Message(topic, each.encode(), write_verdict(verdict) if verdict else None)
                for each, verdict in changes.items()
            )
            self._catch_up()

    def _catch_up(self) -> None:
        for records, after in self._reader.read(self._reader.since(self._position)):
            latest = {record.key: record for record in records if record.key}
            gone = [key.decode(errors="replace") for key, record in latest.items() if record.value is None]
            verdicts = sound((record for record in latest.values() if record.value is not None), read_verdict)
            changes = dict.fromkeys(gone) | {verdict.event_id: verdict for _, verdict in verdicts}
            self.store.apply(changes, self._position, after)
            self._position = after
            self.store.trim(self._most)
