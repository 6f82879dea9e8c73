"""Runs a part of crad as a process of its own, which ends when its parent does."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import IO, Literal, cast

import msgspec
from pydantic import SecretStr

from worker.settings import Settings

Task = Literal["trainer", "refit", "cold start"]

GRACE_SECONDS = 4


class Order(msgspec.Struct):
    """Sent on the child's standard input: a command line or the environment would show the secrets to others."""

    task: Task
    settings: dict[str, object]
    size_limit: int
    trigger: str = ""


class Child:
    def __init__(self, task: Task, settings: Settings, size_limit: int, trigger: str = "") -> None:
        order = Order(task, settings.model_dump(exclude_unset=True), size_limit, trigger)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "worker.trainer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if not name.upper().startswith("CRAD_")},
            process_group=0,  # Ctrl-C is for the parent, which stops its parts in order.
        )
        self._input, self.output = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)
        with suppress(BrokenPipeError):
            self._input.write(msgspec.json.encode(order, enc_hook=SecretStr.get_secret_value) + b"\n")
            self._input.flush()

    def close(self) -> None:
        """Closing its input asks it to stop. If it does not, it is killed."""
        with suppress(BrokenPipeError):
            self._input.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(GRACE_SECONDS)
        self.process.kill()
        self.process.wait()
