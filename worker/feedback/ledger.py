"""Stores verdicts: first in the compacted labels topic, and from there in Redis.

Since Redis only ever learns from the topic, one path serves a new verdict, an old snapshot and a wiped Redis alike.
If it is the topic that has been lost, what Redis holds is written to the new one.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from itertools import batched

from worker.errors import UnavailableError
from worker.events.records import Message
from worker.feedback.store import LABELS, LOST, LabelStore
from worker.feedback.verdict import Verdict, read_verdict, write_verdict
from worker.ownership import OWNER_KEY
from worker.stream.producer import ReliableProducer
from worker.stream.reader import TopicReader, skip_damaged

log = logging.getLogger(__name__)

_BATCH = 2000


class Ledger:
    """After any error, make a new one."""

    def __init__(self, store: LabelStore, reader: TopicReader, producer: ReliableProducer, most_per_label: int) -> None:
        self.store = store
        self._reader = reader
        self._producer = producer
        self._most = most_per_label
        self._position = store.position()
        if store.mirrors(reader.topic_id()) and self._fits(reader.extent()):
            self._catch_up({})
        else:
            self._refill()

    def get(self, ids: Sequence[str]) -> dict[str, Verdict]:
        return self.store.get(ids, self._position) if ids else {}

    def is_full(self) -> bool:
        """Whether the topic may hold older labels than Redis does."""
        counts = self.store.counts()
        return any(counts[label] >= self._most for label in LABELS)

    def search(self, ids: Collection[str]) -> dict[str, Verdict]:
        """It reads the whole topic."""
        keys = {each.encode() for each in ids}
        latest = {record.key: record for record in self._reader.everything() if record.key in keys}
        found = skip_damaged((each for each in latest.values() if each.value), read_verdict)
        return {each.event_id: each for each in found}

    def reload(self) -> None:
        """Takes back into Redis the older labels that there is room for again."""
        with self.store.refilling(self._reader.topic_id()):
            self._position = {}
            self._catch_up({})

    def check(self) -> None:
        """Raises if Redis has gone back or lost a key, or if the topic has been replaced."""
        self.store.get([""], self._position)
        if not self.store.mirrors(self._reader.topic_id()):
            raise UnavailableError(LOST)

    def write(self, changes: Mapping[str, Verdict | None]) -> None:
        """Returns once both Kafka and Redis hold them. None removes a verdict."""
        if changes:
            self._send(changes)
            self._catch_up({})

    def _send(self, changes: Mapping[str, Verdict | None]) -> None:
        for some in batched(changes.items(), _BATCH, strict=False):
            self._producer.deliver(
                Message(self._reader.topic, each.encode(), write_verdict(verdict) if verdict else None)
                for each, verdict in some
            )

    def _fits(self, extent: Mapping[int, range]) -> bool:
        """Offsets past the end give a new topic away even where its id does not."""
        return all(each in extent and offset <= extent[each].stop for each, offset in self._position.items())

    def _refill(self) -> None:
        """Gives Redis and the topic each what only the other holds."""
        only_in_redis = {each.event_id: each for each in self.store.everything()}
        with self.store.refilling(self._reader.topic_id()):
            self._position = {}
            read = self._catch_up(only_in_redis)
            self.write(only_in_redis)
        if read:
            log.warning("the labels in Redis were lost or unchecked; they are restored from %s", self._reader.topic)
        if only_in_redis:
            log.warning("%s lacked %d labels; they are restored from Redis", self._reader.topic, len(only_in_redis))

    def _catch_up(self, unseen: dict[str, Verdict]) -> int:
        """Says how many records it read, and takes their events out of `unseen`."""
        overtaken: dict[str, Verdict] = {}
        extent, read = self._reader.extent(), 0
        if not self._fits(extent):
            raise UnavailableError(f"the topic {self._reader.topic} has lost records")
        spans = {each: range(max(span.start, self._position.get(each, 0)), span.stop) for each, span in extent.items()}
        for chunk, after in self._reader.read(spans):
            records = [record for record in chunk if record.key != OWNER_KEY]
            ids = [(record.key or b"").decode(errors="replace") for record in records]
            latest: dict[str, Verdict | None] = {**self.get(ids)}
            for each, record in zip(ids, records, strict=True):
                for verdict in [None] if record.value is None else skip_damaged([record], read_verdict):
                    unseen.pop(each, None)
                    if verdict and (known := latest.get(each)) and known.progress > verdict.progress:
                        overtaken[each] = known  # A trainer that stalled and lost its lease wrote this late.
                    else:
                        latest[each] = verdict
                        overtaken.pop(each, None)
            self.store.apply(latest, self._position, after)
            self._position, read = after, read + len(records)
            self.store.trim(self._most)
        self.write(overtaken)  # Or compaction would keep only the late record.
        return read
