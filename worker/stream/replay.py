"""Sends events to a topic."""

import time
from collections.abc import Iterable

from worker.errors import CradError
from worker.events.records import Message
from worker.stream.outbox import Outbox

_PATIENCE_SECONDS = 30
_CHECK_EVERY = 1000


def send_all(outbox: Outbox, messages: Iterable[Message], per_second: float | None = None) -> None:
    """Returns once the broker has acknowledged every message. It stops at a failure rather than repeat events."""
    start = time.monotonic()
    for index, message in enumerate(messages):
        if per_second and (early := start + index / per_second - time.monotonic()) > 0.001:
            time.sleep(early)
        outbox.send([message])
        if outbox.failure or index % _CHECK_EVERY == 0:
            _wait(outbox, for_all=False)
    _wait(outbox, for_all=True)


def _wait(outbox: Outbox, for_all: bool) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not outbox.failure and time.monotonic() < deadline:
        outbox.settle()
        if not outbox.failure and (outbox.acknowledged == outbox.sent if for_all else not outbox.full):
            return
        time.sleep(0.005)
    why = outbox.failure or "Kafka stopped answering"
    raise CradError(f"{why}; the first {outbox.acknowledged:,} events arrived, and some later ones may have")
