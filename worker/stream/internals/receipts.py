"""Adds records to the producer's open batches, without the future and callbacks that the library makes for each."""

from typing import Any

from kafka import TopicPartition
from kafka.future import Future

from worker.events.records import Message


class Receipt(Future):  # type: ignore[misc]
    """One future for records that went into one batch.

    If a broker finds that too large, the library splits it, never completes it, and calls `rebind` for each record.
    """

    __slots__ = ("_records_in", "_waiting", "batch_result")

    def __init__(self, batch_result: Future) -> None:
        super().__init__()
        self.batch_result = batch_result
        self._records_in: dict[Future, int] = {}
        self._waiting = 0

    def add(self) -> None:
        self._waiting += 1
        self.rebind(self.batch_result, 0)

    def rebind(self, batch_result: Future, index: int) -> None:
        if batch_result not in self._records_in:
            batch_result.add_callback(self._complete, batch_result)
        self._records_in[batch_result] = self._records_in.get(batch_result, 0) + 1

    def _complete(self, batch_result: Future, outcome: tuple[int, int, Any]) -> None:
        """A batch's own future succeeds even if the batch fails. It then holds a function that gives the errors."""
        if self.is_done:
            return
        self._waiting -= self._records_in[batch_result]
        if error_of := outcome[2]:
            self.failure(error_of(0))
        elif not self._waiting:
            self.success(None)


def join_open_batch(accumulator: Any, place: TopicPartition, milliseconds: int, message: Message) -> Receipt | None:
    """None if the partition has no batch with room for it."""
    with accumulator._tp_lock(place):
        queue = accumulator._batches[place]
        if not queue or not (batch := queue[-1]).records.append(milliseconds, *message[1:]):
            return None
        receipt = batch._record_futures[-1]
        if type(receipt) is not Receipt or receipt.batch_result is not batch.produce_future:
            receipt = Receipt(batch.produce_future)
        receipt.add()
        batch._record_futures.append(receipt)
        return receipt
