"""Gives the stream's events their behaviour features.

A partition's state depends only on the events before an offset. So whenever reading does not go on where the state
ends, as after a rebalance or an aborted transaction, the state is restored to where it does. Nothing counts twice.
"""

import logging
from dataclasses import replace
from functools import partial

import numpy as np
from kafka import TopicPartition

from crad_models import Schema
from worker.behaviour.activity import Activity
from worker.behaviour.entity_events import EntityEvents
from worker.behaviour.key_checks import KeyCheck, SplitCheck, split_entities
from worker.behaviour.keyed_hash import hash_key
from worker.behaviour.state.background import BackgroundTasks
from worker.behaviour.state.partition import PartitionState
from worker.behaviour.state.snapshots import state_kind
from worker.behaviour.state.store import SharedState, StateStore
from worker.compiled import Hashes
from worker.events.batch import Decoded
from worker.events.records import OFFSET, PARTITION, Records
from worker.settings import Settings
from worker.stream.consumer import InputConsumer
from worker.stream.internals import Positions
from worker.telemetry.metrics import ScorerMetrics

log = logging.getLogger(__name__)

_FOLLOW, _RESTORE, _SAVE = "follow labels and seeds", "restore their state", "save their state"
_FOLLOW_SECONDS = 1


class BehaviourTracker:
    """Raises CradError if the settings have no hash key."""

    def __init__(self, settings: Settings, schema: Schema, consumer: InputConsumer, metrics: ScorerMetrics) -> None:
        assert schema.behaviour
        self._settings, self._consumer, self._metrics = settings, consumer, metrics
        self._topic, self._key = settings.topics.input, hash_key(settings)
        self._schema, self._behaviour = schema, schema.behaviour
        self._tasks = BackgroundTasks(settings, schema)
        self._keys, self._miskeyed = KeyCheck(), False
        self._splits: SplitCheck | None = None
        self._shared: SharedState | None = None
        self._partitions: dict[int, PartitionState] = {}
        self._wanted: dict[int, int] = {}
        self._partition_count = 0

    def adopt(self, schema: Schema) -> bool:
        """Says whether the state serves this schema too."""
        kinds = {state_kind(self._settings, each) for each in (schema, self._schema) if each.behaviour}
        if not schema.behaviour or len(kinds) > 1 or schema.behaviour.frauds_of != self._behaviour.frauds_of:
            return False
        self._schema, self._behaviour = schema, schema.behaviour
        return not self._miskeyed

    def poll(self, committed: Positions) -> str | None:
        """Call it at each turn. Says why scoring must wait, if it must."""
        tasks = self._tasks
        tasks.collect()
        if tasks.free(_FOLLOW):
            tasks.start(_FOLLOW, StateStore.shared_state, self._use_shared)
        if self._consumer.member():
            owned, count = self._consumer.input_partitions()
            if count and count != self._partition_count:
                self._partitions, self._partition_count, self._splits = {}, count, SplitCheck()
            self._partitions = {each: it for each, it in self._partitions.items() if each in owned}
        if self._wanted and tasks.free(_RESTORE):
            work = partial(
                StateStore.restore, schema=self._schema, offsets=self._wanted, partitions=self._partition_count
            )
            tasks.start(_RESTORE, work, self._restored)
        if tasks.free(_SAVE):
            self._save_one(committed)
        self._metrics.entities.set(sum(each.activity.size for each in self._partitions.values()))

        if self._miskeyed:
            return (
                f"the topic {self._topic} is not keyed by `{self._behaviour.entity}`, so behaviour features would be "
                "wrong; read a topic that is, or publish a model whose behaviour.entity is this topic's key"
            )
        if self._wanted or not self._shared:
            return tasks.problem(_RESTORE if self._wanted else _FOLLOW) or "restoring the state of behaviour features"
        return None

    def complete(self, records: Records, parts: list[Decoded]) -> list[Decoded] | None:
        """`parts` are what `records` gave. None if they must be fetched again later; then none has been counted."""
        if self._miskeyed or self._wanted or not self._shared:
            return None
        # A resent event is with whichever worker reads that topic, which may not be its entity's.
        counts = bool(self._behaviour.entity) and records.topic == self._topic
        ends = self._ends(records) if counts else {}
        if ends is None:
            return None
        completed = []
        for decoded in parts:
            events, seen = decoded.events, EntityEvents.of_events(self._schema, decoded.events, self._key)
            if counts and self._partition_count > 1:
                self._check_keys(events.records, seen.hashes[self._behaviour.entity or ""])
                if self._miskeyed:
                    return None
            values = np.hstack([self._activity(events.records, seen, ends), self._shared.frauds.values(seen)])
            events.features.numbers[:, -values.shape[1] :] = values
            entities = {field: seen.hashes[field] for field in self._behaviour.frauds_of}
            completed.append(replace(decoded, events=replace(events, entities=entities)))
        for number, end in ends.items():
            self._partitions[number].offset = end
        return completed

    def close(self) -> None:
        self._metrics.entities.set(0)
        self._tasks.close()

    def _check_keys(self, records: Records, entities: Hashes) -> None:
        """Split entities stop nothing: producers also disagree for some minutes after partitions are added."""
        self._miskeyed = not self._keys.passes(records, entities)
        if self._splits and not self._miskeyed and not self._splits.passes(records, entities):
            log.warning("%s", split_entities(self._topic, self._behaviour.entity))
            self._splits = None

    def _ends(self, records: Records) -> dict[int, int] | None:
        """For each partition the offset after these records, if they all go on where its state ends.

        Offsets have gaps. Only after a change in the group can a gap hold events, which another worker scored.
        """
        member, ends, wanted = self._consumer.member(), {}, {}
        for number in np.unique(records.table[:, PARTITION]).tolist():
            offsets = records.table[records.table[:, PARTITION] == number, OFFSET]
            if not self._partition_count or (np.diff(offsets) <= 0).any():
                return None
            state, first, ends[number] = self._partitions.get(number), int(offsets[0]), int(offsets[-1]) + 1
            if state and (first == state.offset or (first > state.offset and member and member == state.member)):
                state.member = member
            else:
                self._partitions.pop(number, None)
                wanted[number] = first
        self._wanted = wanted
        return None if wanted else ends

    def _activity(self, records: Records, seen: EntityEvents, partitions: dict[int, int]) -> np.ndarray:
        if not self._behaviour.entity:
            return np.empty((len(seen), 0))
        if not partitions:
            self._metrics.uncounted.inc(len(seen))
            return Activity(self._behaviour).update(replace(seen, times=np.full(len(seen), np.nan)))[0]
        values = np.empty((len(seen), len(self._behaviour.activity_columns)))
        for number in partitions:
            rows, state = np.flatnonzero(records.table[:, PARTITION] == number), self._partitions[number]
            state.activity.behaviour = self._behaviour
            values[rows], counted = state.update(seen[rows])
            self._metrics.uncounted.inc(len(rows) - int(np.count_nonzero(counted)))
        return values

    def _use_shared(self, shared_state: SharedState) -> None:
        self._shared = shared_state
        self._partitions = {each: it for each, it in self._partitions.items() if it.saved.seed == shared_state.seed}
        for activity in (each.activity for each in self._partitions.values()):
            activity.seed = activity.seed and (
                shared_state.seeded or activity.seed
            )  # One copy, if it was loaded again.
        self._tasks.rest(_FOLLOW, _FOLLOW_SECONDS)

    def _restored(self, partitions: dict[int, PartitionState]) -> None:
        self._partitions |= {
            each: it for each, it in partitions.items() if it.saved.partitions == self._partition_count
        }
        self._wanted = {}

    def _save_one(self, committed: Positions) -> None:
        """One at a time, as each is a copy. The one that has most to lose goes first."""

        def is_due(state: PartitionState) -> bool:
            position = committed.get(TopicPartition(self._topic, state.saved.partition))
            return state.snapshot_due(position.offset if position else -1)

        if due := list(filter(is_due, self._partitions.values())):
            state = max(due, key=lambda each: (not each.stored, each.offset - each.saved.offset))
            snapshot = state.snapshot()
            self._tasks.start(
                _SAVE, lambda store: store.snapshots.write(*snapshot), lambda _: state.written(snapshot[0])
            )
