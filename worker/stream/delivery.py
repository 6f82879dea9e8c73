"""What the scoring loop needs of a way to deliver: `AtLeastOnce` or `ExactlyOnce`."""

from collections.abc import Iterable
from typing import Protocol

from worker.events.records import Message
from worker.stream.consumer import Fetched
from worker.stream.internals import Positions


class Delivery(Protocol):
    committed: Positions

    @property
    def full(self) -> bool:
        """While this holds, the caller must read no more."""

    @property
    def problem(self) -> str | None: ...

    def admit(self, fetched: Fetched) -> Fetched:
        """What of a fetch is to be scored."""

    def send(self, messages: Iterable[Message]) -> None: ...

    def mark(self, positions: Positions) -> None:
        """Every message that records before these positions give rise to has now been sent.

        `ExactlyOnce` needs it between any `send` and the next `advance` or `admit`.
        """

    def advance(self) -> None:
        """Commits what is safe, at intervals."""

    def drain(self, seconds: float) -> bool:
        """Commits all that it can, and says whether that was everything."""

    def close(self) -> None: ...
