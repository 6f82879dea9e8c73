"""Runs the state store's work on a thread of its own, so that the scoring loop goes on polling."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from crad_models import Schema
from worker.behaviour.state.store import StateStore
from worker.errors import CradError
from worker.settings import Settings
from worker.stream.client_group import ClientGroup
from worker.telemetry.logs import ProblemLog

log = logging.getLogger(__name__)


_RETRY_SECONDS = 1


class _ClosedError(Exception):
    """Ends a long read."""


class BackgroundTasks:
    """There is at most one task of each name. One that fails is dropped, and the caller will ask for it again."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._settings, self._schema = settings, schema
        self._clients = ClientGroup(settings.kafka, self._heartbeat)
        self._store: StateStore | None = None
        self._thread = ThreadPoolExecutor(1, "behaviour")
        self._running: dict[str, Future[Callable[[], None]]] = {}
        self._problems: dict[str, ProblemLog] = {}
        self._not_before: dict[str, float] = {}
        self._closed = False

    def free(self, name: str) -> bool:
        return name not in self._running and time.monotonic() >= self._not_before.get(name, 0)

    def problem(self, name: str) -> str | None:
        return self._problems[name].problem if name in self._problems else None

    def start[Result](self, name: str, work: Callable[[StateStore], Result], then: Callable[[Result], None]) -> None:
        """`then` is called from `collect`, on the caller's thread."""
        self._running[name] = self._thread.submit(lambda: partial(then, self._do(work)))

    def rest(self, name: str, seconds: float) -> None:
        self._not_before[name] = time.monotonic() + seconds

    def collect(self) -> None:
        """In the order in which they ran."""
        while self._running and self._running[name := next(iter(self._running))].done():
            with self._problems.setdefault(name, ProblemLog(log)).caught(f"behaviour features cannot {name}"):
                self._running.pop(name).result()()
            if self.problem(name):
                self.rest(name, _RETRY_SECONDS)

    def close(self) -> None:
        self._closed = True
        self._thread.submit(self._reset)
        self._thread.shutdown(wait=False)

    def _do[Result](self, work: Callable[[StateStore], Result]) -> Result:
        """After a fault it starts afresh: a client that has lost a broker does not always find it again."""
        self._heartbeat()
        try:
            self._store = self._store or StateStore(self._settings, self._schema, self._clients)
            return work(self._store)
        except CradError:
            self._reset()
            raise

    def _reset(self) -> None:
        self._clients.close()
        self._store, self._clients = None, ClientGroup(self._settings.kafka, self._heartbeat)

    def _heartbeat(self) -> None:
        if self._closed:
            raise _ClosedError
