"""What a long-running process sets up: its answer to signals, and its memory allocator."""

import ctypes
import logging
import os
import platform
import signal
import time
from threading import Event, Thread

log = logging.getLogger(__name__)

CLOSING_SECONDS = 8
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def stop_on_signal(drain_seconds: float) -> Event:
    """Some of kafka-python's calls have no timeout, so a worker that overstays is ended. That loses nothing."""
    stop = Event()

    def enforce() -> None:
        stop.set()
        time.sleep(drain_seconds + CLOSING_SECONDS)
        log.error("Kafka did not answer in time; the uncommitted events will be scored again")
        os._exit(1)

    # A handler interrupts the main thread anywhere, even while it holds the event's lock; a thread does not.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: Thread(target=enforce, name="shutdown", daemon=True).start())
    return stop


def keep_freed_memory() -> None:
    """Or the kernel maps and clears memory anew for each micro-batch. Call it before any thread starts."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_TRIM_THRESHOLD, 128 * 2**20), (_MMAP_THRESHOLD, 32 * 2**20), (_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
