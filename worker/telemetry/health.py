"""What /healthz and /readyz answer."""

import time

_STUCK_SECONDS = 60


class Health:
    def __init__(self) -> None:
        self.report("starting")

    def report(self, problem: str | None) -> None:
        """Called at each turn of the main loop, with what keeps the worker from scoring, if anything."""
        self._problem = problem
        self._reported = time.monotonic()

    def not_alive(self) -> str | None:
        silent = time.monotonic() - self._reported
        return f"the main loop has been stuck for {silent:.0f} s" if silent > _STUCK_SECONDS else None

    def not_ready(self) -> str | None:
        return self.not_alive() or self._problem
