"""All the IO that behaviour features need. One thread calls it, and that is not the scoring loop's."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from crad_models import Schema
from worker.behaviour.activity import Activity
from worker.behaviour.entity_events import EntityEvents
from worker.behaviour.frauds import FraudHistory
from worker.behaviour.keyed_hash import hash_key, hash_values
from worker.behaviour.state.fraud_follower import FraudFollower
from worker.behaviour.state.partition import PartitionState, StatePosition
from worker.behaviour.state.seed import Seed
from worker.behaviour.state.snapshots import SEED, SnapshotStore, state_kind
from worker.decoding.transcoder import Transcoder
from worker.decoding.wire import any_decoder
from worker.settings import Settings
from worker.stream.client_group import ClientGroup

log = logging.getLogger(__name__)

_MOST_REPLAYED = 1_000_000  # With no snapshot. Scoring waits for it, and the topic may hold billions.


class SharedState(NamedTuple):
    seed: str | None
    seeded: Activity | None
    frauds: FraudHistory


class StateStore:
    """After any error, make a new one."""

    def __init__(self, settings: Settings, schema: Schema, clients: ClientGroup) -> None:
        assert schema.behaviour
        self._settings, self._behaviour, self._key = settings, schema.behaviour, hash_key(settings)
        self.snapshots = SnapshotStore(settings, state_kind(settings, schema), clients)
        self._input = clients.reader(settings.topics.input)
        self._labels = clients.reader(settings.topics.labels) if schema.behaviour.frauds_of else None
        self._transcoder = Transcoder(settings.schema_registry)
        self._seed: Seed | None = None
        self._verdicts: FraudFollower | None = None
        self._shared: SharedState | None = None
        self._warm_up()

    def shared_state(self) -> SharedState:
        """The latest seed's id and entities, and all confirmed frauds."""
        self.snapshots.refresh()
        entry = next(iter(self.snapshots.entries(SEED)), None)
        seed_id = entry.id if entry else None
        frauds = self._shared.frauds if self._shared and self._shared.seed == seed_id else None
        if frauds is None:
            arrays = self.snapshots.read(entry) if entry else None
            self._seed = Seed.of(self._behaviour, entry.since, arrays) if entry and arrays else None
            self._verdicts = FraudFollower(self._behaviour, self._labels) if self._labels else None
            if self._seed:
                log.info("behaviour features rest on a seed of %d entities", self._seed.activity.size)
        if self._verdicts and (self._verdicts.refresh(self._seed) or frauds is None):
            frauds = self._verdicts.frauds(self._seed)
        self._shared = SharedState(
            seed_id, self._seed.activity if self._seed else None, frauds or FraudHistory(self._behaviour, [])
        )
        return self._shared

    def restore(self, schema: Schema, offsets: Mapping[int, int], partitions: int) -> dict[int, PartitionState]:
        """Each partition as it was just before the offset: a snapshot from earlier, and the events since."""
        seed, extent, decoder = self.shared_state().seed, self._input.extent(), any_decoder(schema, self._transcoder)
        restored = {each: self._start(each, offset, partitions, seed) for each, offset in offsets.items()}
        for each, partition in restored.items():
            first = min(max(partition.offset, extent.get(each, range(0)).start), offsets[each])
            if not partition.stored and offsets[each] - first > _MOST_REPLAYED:
                first = offsets[each] - _MOST_REPLAYED
                log.warning("partition %d has no snapshot, and its history is read from offset %d only", each, first)
            elif partition.stored and first > partition.offset:
                log.error(
                    "partition %d: retention removed %d offsets before a snapshot held them, so behaviour features "
                    "leave them out; lower behaviour.snapshot_minutes",
                    *(each, first - partition.offset),
                )
            for records, _ in self._input.read({each: range(first, offsets[each])}):
                events = decoder.decode(self._input.in_bulk(records)).events
                partition.update(EntityEvents.of_events(schema, events, self._key))
            partition.offset = offsets[each]
            log.info(
                "partition %d: behaviour of %d entities, from %s and %d offsets read again",
                *(each, partition.activity.size, "a snapshot" if partition.stored else "no snapshot"),
                offsets[each] - first,
            )
        return restored

    def _start(self, number: int, offset: int, partitions: int, seed_id: str | None) -> PartitionState:
        settings, seed = self._settings.behaviour, self._seed.activity if self._seed else None
        for entry in self.snapshots.entries(number):
            place = entry.place
            fits = (place.seed, place.partitions) == (seed_id, partitions) and place.offset <= offset
            if fits and (arrays := self.snapshots.read(entry)):
                activity = Activity.of(self._behaviour, entry.since, arrays, seed if place.seeded else None)
                return PartitionState(activity, place, settings, stored=True)
        others = (each for each in self.snapshots.places() if each.partition != SEED and each.seed == seed_id)
        if any(each.partitions != partitions for each in others):
            log.warning(
                "%s now has %d partitions, so entities have moved, and partition %d starts with no history; "
                "run `crad seed FILE` with recent events",
                *(self._input.topic, partitions, number),
            )
            return PartitionState(
                Activity(self._behaviour), StatePosition(number, offset, partitions, seed_id), settings, False
            )
        return PartitionState(
            Activity(self._behaviour, seed), StatePosition(number, 0, partitions, seed_id, True), settings, False
        )

    def _warm_up(self) -> None:
        """Compiles the loops here, so that the first events do not hold up polling."""
        hashes = dict.fromkeys(self._behaviour.texts, hash_values(np.array([b"a"]), self._key))
        seen = EntityEvents(np.zeros(1), np.zeros(1), hashes)
        FraudHistory(self._behaviour, []).values(seen)
        if self._behaviour.entity:
            Activity(self._behaviour).update(seen)
