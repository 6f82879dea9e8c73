"""Keeps the trainer's process running. Whatever happens to that process, scoring goes on."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event, Thread

import msgspec
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from worker.settings import Settings
from worker.telemetry.catalogue import OfWorker
from worker.training.child import Child, Status

log = logging.getLogger(__name__)

_HUNG_SECONDS = 120
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 1, 60
_STARTING = Status("the trainer is starting")


class Supervisor(Collector):
    """It also passes the trainer's metrics on, as its own."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._restarts = OfWorker.restarts.on(registry)
        self._status = _STARTING
        self._heard = time.monotonic()
        registry.register(self)

    @property
    def problem(self) -> str | None:
        return self._status.problem

    def collect(self) -> Iterable[Metric]:
        return text_string_to_metric_families(self._status.metrics)

    @contextmanager
    def running(self, settings: Settings, stop: Event) -> Iterator[None]:
        """Until `stop` is set, which the end of the block also does."""
        thread = Thread(target=self._supervise, args=(settings, stop), name="supervisor", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _supervise(self, settings: Settings, stop: Event) -> None:
        rest = _FIRST_REST_SECONDS
        while True:
            started = time.monotonic()
            try:
                ending = self._outlive(Child("trainer", settings), stop)
            except OSError as error:
                ending = f"could not start ({error})"
            if stop.is_set():
                return
            lasted = time.monotonic() - started > _LONGEST_REST_SECONDS
            rest = _FIRST_REST_SECONDS if lasted else min(2 * rest, _LONGEST_REST_SECONDS)
            log.error("the trainer %s; it starts again in %d s", ending, rest)
            self._restarts.inc()
            self._status = Status(f"the trainer {ending}")
            if stop.wait(rest):
                return

    def _outlive(self, child: Child, stop: Event) -> str:
        self._heard = time.monotonic()
        Thread(target=self._listen, args=(child,), name="trainer-status", daemon=True).start()
        with closing(child):
            while not stop.wait(0.5) and child.process.poll() is None:
                if time.monotonic() - self._heard > _HUNG_SECONDS:
                    return f"hung for {_HUNG_SECONDS} s"
        return f"ended with status {child.process.returncode}"

    def _listen(self, child: Child) -> None:
        with child.output:
            for line in child.output:
                with suppress(msgspec.DecodeError):
                    self._status, self._heard = msgspec.json.decode(line, type=Status), time.monotonic()
