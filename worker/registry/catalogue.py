"""Which models exist, which one serves, and what each refit came to. No IO."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

from worker.errors import CradError
from worker.versioning import Versioned

_MOST_REFITS = 100

Origin = Literal["file", "refit", "cold start"]
RefitOutcome = Literal["promoted", "awaiting approval", "kept", "refused", "failed"]


class ModelEntry(msgspec.Struct):
    version: str
    origin: Origin
    stored_at: datetime
    rolled_back: bool = False


class Figure(msgspec.Struct, array_like=True):
    """A share of `of` events, for each model."""

    name: str
    of: int
    champion: float
    challenger: float


class RefitRecord(msgspec.Struct):
    started_at: datetime
    trigger: str
    outcome: RefitOutcome
    reason: str
    champion: str
    challenger: str | None = None
    figures: list[Figure] = []


class Catalogue(Versioned):
    """Lists run from old to new. The last of `served` is serving, and a rollback goes to the one before it.

    `revision` is the time of the last change in microseconds, so that it rises even after Redis was wiped.
    `held` says that a person rolled back, and has not published since.
    """

    revision: int = 0
    models: list[ModelEntry] = msgspec.field(default_factory=list)
    served: list[str] = msgspec.field(default_factory=list)
    held: bool = False
    refits: list[RefitRecord] = msgspec.field(default_factory=list)

    @property
    def serving(self) -> str | None:
        return self.served[-1] if self.served else None

    @property
    def awaiting(self) -> str | None:
        """The newest model, if it passed the gate against the serving one and waits for a person."""
        passed = (each for each in self.refits if each.outcome == "awaiting approval" and each.champion == self.serving)
        newest = self.models[-1] if self.models else None
        waits = newest and not newest.rolled_back and newest.version in {each.challenger for each in passed}
        return newest.version if newest and waits else None

    def entry(self, version: str) -> ModelEntry:
        for entry in self.models:
            if entry.version == version:
                return entry
        raise CradError(f"there is no model {version}; `crad models list` shows those that are stored")

    def add(self, version: str, origin: Origin) -> None:
        if all(entry.version != version for entry in self.models):
            self.models.append(ModelEntry(version, origin, datetime.now(UTC)))

    def serve(self, version: str) -> None:
        self.entry(version).rolled_back = self.held = False
        self.served = [each for each in self.served if each != version] + [version]

    def roll_back(self) -> None:
        if len(self.served) < 2:
            raise CradError("no model served before this one, so there is nothing to go back to")
        self.entry(self.served.pop()).rolled_back = self.held = True

    def absorb(self, older: Catalogue) -> None:
        """Takes in what only the older one has, as it does if Redis lost data and someone then published."""
        lost = [entry for entry in older.models if entry.version not in {each.version for each in self.models}]
        self.served = [entry for entry in older.served if entry in {each.version for each in lost}] + self.served
        self.models = sorted(lost + self.models, key=lambda entry: entry.stored_at)
        refits = {each.started_at: each for each in older.refits + self.refits}
        self.refits = [refits[started] for started in sorted(refits)]

    def prune(self, keep: int | None) -> None:
        """Models that served are kept before those that only waited, since a rollback needs them. None keeps all."""
        del self.refits[:-_MOST_REFITS]
        if keep is None:
            return
        newest_first = [*self.served[-2:], *(entry.version for entry in self.models[::-1][:1]), *self.served[::-1]]
        newest_first += [entry.version for entry in reversed(self.models)]
        kept = list(dict.fromkeys(newest_first))[: max(keep, len(set(newest_first[:3])))]
        self.models = [entry for entry in self.models if entry.version in kept]
        self.served = [version for version in self.served if version in kept]
