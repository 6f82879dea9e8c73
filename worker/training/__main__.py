"""The entry point of the processes that `worker.training.child` starts."""

import logging
import os
import secrets
import signal
import sys
import time
from threading import Thread

import msgspec

from worker.errors import CradError
from worker.process import keep_freed_memory
from worker.settings import Settings
from worker.telemetry.logs import start_service_log
from worker.training.child import GRACE_SECONDS, TaskRequest
lazy from worker.training.cold_start import cold_start
lazy from worker.training.probation_check import check_probation
lazy from worker.training.refit import refit
lazy from worker.training.trainer import Trainer

log = logging.getLogger("worker.training")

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


def _perform(request: TaskRequest, settings: Settings) -> None:
    """Each task loads only its own needs: the trainer, which runs all the time, does without torch."""
    if request.task == "trainer":
        Trainer(settings).run()
    os.nice(_NICENESS)
    if request.task == "cold start":
        cold_start(settings)
    elif request.task == "probation check":
        check_probation(settings)
    else:
        seed = secrets.randbelow(2**16)
        record = refit(settings, request.trigger, seed, lambda done: None)
        level = logging.WARNING if record.outcome in ("refused", "awaiting approval") else logging.INFO
        log.log(level, "model %s against %s: %s: %s", record.challenger, record.champion, record.outcome, record.reason)


def main() -> None:
    request = msgspec.json.decode(sys.stdin.buffer.readline(), type=TaskRequest)
    settings = Settings(**request.settings).with_message_limit(request.message_limit)  # type: ignore[arg-type]
    start_service_log(settings.log_level, settings.log_format)
    if request.task == "trainer":
        keep_freed_memory()
    signal.signal(signal.SIGTERM, _unwind)
    Thread(target=_end_with_parent, name="parent", daemon=True).start()
    try:
        _perform(request, settings)
    except CradError as error:
        print(str(error)[:2000], flush=True)  # For the parent, which reads it only once this process has ended.
        sys.exit(1)


main()
