"""Starts one task at a time, in a process of its own, and notices when it fails or hangs."""

import logging
import time
from datetime import UTC, datetime

from worker.errors import UnavailableError
from worker.registry.catalogue import Catalogue, RefitRecord
from worker.registry.store import ModelStore
from worker.settings import Settings
from worker.training.child import Child, Task

log = logging.getLogger(__name__)

_REST_AFTER_FAILURE_SECONDS = 60


class Jobs:
    """`rest_seconds` pass after each task that succeeds."""

    def __init__(self, settings: Settings, store: ModelStore, rest_seconds: float = 0) -> None:
        self._settings, self._rest_seconds = settings, rest_seconds
        self._store = store
        self._child: Child | None = None
        self._rest_until = 0.0

    @property
    def running(self) -> bool:
        return self._child is not None

    def start(self, task: Task, trigger: str) -> bool:
        """Says whether it could."""
        if free := self._child is None and time.monotonic() >= self._rest_until:
            log.info("starting a %s: %s", task, trigger)
            self._task, self._trigger, self._started = task, trigger, datetime.now(UTC)
            self._deadline = time.monotonic() + 60 * self._settings.refit.timeout_minutes
            self._child = Child(task, self._settings, trigger)
        return free

    def watch(self) -> None:
        if not (child := self._child):
            return
        if (status := child.process.poll()) is None and time.monotonic() < self._deadline:
            return
        self.close()
        self._rest_until = time.monotonic() + self._rest_seconds
        with child.output:
            said = child.output.read().decode(errors="replace").strip()
        if status != 0:
            ending = "it took longer than refit.timeout_minutes" if status is None else f"it ended with status {status}"
            self._fail(said or ending)

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _fail(self, reason: str) -> None:
        def record(catalogue: Catalogue) -> None:
            if not catalogue.serving:  # An empty catalogue with a new revision would outrank the backup.
                raise UnavailableError("Redis has lost the models")
            if catalogue.refits and catalogue.refits[-1].reason == reason:  # Or retries would push verdicts out.
                catalogue.refits.pop()
            catalogue.refits.append(RefitRecord(self._started, self._trigger, "failed", reason, catalogue.serving))

        log.error("the %s failed: %s", self._task, reason)
        self._rest_until = time.monotonic() + _REST_AFTER_FAILURE_SECONDS
        if self._task == "refit":
            self._store.change(record)
