"""`crad run`: starts the parts in order, waits for what is not there yet, and stops within a deadline."""

import gc
import logging
from collections.abc import Callable
from contextlib import closing
from threading import Event
from typing import TypeVar

from crad_models import ModelError
from crad_models.device import choose_device
from worker.errors import CradError, UnavailableError
from worker.registry.store import ModelStore
from worker.registry.watcher import ModelWatcher
from worker.settings import Settings
from worker.stream.inbox import Inbox
from worker.stream.outbox import Outbox
from worker.stream.scorer import Scorer
from worker.stream.topics import prepare_topics
from worker.stream.warm_up import warm_up
from worker.telemetry.health import Health
from worker.telemetry.http import serve
from worker.telemetry.metrics import Metrics

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_RETRY_SECONDS = 0.5


class _StoppedError(Exception):
    """Told to stop before scoring began."""


def run_service(settings: Settings, stop: Event) -> None:
    try:
        choose_device(settings.device)
    except ModelError as error:
        raise CradError(str(error)) from error
    metrics, health = Metrics(), Health()
    models = ModelWatcher(ModelStore(settings.redis), settings.device)

    def patiently(step: Callable[[], Result]) -> Result:
        return _patiently(step, health, stop)

    try:
        with serve(settings.metrics, metrics.registry, health):
            warm_up()
            size_limit = patiently(lambda: prepare_topics(settings))
            patiently(models.current)
            models.follow(stop)
            with (
                closing(patiently(lambda: Outbox(settings.kafka))) as outbox,
                closing(patiently(lambda: Inbox(settings))) as inbox,
            ):
                gc.freeze()  # Or each full collection would walk all of torch's objects.
                if not Scorer(settings, inbox, outbox, size_limit, metrics, health).run(models.current, stop):
                    raise CradError("stopped before Kafka confirmed the last events; they will be scored again")
    except _StoppedError:
        pass
    log.info("stopped")


def _patiently(step: Callable[[], Result], health: Health, stop: Event) -> Result:
    while not stop.is_set():
        try:
            return step()
        except UnavailableError as error:
            health.report(str(error))
            stop.wait(_RETRY_SECONDS)
    raise _StoppedError
