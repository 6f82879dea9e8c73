"""The verdicts in Redis: the fraud, legit and low-risk sets, and those that have no event yet.

It is a view of the labels topic, and records how much of that topic it shows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, get_args

import msgspec

from worker.errors import UnavailableError
from worker.events.records import Offsets
from worker.feedback.message import LabelName
from worker.feedback.verdict import JoinStage, Verdict, read_verdict, write_verdict
from worker.storage.connection import Storage

LABELS: tuple[LabelName, ...] = get_args(LabelName)
SETS = (*LABELS, "new", "unmatched")

_PAGE = 2000


class LabelStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._verdicts, self._position = storage.key("labels:verdicts"), storage.key("labels:position")
        self._sets = {name: storage.key(f"labels:{name}") for name in (*SETS, "enclosed", "changed")}

    def position(self) -> Offsets:
        with self._storage.client() as client:
            return _offsets(client.get(self._position))

    def get(self, ids: Sequence[str], position: Offsets) -> dict[str, Verdict]:
        """Those that are known. Raises unless Redis still shows the topic up to `position`."""
        with self._storage.client() as client:
            shown, found = client.pipeline().get(self._position).hmget(self._verdicts, ids).execute()
        _expect(shown, position)
        return {each: read_verdict(data) for each, data in zip(ids, found, strict=True) if data}

    def apply(self, changes: Mapping[str, Verdict | None], before: Offsets, after: Offsets) -> None:
        """None removes a verdict."""
        ranks: defaultdict[str, dict[str, float]] = defaultdict(dict)
        kept = {each: verdict for each, verdict in changes.items() if verdict}
        for each, verdict in kept.items():
            if verdict.usable:
                ranks[verdict.label][each] = min(verdict.labelled_at, verdict.changed_at).timestamp()
                ranks["changed"][each] = verdict.changed_at.timestamp()
            if verdict.stage != "joined":
                ranks[verdict.stage][each] = verdict.changed_at.timestamp()

        def attempt(transaction: Any) -> None:
            _expect(transaction.get(self._position), before)
            transaction.multi()
            self._remove(transaction, list(changes))
            if kept:
                transaction.hset(self._verdicts, mapping={each: write_verdict(kept[each]) for each in kept})
            for name, members in ranks.items():
                transaction.zadd(self._sets[name], members)
            transaction.set(self._position, msgspec.json.encode(after))

        with self._storage.client() as client:
            client.transaction(attempt, self._position)

    def trim(self, most: int) -> None:
        """Drops all but the freshest of each label."""
        for label in LABELS:
            if stale := self.ids(label, but_newest=most):
                with self._storage.client() as client, client.pipeline() as transaction:
                    self._remove(transaction, stale)
                    transaction.execute()

    def ids(self, name: str, but_newest: int = 0) -> list[str]:
        """Of a label, or of a stage before `joined`, oldest first."""
        with self._storage.client() as client:
            return [each.decode() for each in client.zrange(self._sets[name], 0, -1 - but_newest)]

    def waiting_since(self, stage: JoinStage, time: datetime) -> list[str]:
        with self._storage.client() as client:
            return [each.decode() for each in client.zrangebyscore(self._sets[stage], "-inf", time.timestamp())]

    def verdicts(self, name: str) -> Iterator[Verdict]:
        ids = self.ids(name)
        for start in range(0, len(ids), _PAGE):
            with self._storage.client() as client:
                found = client.hmget(self._verdicts, ids[start : start + _PAGE])
            yield from map(read_verdict, filter(None, found))

    def counts(self) -> dict[str, int]:
        with self._storage.client() as client, client.pipeline() as transaction:
            for name in SETS:
                transaction.zcard(self._sets[name])
            return dict(zip(SETS, transaction.execute(), strict=True))

    def changed_since(self, time: datetime) -> int:
        """How many labels were joined or corrected."""
        with self._storage.client() as client:
            return int(client.zcount(self._sets["changed"], time.timestamp(), "+inf"))

    def _remove(self, transaction: Any, ids: Sequence[str]) -> None:
        if ids:
            transaction.hdel(self._verdicts, *ids)
            for key in self._sets.values():
                transaction.zrem(key, *ids)


def _offsets(stored: bytes | None) -> Offsets:
    return msgspec.json.decode(stored or b"{}", type=Offsets)


def _expect(stored: bytes | None, position: Offsets) -> None:
    if _offsets(stored) != position:
        raise UnavailableError("Redis has lost labels; they will be restored from Kafka")
