"""Decides which messages scored micro-batches give rise to, and when."""

from collections.abc import Iterator
from datetime import UTC, datetime

from crad_models import Model, Scores
from worker.events.alerts import AlertWriter
from worker.events.dead_letters import dead_letter
from worker.events.decoding import Events
from worker.events.feature_log import Rows, scored_rows, write_log
from worker.events.records import Message, Refusal
from worker.settings import Settings

MOST_HELD = 2000
"""Events. With so many, a record of the feature log is worth its fixed costs."""


class Router:
    """Alerts and dead letters go at once. Rows for the feature log are held, so that micro-batches share records."""

    def __init__(self, model: Model, settings: Settings, size_limit: int) -> None:
        self._model = model
        self._topics = settings.topics
        self._size_limit = size_limit
        self._alerts = AlertWriter(model, settings.alerts, settings.topics.alerts, size_limit)
        self._held: dict[str, list[Rows]] = {}
        self._count, self._since = 0, datetime.now(UTC)

    def route(self, events: Events, scores: Scores, refusals: list[Refusal], now: datetime) -> Iterator[Message]:
        yield from self._alerts.messages(events, scores, now)
        for refusal in refusals:
            yield dead_letter(refusal, self._topics.dead_letters, self._size_limit)
        if not len(events):
            return
        if not self._held:
            self._since = now
        self._held.setdefault(events.records.topic, []).append(scored_rows(self._model.detector.schema, events, scores))
        self._count += len(events)
        if self._count >= MOST_HELD:
            yield from self.release()

    def release(self) -> Iterator[Message]:
        held, self._held, self._count = self._held, {}, 0
        for topic, parts in held.items():
            for record in write_log(Rows.joined(parts), topic, self._model.version, self._since, self._size_limit):
                yield Message(self._topics.scored, None, record)
