"""The messages on the feedback topic."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from worker.events.records import Message
from worker.events.values import LONGEST_ID

LONGEST_ANALYST = 256

LabelName = Literal["fraud", "legit", "low_risk"]
VerdictSource = Literal["analyst", "chargeback"]
Time = Annotated[
    Annotated[str, Meta(max_length=64)] | float,
    Meta(description="ISO 8601, in UTC unless it says otherwise; or epoch seconds or ms"),
]


class Feedback(msgspec.Struct, omit_defaults=True):
    """A verdict on one event."""

    event_id: Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)] | int
    label: LabelName
    source: Annotated[
        VerdictSource | None, Meta(description="By default analyst. A chargeback outranks an analyst.")
    ] = None
    analyst: Annotated[str, Meta(max_length=LONGEST_ANALYST)] | int | None = None
    labelled_at: Time | None = None
    event_time: Time | None = None
    event: Annotated[dict[str, Any] | None, Meta(description="Used if the event is not in the feature log")] = None
    # These two have a prefix, since senders may add fields of their own.
    batch: Annotated[Annotated[str, Meta(max_length=64)] | None, Meta(description="Names verdicts sent together")] = (
        msgspec.field(default=None, name="crad_batch")
    )
    undo: Annotated[bool, Meta(description="Takes back the verdict with this label, source and batch")] = msgspec.field(
        default=False, name="crad_undo"
    )

    def message(self, topic: str) -> Message:
        return Message(topic, str(self.event_id).encode(), msgspec.json.encode(self))
