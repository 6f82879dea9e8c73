"""One partition's activity, and how far into the partition it reaches. No IO."""

import logging
import time

import msgspec
from msgspec.structs import replace

from crad_models.features import Doubles, Mask
from worker.behaviour.activity import Activity
from worker.behaviour.entity_events import EntityEvents
from worker.feature_log.records import Arrays
from worker.settings import BehaviourSettings

log = logging.getLogger(__name__)

_SLOTS = 3
_FEWEST_BETWEEN_SNAPSHOTS = 100_000
_KEPT_WHEN_FULL = 0.9


class StatePosition(msgspec.Struct, frozen=True):
    """A state holds all that is before `offset`, when the topic had `partitions` and `seed` was the latest seed.

    It overwrites the one that was in its `slot`. `seeded` says whether it rests on that seed.
    """

    partition: int
    offset: int = 0
    partitions: int = 0
    seed: str | None = None
    seeded: bool = False
    slot: int = 0


class PartitionState:
    """It has counted each event before `offset` once, and no other. `saved` is the place of its latest snapshot.

    `member` is the worker's place in the group when it last went on.
    """

    def __init__(self, activity: Activity, saved: StatePosition, settings: BehaviourSettings, stored: bool) -> None:
        self.activity, self.saved, self.offset = activity, saved, saved.offset
        self.member: object = None
        self._settings = settings
        self._most = max(1, settings.most_entities // saved.partitions)
        self._note_saved()
        self.stored = stored

    def update(self, seen: EntityEvents) -> tuple[Doubles, Mask]:
        found = self.activity.update(seen)
        if self.activity.size > self._most and (early := self.activity.forget(round(_KEPT_WHEN_FULL * self._most))):
            log.warning(
                "partition %d forgot %d entities before their time; raise behaviour.most_entities",
                *(self.saved.partition, early),
            )
        return found

    def snapshot_due(self, committed: int) -> bool:
        """The last one must be of use first: the next owner starts at the commit, and needs one from before it."""
        if not self.stored:
            return True
        unsaved = self.offset - self.saved.offset
        overdue = time.monotonic() - self._saved_at > 60 * self._settings.snapshot_minutes
        return committed >= self.saved.offset and unsaved >= (1 if overdue else self._worth_saving)

    def snapshot(self) -> tuple[StatePosition, float, Arrays]:
        """A copy. Once it is written, call `written`."""
        self.activity.forget(self._most)
        place = replace(self.saved, offset=self.offset, slot=(self.saved.slot + 1) % _SLOTS)
        return place, self.activity.since, {name: each.copy() for name, each in self.activity.arrays().items()}

    def written(self, place: StatePosition) -> None:
        self.saved, self.stored = place, True
        self._note_saved()

    def _note_saved(self) -> None:
        """A snapshot for as many events as there are entities keeps its cost per event the same at any size."""
        self._saved_at, self._worth_saving = time.monotonic(), max(_FEWEST_BETWEEN_SNAPSHOTS, self.activity.size)
