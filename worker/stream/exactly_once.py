"""Exactly once: messages and the offsets that they came from are committed in one Kafka transaction.

Every doubt has one remedy. A new producer under the same id makes the broker finish the old transaction, one way
or the other, and reading starts again at whatever offsets are then committed.
"""

import time
import uuid
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from kafka.errors import AuthorizationError, KafkaError
from kafka.future import Future
from kafka.structs import ConsumerGroupMetadata

from worker.errors import CradError, UnavailableError
from worker.events.records import Message
from worker.settings import KafkaSettings
from worker.stream.codec import codec_hint, fall_back
from worker.stream.consumer import Fetched, InputConsumer
from worker.stream.internals import Positions, Producer
from worker.stream.producer import MOST_BYTES, open_producer, weight

_COMMIT_SECONDS = 0.1
_TIMEOUT_MS = 15_000  # A worker that dies holds subscribers up for this long.
_RETRY_SECONDS = 1
_DOUBT_SECONDS = 10
FENCING_VERSION = (2, 5)


class ExactlyOnce:
    def __init__(self, consumer: InputConsumer, settings: KafkaSettings) -> None:
        self._consumer = consumer
        self._settings = settings
        self._id = f"{settings.group_id}-{uuid.uuid4()}"
        self._producer: Producer | None = self._open()
        self._member: ConsumerGroupMetadata | None = None
        self._results: list[Future] | None = None
        self._marked: Positions = {}
        self._bytes = 0
        self._next_commit = 0.0
        self.committed: Positions = {}
        self._failure: str | None = None
        self._failed_at = 0.0

    @property
    def problem(self) -> str | None:
        """Going back commits offsets alone, which works even while sends fail. That must not pass for recovery."""
        return self._failure if not self._producer or time.monotonic() - self._failed_at < _DOUBT_SECONDS else None

    @property
    def full(self) -> bool:
        return self._producer is None or self._bytes > MOST_BYTES

    def admit(self, fetched: Fetched) -> Fetched:
        """Positions are trusted only in the generation of the group in which they were read from the broker."""
        member = self._consumer.member()
        if self._producer and member and member == self._member:
            return fetched
        if self._results is not None:
            self._abandon()
        self._member, self._marked, self.committed = member if self._producer else None, {}, {}
        self._consumer.rewind()
        return Fetched({}, {})

    def send(self, messages: Iterable[Message]) -> None:
        if not self._producer or not (messages := list(messages)):
            return
        try:
            self._begin(self._producer).extend(self._producer.send_all(messages))
            self._bytes += sum(map(weight, messages))
        except (KafkaError, ValueError) as error:
            self._fail(error)

    def mark(self, positions: Positions) -> None:
        self._marked = positions if self._producer else {}

    def advance(self) -> None:
        if self._producer and (time.monotonic() >= self._next_commit or self.full):
            self._commit(self._producer, _TIMEOUT_MS)
        elif not self._producer and time.monotonic() >= self._next_commit:
            self._reopen()

    def drain(self, seconds: float) -> bool:
        return self._producer is not None and self._commit(self._producer, 1000 * seconds)

    def close(self) -> None:
        """An open transaction is ended now if it can be, so that subscribers need not wait for its timeout."""
        unfinished = self._producer is None or self._results is not None
        self._abandon()
        if unfinished:
            with suppress(CradError):
                self._open().abandon()

    def _begin(self, producer: Producer) -> list[Future]:
        if self._results is None:
            producer.begin_transaction()
            self._results = []
        return self._results

    def _commit(self, producer: Producer, timeout_ms: float) -> bool:
        if self._results is None and self._marked.items() <= self.committed.items():
            return True
        try:
            results, deadline = self._begin(producer), time.monotonic() + timeout_ms / 1000
            producer.flush(timeout_ms / 1000)
            for result in results:
                if not result.succeeded():
                    raise result.exception or KafkaError("a send was not acknowledged")
            producer.commit_within(self._marked, self._member, 1000 * (deadline - time.monotonic()))
        except KafkaError as error:
            self._fail(error)
            return False
        self._failure = None if results else self._failure
        self.committed, self._results, self._bytes = self._marked, None, 0
        self._next_commit = time.monotonic() + _COMMIT_SECONDS
        return True

    def _fail(self, error: Exception) -> None:
        self._next_commit = time.monotonic() + (_RETRY_SECONDS if self.problem else 0)
        hint = "" if fall_back(self._settings, error) else codec_hint(error)
        self._failure = f"a transaction failed, and will be made again: {error}{hint}"
        self._failed_at = time.monotonic()
        self._abandon()

    def _abandon(self) -> None:
        if self._producer:
            self._producer.abandon()
        self._producer, self._member, self._results, self._marked, self._bytes = None, None, None, {}, 0

    def _reopen(self) -> None:
        try:
            self._producer = self._open()
        except UnavailableError as error:
            self._failure, self._next_commit = str(error), time.monotonic() + _RETRY_SECONDS

    def _open(self) -> Producer:
        producer = open_producer(self._settings, transactional_id=self._id, transaction_timeout_ms=_TIMEOUT_MS)
        with ExitStack() as on_failure:
            on_failure.callback(producer.abandon)
            if producer.config["api_version"] < FENCING_VERSION:
                raise CradError("exactly_once needs Kafka 2.5 or later; upgrade it, or use delivery: at_least_once")
            try:
                producer.init_transactions()
            except AuthorizationError as error:
                raise CradError(
                    f"grant crad Write on transactional ids that start with {self._settings.group_id}-"
                ) from error
            except KafkaError as error:
                raise UnavailableError(f"Kafka cannot start a transaction: {error}") from error
            on_failure.pop_all()
        return producer
