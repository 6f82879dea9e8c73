"""Finds out that a topic is not keyed by the entity, so that no one partition sees all of an entity's events."""

import numpy as np

from worker.behaviour.keyed_hash import Hashes, hash_spans, key_from
from worker.events.records import KEY_SIZE, KEY_START, Records

_SLOTS = 2**18
_FEWEST_STRAYS, _MOST_STRAY_SHARE = 10, 0.1
_MEMORY = 10_000
_NO_KEY = key_from("")


class KeyCheck:
    """A key may spell the entity in any way, or name its owner. What matters is that an entity always has the same."""

    def __init__(self) -> None:
        self._entities, self._keys = np.zeros((2, _SLOTS), np.uint64)
        self._returns = self._strays = self._events = self._keyless = 0.0

    def passes(self, records: Records, entities: Hashes) -> bool:
        starts, sizes = np.ascontiguousarray(records.table[entities != 0, KEY_START : KEY_SIZE + 1].T)
        keys = hash_spans(records.data, starts, sizes, _NO_KEY)
        entities, keys, keyless = entities[entities != 0][keys != 0], keys[keys != 0], np.count_nonzero(keys == 0)
        slots = (entities % _SLOTS).view(np.int64)
        returns = self._entities[slots] == entities
        strays = returns & (self._keys[slots] != keys)
        self._entities[slots], self._keys[slots] = entities, keys
        strays |= (self._entities[slots] == entities) & (self._keys[slots] != keys)  # Within this micro-batch.
        newcomers = np.sort(entities[~returns])

        kept = min(1, _MEMORY / max(1, self._returns))
        self._returns = kept * self._returns + returns.sum() + (newcomers[1:] == newcomers[:-1]).sum()
        self._strays = kept * self._strays + strays.sum()
        kept = min(1, _MEMORY / max(1, self._events))
        self._events, self._keyless = kept * self._events + keyless + len(keys), kept * self._keyless + keyless
        tallies = (self._strays, self._returns), (self._keyless, self._events)
        return all(odd < max(_FEWEST_STRAYS, _MOST_STRAY_SHARE * among) for odd, among in tallies)
