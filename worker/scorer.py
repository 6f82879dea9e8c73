"""The scoring loop."""

import logging
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import chain
from threading import Event

from crad_models import Model, Schema, Scores
from crad_models.graphs import SIZES
from worker.errors import CradError, UnavailableError
from worker.events.decoding import Decoded
from worker.events.intake import Intake
from worker.events.routing import Router
from worker.settings import Settings
from worker.stream.delivery import Delivery
from worker.stream.inbox import Fetched, Inbox
from worker.stream.internals import Positions
from worker.stream.record_batches import Cutter, MicroBatch
from worker.telemetry.health import Health
from worker.telemetry.input_watch import InputWatch
from worker.telemetry.metrics import Metrics
from worker.tracking.tracker import Tracker
from worker.wire.decoder import any_decoder
from worker.wire.transcoder import Transcoder

log = logging.getLogger(__name__)

_REBALANCE_DRAIN_SECONDS = 5
_TURN_SECONDS = 2  # A well compressed fetch can hold more than a transaction has time for.


class Scorer:
    def __init__(
        self, settings: Settings, inbox: Inbox, delivery: Delivery, size_limit: int, metrics: Metrics, health: Health
    ) -> None:
        self._settings = settings
        self._inbox = inbox
        self._delivery = delivery
        self._size_limit = size_limit
        self._metrics = metrics
        self._health = health
        self._transcoder = Transcoder(settings.schema_registry)
        self._tracker: Tracker | None = None
        self._unusable: str | None = None
        self._started: tuple[Decoded, Callable[[], Scores]] | None = None
        self._unmarked: Positions | None = None
        self._next_release = 0.0

    def run(self, current_model: Callable[[], Model], stop: Event) -> bool:
        """Scores until `stop` is set. Says whether all that it read was then delivered and committed."""
        inbox, delivery, stage = self._inbox, self._delivery, self._metrics.stage
        self._adopt(current_model())
        while not stop.is_set():
            if inbox.rebalancing:
                self._release()
                delivery.drain(_REBALANCE_DRAIN_SECONDS)
            behaviour = self._tracker.tend(delivery.committed) if self._tracker else self._unusable
            waiting = self._transcoder.problem() or behaviour
            inbox.hold(delivery.full or waiting is not None)
            with stage("fetch"):
                fetched = delivery.admit(inbox.fetch())
            if current_model() is not self._model:
                self._release()
                self._adopt(current_model())
            self._unmarked = self._score_all(fetched)
            if time.monotonic() >= self._next_release:
                self._release()
            with stage("commit"):
                delivery.advance()
            self._metrics.missed.inc(inbox.missed())
            for topic, lag in inbox.lags(delivery.committed):
                self._metrics.show_lag(topic, lag)
            self._health.report(delivery.problem or waiting or inbox.problem)
        self._health.report("shutting down")
        self._release()
        return delivery.drain(self._settings.shutdown_seconds)

    def close(self) -> None:
        if self._tracker:
            self._tracker.close()
        self._tracker = None

    def _release(self) -> None:
        """Positions may be marked only once the rows that the router holds for them are sent."""
        if self._unmarked is None:
            return
        with self._metrics.stage("route"):
            self._delivery.send(self._router.release())
        self._delivery.mark(self._unmarked)
        self._unmarked, self._next_release = None, time.monotonic() + self._delivery.seconds_between_marks

    def _score_all(self, fetched: Fetched) -> Positions:
        """Gives the positions after what it scored. If it must stop early, the rest goes back to be fetched again."""
        queues = {topic: deque(runs) for topic, runs in fetched.runs.items()}
        deadline, overdue = time.monotonic() + _TURN_SECONDS, False
        for micro_batch in (each for topic, queue in queues.items() for each in self._cutters[topic].drain(queue)):
            parts = None if self._delivery.full or overdue else self._read(micro_batch)
            if parts is None:
                untouched = (run.start(topic) for topic, queue in queues.items() for run in queue)
                self._finish()
                return self._inbox.put_back(chain(micro_batch.starts(), untouched))
            for decoded in parts:
                self._start(decoded)
            overdue = time.monotonic() > deadline
        self._finish()
        return fetched.positions

    def _read(self, micro_batch: MicroBatch) -> list[Decoded] | None:
        """None if an event's schema, or its entity's history, cannot be had."""
        if self._unusable:
            return None
        try:
            with self._metrics.stage("decode"):
                parts = self._intake.read(*micro_batch)
        except UnavailableError:
            return None
        with self._metrics.stage("behaviour"):
            return self._tracker.complete(micro_batch.records, parts) if self._tracker else parts

    def _start(self, decoded: Decoded) -> None:
        """A GPU scores it while the next micro-batch is decoded."""
        self._finish()
        with self._metrics.stage("score"):
            self._started = decoded, self._model.detector.start(decoded.events.features)

    def _finish(self) -> None:
        if self._started is None:
            return
        (decoded, wait), self._started = self._started, None
        with self._metrics.stage("score"):
            scores = wait()
        with self._metrics.stage("route"):
            self._delivery.send(self._router.route(decoded.events, scores, decoded.refusals, datetime.now(UTC)))
        self._metrics.count(decoded, scores)
        self._watch.observe(decoded)

    def _adopt(self, model: Model) -> None:
        self._model = model
        most, topics = self._settings.batch.max_events, self._settings.topics
        if model.detector.graphs:  # Each micro-batch is then one launch, which the next one's decoding overlaps.
            most = min(most, SIZES[-1])
        self._cutters = {topic: Cutter(topic, most) for topic in (topics.input, topics.resent)}
        self._intake = Intake(any_decoder(model.detector.schema, self._transcoder), topics.resent)
        self._router = Router(model, self._settings, self._size_limit)
        self._watch = InputWatch()
        self._track(model.detector.schema)
        self._metrics.show_model(model)
        log.info("scoring with model %s on %s", model.version, model.detector.device)

    def _track(self, schema: Schema) -> None:
        """A model that cannot be used holds scoring up but ends no worker, so a rollback is all the mend it takes."""
        if self._tracker and self._tracker.adopt(schema):
            return
        self.close()
        try:
            self._tracker = Tracker(self._settings, schema, self._inbox, self._metrics) if schema.behaviour else None
            self._unusable = None
        except CradError as error:
            self._unusable = str(error)
