"""What the scoring loop needs of a way to deliver: `Checkpoint` for at least once, `Transactions` for exactly once."""

from collections.abc import Iterable
from typing import Protocol

from worker.events.records import Message
from worker.stream.checkpoint import Checkpoint
from worker.stream.inbox import Fetched
from worker.stream.internals import Positions
from worker.stream.transactions import Transactions


class Delivery(Protocol):
    committed: Positions
    seconds_between_marks: float
    """With 0, `mark` must be called between any `send` and the next `advance` or `admit`."""

    @property
    def full(self) -> bool:
        """While this holds, the caller must read no more."""

    @property
    def problem(self) -> str | None: ...

    def admit(self, fetched: Fetched) -> Fetched:
        """What of a fetch is to be scored."""

    def send(self, messages: Iterable[Message]) -> None: ...

    def mark(self, positions: Positions) -> None:
        """Every message that records before these positions give rise to has now been sent."""

    def advance(self) -> None:
        """Commits what is safe, at intervals."""

    def drain(self, seconds: float) -> bool:
        """Commits all that it can, and says whether that was everything."""

    def close(self) -> None: ...


DELIVERIES: dict[str, type[Checkpoint | Transactions]] = {"at_least_once": Checkpoint, "exactly_once": Transactions}
