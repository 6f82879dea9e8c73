"""Sets up the log, and keeps a lasting problem from filling it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from worker.errors import CradError


def start_logging(level: str) -> None:
    """Only crad's own logger follows `level`. At DEBUG, kafka-python would log event values and passwords."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("worker").setLevel(level.upper())
    # While a broker is away the library logs several errors a second; crad reports that itself.
    logging.getLogger("kafka").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)


class Complaints:
    """For a step that is tried again and again. `problem` is why it last failed, until it works."""

    def __init__(self, log: logging.Logger) -> None:
        self._log = log
        self.problem: str | None = None

    @contextmanager
    def caught(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except CradError as error:
            if str(error) != self.problem:
                self._log.warning("%s: %s", consequence, error)
            self.problem = str(error)
        else:
            self.problem = None
