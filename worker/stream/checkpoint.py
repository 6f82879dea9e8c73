"""Owns the order of produce and commit: an offset is committed only after all that came of it is acknowledged."""

import time
from collections import deque

from worker.stream.inbox import Inbox
from worker.stream.internals import Positions
from worker.stream.outbox import Outbox

_COMMIT_SECONDS = 0.5


class Checkpoint:
    def __init__(self, inbox: Inbox, outbox: Outbox) -> None:
        self._inbox = inbox
        self._outbox = outbox
        self._marks: deque[tuple[int, Positions]] = deque()
        self._safe: Positions = {}
        self._next_commit = 0.0
        self.committed: Positions = {}

    def mark(self, positions: Positions) -> None:
        """Every message that records before these positions give rise to is now in the outbox."""
        if self._marks and self._marks[-1][0] == self._outbox.sent:
            self._marks.pop()
        self._marks.append((self._outbox.sent, positions))

    def advance(self) -> None:
        """Commits what is safe, at intervals. Scoring does not wait for acknowledgements."""
        self._outbox.settle()
        if time.monotonic() >= self._next_commit:
            self._commit()

    def drain(self, seconds: float) -> bool:
        """Waits for acknowledgements, commits what is safe, and says whether that was everything."""
        acknowledged = self._outbox.wait(seconds)
        return self._commit() and acknowledged

    def _commit(self) -> bool:
        while self._marks and self._marks[0][0] <= self._outbox.acknowledged:
            self._safe = self._marks.popleft()[1]
        changed = {each: at for each, at in self._safe.items() if self.committed.get(each) != at}
        done = not changed or self._inbox.commit(changed)
        if done:
            self.committed = self._safe
        self._next_commit = time.monotonic() + _COMMIT_SECONDS
        return done
