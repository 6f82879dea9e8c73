"""Runs the keeper's work on a thread of its own, so that the scoring loop goes on polling."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from crad_models import Schema
from worker.errors import CradError
from worker.settings import Settings
from worker.telemetry.logs import Complaints
from worker.tracking.keeper import Keeper

log = logging.getLogger(__name__)


_RETRY_SECONDS = 1


class _ClosedError(Exception):
    """Ends a long read."""


class Errands:
    """There is at most one errand of each name. One that fails is dropped, and the caller will ask for it again."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._stack = ExitStack()
        self._open = partial(Keeper, settings, schema, self._stack, self._pulse)
        self._keeper: Keeper | None = None
        self._thread = ThreadPoolExecutor(1, "behaviour")
        self._running: dict[str, Future[Callable[[], None]]] = {}
        self._complaints: dict[str, Complaints] = {}
        self._not_before: dict[str, float] = {}
        self._closed = False

    def free(self, name: str) -> bool:
        return name not in self._running and time.monotonic() >= self._not_before.get(name, 0)

    def problem(self, name: str) -> str | None:
        return self._complaints[name].problem if name in self._complaints else None

    def start[Result](self, name: str, work: Callable[[Keeper], Result], then: Callable[[Result], None]) -> None:
        """`then` is called from `collect`, on the caller's thread."""
        self._running[name] = self._thread.submit(lambda: partial(then, self._do(work)))

    def rest(self, name: str, seconds: float) -> None:
        self._not_before[name] = time.monotonic() + seconds

    def collect(self) -> None:
        """In the order in which they ran."""
        while self._running and self._running[name := next(iter(self._running))].done():
            with self._complaints.setdefault(name, Complaints(log)).caught(f"behaviour features cannot {name}"):
                self._running.pop(name).result()()
            if self.problem(name):
                self.rest(name, _RETRY_SECONDS)

    def close(self) -> None:
        self._closed = True
        self._thread.submit(self._stack.close)
        self._thread.shutdown(wait=False)

    def _do[Result](self, work: Callable[[Keeper], Result]) -> Result:
        """After a fault it starts afresh: a client that has lost a broker does not always find it again."""
        self._pulse()
        try:
            self._keeper = self._keeper or self._open()
            return work(self._keeper)
        except CradError:
            self._keeper = None
            self._stack.close()
            raise

    def _pulse(self) -> None:
        if self._closed:
            raise _ClosedError
