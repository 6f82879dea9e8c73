"""What is known about one event's label, and how a new word on it is weighed. No IO."""

from datetime import datetime
from typing import Literal

import msgspec
from msgspec.structs import replace

from worker.feedback.message import LabelName, VerdictSource
from worker.versioning import Versioned, read_stored

Values = dict[str, float | str]

JoinStage = Literal["new", "unmatched", "enclosed", "joined"]
"""`new`: the feature log has yet to be searched. `unmatched`: it was, so only an event still to come can match.
`enclosed`: so too, but until one does, the event that came with the verdict serves.
"""


class Verdict(Versioned):
    """`values` are the event's features, and `alerted` says whether it raised an alert when it was scored.

    `entities` has keyed hashes by field. `first_labelled_at` is set if an earlier verdict gave the same label.
    """

    event_id: str
    label: LabelName
    source: VerdictSource
    analyst: str | None
    labelled_at: datetime
    event_time: datetime | None
    changed_at: datetime
    stage: JoinStage = "new"
    values: Values | None = None
    alerted: bool = False
    entities: dict[str, int] = msgspec.field(default_factory=dict)
    first_labelled_at: datetime | None = None

    @property
    def known_since(self) -> datetime:
        return self.first_labelled_at or self.labelled_at

    @property
    def rank(self) -> tuple[bool, datetime]:
        return self.source == "chargeback", self.labelled_at

    @property
    def usable(self) -> bool:
        return self.stage in ("enclosed", "joined")

    @property
    def progress(self) -> tuple[tuple[bool, datetime], bool]:
        """It never falls from one stored state to the next."""
        return self.rank, self.stage == "joined"


def merge_verdicts(known: Verdict | None, heard: Verdict) -> Verdict | None:
    """What to store now, or None if nothing changes. An outranked verdict can still bring the event's values."""
    if known is None:
        return heard
    winner = heard if heard.rank >= known.rank else known
    stage: JoinStage = "enclosed" if known.stage == "unmatched" and heard.values else known.stage
    stored = replace(
        winner, stage=stage, values=known.values or heard.values, alerted=known.alerted, changed_at=known.changed_at
    )
    first = min(each.known_since for each in (known, heard) if each.label == winner.label)
    stored = replace(stored, entities=known.entities, first_labelled_at=first if first < winner.labelled_at else None)
    if (stored.label, stored.stage) != (known.label, known.stage):
        return replace(stored, changed_at=heard.changed_at)
    return None if write_verdict(stored) == write_verdict(known) else stored


def write_verdict(verdict: Verdict) -> bytes:
    return msgspec.msgpack.encode(verdict)


def read_verdict(data: bytes) -> Verdict:
    return read_stored(data, Verdict, "a stored verdict")
