"""What the checks have to say."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from crad_models import ModelError
from worker.errors import CradError


class Level(StrEnum):
    """A failure keeps the worker from its work, or loses data. With a warning it runs."""

    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILURE = "failure"


class Finding(NamedTuple):
    level: Level
    text: str


@dataclass(frozen=True)
class Findings:
    title: str
    findings: list[Finding] = field(default_factory=list)

    def ok(self, text: str) -> None:
        self.findings.append(Finding(Level.OK, text))

    def skip(self, text: str) -> None:
        self.findings.append(Finding(Level.SKIPPED, text))

    def warn(self, text: str) -> None:
        self.findings.append(Finding(Level.WARNING, text))

    def fail(self, text: str) -> None:
        self.findings.append(Finding(Level.FAILURE, text))

    @contextmanager
    def caught(self) -> Iterator[None]:
        """What would stop the worker ends the block as a failure, in the worker's own words."""
        try:
            yield
        except (CradError, ModelError) as error:
            self.fail(str(error))


def duration(seconds: float) -> str:
    unit, size = ("day", 86_400) if seconds >= 86_400 else ("hour", 3600) if seconds >= 3600 else ("minute", 60)
    number = f"{round(seconds / size, 1):g}"
    return f"{number} {unit}{'s' * (number != '1')}"
