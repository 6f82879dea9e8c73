"""The entry point of the processes that `worker.trainer.child` starts."""

import logging
import os
import secrets
import signal
import sys
import time
from threading import Thread

import msgspec

from worker.allocator import keep_freed_memory
from worker.errors import CradError
from worker.settings import Settings
from worker.telemetry.logs import start_service_log
from worker.trainer.child import GRACE_SECONDS, Order
lazy from worker.refit.cold_start import cold_start
lazy from worker.refit.run import refit
lazy from worker.trainer.freshness import bring_up_to_date
lazy from worker.trainer.loop import Trainer

log = logging.getLogger("worker.trainer")

_NICENESS = 4  # Training yields the CPU to scoring.


def _end_with_parent() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _unwind(*_: object) -> None:
    """So that leases are given back, and the next holder need not wait for them to run out."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(1)


def _perform(order: Order, settings: Settings) -> None:
    """Each task loads only its own needs: the trainer, which runs all the time, does without torch."""
    if order.task == "trainer":
        Trainer(settings, order.size_limit).run()
    os.nice(_NICENESS)
    if order.task == "cold start":
        cold_start(settings, order.size_limit)
    else:
        seed = secrets.randbelow(2**16)
        record = refit(settings, order.size_limit, bring_up_to_date, order.trigger, seed, lambda done: None)
        level = logging.WARNING if record.outcome in ("refused", "awaiting approval") else logging.INFO
        log.log(level, "model %s against %s: %s: %s", record.challenger, record.champion, record.outcome, record.reason)


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.readline(), type=Order)
    settings = Settings(**order.settings)  # type: ignore[arg-type]
    start_service_log(settings.log_level, settings.log_format)
    if order.task == "trainer":
        keep_freed_memory()
    signal.signal(signal.SIGTERM, _unwind)
    Thread(target=_end_with_parent, name="parent", daemon=True).start()
    try:
        _perform(order, settings)
    except CradError as error:
        print(str(error)[:2000], flush=True)  # For the parent, which reads it only once this process has ended.
        sys.exit(1)


main()
