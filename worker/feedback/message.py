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

    def message(self, topic: str) -> Message:
        return Message(topic, str(self.event_id).encode(), msgspec.json.encode(self))
