"""When a refit is due. No IO."""

from datetime import UTC, datetime, timedelta

from worker.registry.catalogue import Catalogue, RefitRecord
from worker.settings import RefitSettings
from worker.training.drift import Indices
from worker.training.probation import RUNAWAY


def last_fit(catalogue: Catalogue) -> datetime:
    """Labels from after this time are new."""
    return max((each.started_at for each in _finished(catalogue)), default=datetime.fromtimestamp(0, UTC))


def _finished(catalogue: Catalogue) -> list[RefitRecord]:
    """One that failed does not use up its trigger."""
    return [each for each in catalogue.refits if each.outcome != "failed"]


def trigger(
    settings: RefitSettings, catalogue: Catalogue, new_labels: int, drift: Indices, now: datetime
) -> str | None:
    pause = timedelta(minutes=settings.pause_minutes)
    if not catalogue.serving or any(now - each.started_at < pause for each in catalogue.refits):
        return None
    if 0 < settings.after_labels <= new_labels:
        return "new labels"
    quiet = now - max(last_fit(catalogue), catalogue.entry(catalogue.serving).stored_at)
    # If the gate keeps the champion, the drift stays. From then on the schedule and new labels have the say.
    tried = any(each.trigger == "drift" and each.champion == catalogue.serving for each in _finished(catalogue))
    drifted = drift.largest > settings.on_drift or drift.alerts > RUNAWAY
    if settings.on_drift and drifted and quiet >= pause and not tried:
        return "drift"
    return "schedule" if settings.every_hours and quiet >= timedelta(hours=settings.every_hours) else None
