"""The messages on the feedback topic."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from worker.events.values import LONGEST_ID

LabelName = Literal["fraud", "legit", "low_risk"]
Source = Literal["analyst", "chargeback"]
Time = Annotated[str | float, Meta(description="ISO 8601, in UTC unless it says otherwise; or epoch seconds or ms")]

_MILLISECONDS_FROM = 1e11  # As seconds this is the year 5138; as milliseconds, 1973.


class Feedback(msgspec.Struct, omit_defaults=True):
    """A verdict on one event."""

    event_id: Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)] | int
    label: LabelName
    source: Annotated[Source | None, Meta(description="By default analyst. A chargeback outranks an analyst.")] = None
    analyst: Annotated[str, Meta(max_length=256)] | int | None = None
    labelled_at: Time | None = None
    event_time: Time | None = None
    event: Annotated[dict[str, Any] | None, Meta(description="Used if the event is not in the feature log")] = None


def read_time(field: str, given: str | float) -> datetime:
    try:
        if isinstance(given, str):
            time = datetime.fromisoformat(given)
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        return datetime.fromtimestamp(given / 1000 if given >= _MILLISECONDS_FROM else given, UTC)
    except (ValueError, OverflowError, OSError):
        raise msgspec.ValidationError(f"Expected ISO 8601, or epoch seconds or ms - at `$.{field}`") from None
