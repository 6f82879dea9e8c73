"""What /healthz and /readyz answer."""

import logging
import time

log = logging.getLogger(__name__)

_STUCK_SECONDS = 60
_REMINDER_SECONDS = 30


class Health:
    def __init__(self) -> None:
        self._problem: str | None = "starting"
        self._reported = self._logged = time.monotonic()

    def report(self, problem: str | None) -> None:
        """Called at each turn of the main loop, with what keeps the worker from scoring, if anything."""
        self._reported = now = time.monotonic()
        if problem != self._problem or (problem and now - self._logged > _REMINDER_SECONDS):
            self._logged = now
            log.log(logging.WARNING if problem else logging.INFO, "%s", f"not ready: {problem}" if problem else "ready")
        self._problem = problem

    def not_alive(self) -> str | None:
        silent = time.monotonic() - self._reported
        return f"the main loop has been stuck for {silent:.0f} s" if silent > _STUCK_SECONDS else None

    def not_ready(self) -> str | None:
        return self.not_alive() or self._problem
