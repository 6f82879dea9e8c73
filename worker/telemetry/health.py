"""What /healthz and /readyz answer."""

import logging
import math
import time

log = logging.getLogger(__name__)

_STUCK_SECONDS = 60
_REMINDER_SECONDS = 30


class Health:
    def __init__(self) -> None:
        self._problem: str | None = "starting"
        self._reported = self._logged = time.monotonic()
        self._unready_since = math.inf
        self.topic_problem: str | None = None

    def report(self, problem: str | None) -> None:
        """Called at each turn of the main loop, with what keeps the worker from scoring, if anything.

        Each start, rebalance and stop leaves it unready for a moment, so only what lasts is worth a warning.
        """
        self._reported = now = time.monotonic()
        self._unready_since = min(self._unready_since, now) if problem else math.inf
        if problem != self._problem or (problem and now - self._logged > _REMINDER_SECONDS):
            self._logged = now
            level = logging.WARNING if now - self._unready_since > _REMINDER_SECONDS else logging.INFO
            log.log(level, "%s", f"not ready: {problem}" if problem else "ready")
        self._problem = problem

    def not_alive(self) -> str | None:
        silent = time.monotonic() - self._reported
        return f"the main loop has been stuck for {silent:.0f} s" if silent > _STUCK_SECONDS else None

    def not_ready(self) -> str | None:
        return self.not_alive() or self.topic_problem or self._problem
