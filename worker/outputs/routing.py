"""Decides which messages scored micro-batches give rise to, and when."""

from collections.abc import Iterator
from datetime import datetime

from crad_models import Model, Scores
from worker.events.batch import Events
from worker.events.records import Message, Refusal
from worker.feature_log.writer import FeatureLogWriter
from worker.outputs.alerts import AlertWriter
from worker.outputs.dead_letters import dead_letter
from worker.settings import Settings


class Router:
    """Alerts and dead letters go at once. Rows for the feature log may be held until `release`."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._settings = settings
        self._alerts = AlertWriter(model, settings)
        self._log = FeatureLogWriter(model, settings)

    def route(self, events: Events, scores: Scores, refusals: list[Refusal], now: datetime) -> Iterator[Message]:
        yield from self._alerts.messages(events, scores, now)
        for refusal in refusals:
            yield dead_letter(refusal, self._settings)
        yield from self._log.add(events, scores, now)

    def release(self) -> Iterator[Message]:
        return self._log.release()
