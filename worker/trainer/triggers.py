"""When a refit is due. No IO."""

from datetime import UTC, datetime, timedelta

from worker.registry.catalogue import Catalogue
from worker.settings import RefitSettings


def last_fit(catalogue: Catalogue) -> datetime:
    """Labels from after this time are new."""
    return catalogue.refits[-1].started_at if catalogue.refits else datetime.fromtimestamp(0, UTC)


def trigger(settings: RefitSettings, catalogue: Catalogue, new_labels: int, drift: float, now: datetime) -> str | None:
    pause = timedelta(minutes=settings.pause_minutes)
    if not catalogue.serving or now - last_fit(catalogue) < pause:
        return None
    if 0 < settings.after_labels <= new_labels:
        return "new labels"
    quiet = now - max(last_fit(catalogue), catalogue.entry(catalogue.serving).stored_at)
    # If the gate keeps the champion, the drift stays. From then on the schedule and new labels have the say.
    tried = any(each.trigger == "drift" and each.champion == catalogue.serving for each in catalogue.refits)
    if 0 < settings.on_drift < drift and quiet >= pause and not tried:
        return "drift"
    return "schedule" if settings.every_hours and quiet >= timedelta(hours=settings.every_hours) else None
