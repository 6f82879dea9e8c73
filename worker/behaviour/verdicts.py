"""Follows the labels topic for confirmed frauds. It holds one verdict an event, so nothing can count twice."""

import numpy as np

from crad_models.behaviour import Behaviour
from worker.behaviour.frauds import RUN_GAP_MS, Confirmed, Frauds
from worker.behaviour.seed import Seed
from worker.feedback.verdict import read_verdict
from worker.history.hashing import hash_texts
from worker.history.log import sound
from worker.stream.reader import Offsets, Reader

_FADED_HORIZONS = 12  # After which even a hundred frauds round to none.


class Verdicts:
    def __init__(self, behaviour: Behaviour, reader: Reader) -> None:
        self._behaviour = behaviour
        self._reader = reader
        self._after: Offsets = {}
        self._frauds: dict[str, tuple[float, dict[str, int]]] = {}
        self._cleared: set[str] = set()

    def refresh(self, seed: Seed | None) -> bool:
        """Says whether the frauds changed. After a change of seed, start with a new instance."""
        changed = False
        for records, after in self._reader.read(self._reader.since(self._after)):
            verdicts = [each for _, each in sound((each for each in records if each.value), read_verdict)]
            in_seed = np.isin(hash_texts(each.event_id for each in verdicts), seed.fraud_ids if seed else [])
            for verdict, seeded in zip(verdicts, in_seed.tolist(), strict=True):
                name = verdict.event_id
                before = self._frauds.pop(name, None), name in self._cleared
                self._cleared.discard(name)
                if seeded and verdict.label != "fraud":
                    self._cleared.add(name)
                elif not seeded and verdict.label == "fraud" and verdict.entities:
                    self._frauds[name] = 1000 * verdict.known_since.timestamp(), verdict.entities
                changed |= before != (self._frauds.get(name), name in self._cleared)
            self._after = after
        return changed

    def frauds(self, seed: Seed | None) -> Frauds:
        newest = max((known for known, _ in self._frauds.values()), default=0)
        earliest = newest - _FADED_HORIZONS * self._behaviour.spans[-1] - RUN_GAP_MS
        self._frauds = {name: each for name, each in self._frauds.items() if each[0] >= earliest}
        known = np.array([known for known, _ in self._frauds.values()])
        heard = {
            field: Confirmed(np.array([keys.get(field, 0) for _, keys in self._frauds.values()], np.uint64), known)
            for field in self._behaviour.frauds_of
        }
        if not seed:
            return Frauds(self._behaviour, [heard])
        stand = ~np.isin(seed.fraud_ids, hash_texts(self._cleared))
        seeded = {field: Confirmed(keys[stand], times[stand]) for field, (keys, times) in seed.frauds.items()}
        return Frauds(self._behaviour, [heard, seeded])
