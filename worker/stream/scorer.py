"""The scoring loop."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Event

from crad_models import Model
from worker.events.decoding import EventDecoder
from worker.events.routing import Router
from worker.settings import Settings
from worker.stream.checkpoint import Checkpoint
from worker.stream.inbox import Inbox
from worker.stream.outbox import Outbox
from worker.stream.record_batches import Cutter, MicroBatch
from worker.telemetry.health import Health
from worker.telemetry.input_watch import InputWatch
from worker.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

_REBALANCE_DRAIN_SECONDS = 5


class Scorer:
    def __init__(
        self, settings: Settings, inbox: Inbox, outbox: Outbox, size_limit: int, metrics: Metrics, health: Health
    ) -> None:
        self._settings = settings
        self._inbox = inbox
        self._outbox = outbox
        self._size_limit = size_limit
        self._metrics = metrics
        self._health = health
        self._checkpoint = Checkpoint(inbox, outbox)
        self._cutter = Cutter(settings.topics.input, settings.batch.max_events)

    def run(self, current_model: Callable[[], Model], stop: Event) -> bool:
        """Scores until `stop` is set. Says whether all that it read was then delivered and committed."""
        inbox, outbox, checkpoint = self._inbox, self._outbox, self._checkpoint
        self._adopt(current_model())
        while not stop.is_set():
            if inbox.rebalancing:
                checkpoint.drain(_REBALANCE_DRAIN_SECONDS)
            inbox.hold(outbox.full)
            fetched = inbox.fetch()
            if current_model() is not self._model:
                self._adopt(current_model())
            for micro_batch in self._cutter.micro_batches(fetched.batches):
                self._score(micro_batch)
            checkpoint.mark(fetched.positions)
            checkpoint.advance()
            self._metrics.show_lag(self._settings.topics.input, inbox.lag(checkpoint.committed))
            self._health.report(outbox.problem or inbox.problem)
        self._health.report("shutting down")
        return checkpoint.drain(self._settings.shutdown_seconds)

    def _score(self, micro_batch: MicroBatch) -> None:
        decoded = self._decoder.decode(micro_batch.records)
        scores = self._model.detector.score(decoded.events.features)
        refusals = micro_batch.refusals + decoded.refusals
        self._outbox.send(self._router.route(decoded.events, scores, refusals, datetime.now(UTC)))
        self._metrics.count(decoded, scores, refusals)
        self._watch.observe(decoded, refusals)

    def _adopt(self, model: Model) -> None:
        self._model = model
        self._decoder = EventDecoder(model.detector.schema)
        self._router = Router(model, self._settings, self._size_limit)
        self._watch = InputWatch()
        self._metrics.show_model(model)
        log.info("scoring with model %s on %s", model.version, model.detector.device)
