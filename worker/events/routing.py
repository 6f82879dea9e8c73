"""Decides which messages a scored micro-batch gives rise to."""

from collections.abc import Iterator
from datetime import datetime

from crad_models import Model, Scores
from worker.events.alerts import AlertWriter
from worker.events.dead_letters import dead_letter
from worker.events.decoding import Events
from worker.events.feature_log import write_log
from worker.events.records import Message, Refusal
from worker.settings import Settings


class Router:
    def __init__(self, model: Model, settings: Settings, size_limit: int) -> None:
        self._model = model
        self._topics = settings.topics
        self._size_limit = size_limit
        self._alerts = AlertWriter(model, settings.alerts, settings.topics.alerts, size_limit)

    def route(self, events: Events, scores: Scores, refusals: list[Refusal], now: datetime) -> Iterator[Message]:
        """Alerts come first: someone is waiting for them."""
        yield from self._alerts.messages(events, scores, now)
        for refusal in refusals:
            yield dead_letter(refusal, self._topics.dead_letters, self._size_limit)
        for record in write_log(self._model, events, scores, now, self._size_limit):
            yield Message(self._topics.scored, None, record)
