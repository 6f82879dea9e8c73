"""Finds out that no one partition sees all of an entity's events: by their keys, or by where producers put them."""

import numpy as np
from numpy.typing import NDArray

from worker.behaviour.keyed_hash import hash_spans, key_from
from worker.compiled import Hashes, Integers, compiled
from worker.events.records import KEY_SIZE, KEY_START, PARTITION, TIMESTAMP, Records

_SLOTS = 2**18
_FEWEST_STRAYS, _MOST_STRAY_SHARE = 10, 0.1  # Both must be reached, so that a few odd keys stop nothing.
_MEMORY = 10_000
_NO_KEY = key_from("")
_WATCHED, _FEWEST_SPLIT, _MOST_SPLIT_SHARE = 4096, 10, 0.01
_WHERE, _FIRST, _LAST = range(3)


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


class SplitCheck:
    """Producers with different partitioners send one key to two partitions.

    So does a topic that gained partitions, but there an entity's times in the one end before those in the other begin.
    """

    def __init__(self) -> None:
        self._entities = np.zeros(_WATCHED, np.uint64)
        self._stays = np.zeros((_WATCHED, 2, 3), np.int64)
        self._split = np.zeros(_WATCHED, np.bool_)

    def passes(self, records: Records, entities: Hashes) -> bool:
        partitions, times = (np.ascontiguousarray(records.table[:, each]) for each in (PARTITION, TIMESTAMP))
        _note_stays(self._entities, self._stays, self._split, entities, partitions, times)
        return bool(self._split.sum() < max(_FEWEST_SPLIT, _MOST_SPLIT_SHARE * np.count_nonzero(self._entities)))


def split_entities(topic: str, entity: str | None) -> str:
    return (
        f"{topic} has events of one `{entity}` in several partitions at once, so behaviour features see only a part "
        "of its history; give all producers one partitioner, such as murmur2"
    )


@compiled
def _note_stays(
    watched: Hashes, stays: Integers, split: NDArray[np.bool_], entities: Hashes, partitions: Integers, times: Integers
) -> None:
    """A slot keeps the entity with the highest hash, so that among millions the same few are watched for long."""
    for event in range(len(entities)):
        entity, partition, time = entities[event], partitions[event], times[event]
        slot = np.int64(entity % np.uint64(_WATCHED))
        if entity == 0 or entity < watched[slot] or time <= 0:
            continue
        if entity > watched[slot]:
            watched[slot], stays[slot], split[slot] = entity, 0, False
        home, away = stays[slot, 0], stays[slot, 1]
        stay = home if home[_LAST] == 0 or home[_WHERE] == partition else away
        if stay[_LAST] == 0:
            stay[_WHERE], stay[_FIRST] = partition, time
        if stay[_WHERE] == partition:
            stay[_FIRST], stay[_LAST] = min(stay[_FIRST], time), max(stay[_LAST], time)
            split[slot] = home[_FIRST] < away[_LAST] and away[_FIRST] < home[_LAST]
