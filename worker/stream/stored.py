"""Reads the records that crad stored in its own topics."""

import logging
from collections.abc import Callable, Iterable, Iterator

from kafka.consumer.fetcher import ConsumerRecord

from worker.formats import DamagedError, NewerError

log = logging.getLogger(__name__)


def sound[Found](records: Iterable[ConsumerRecord], read: Callable[[bytes], Found]) -> Iterator[Found]:
    """One stray record in a topic must not stop learning for as long as the topic keeps it. A newer one must."""
    for record in records:
        try:
            yield read(record.value or b"")
        except DamagedError as error:
            log.warning("skipping %s: %s", _place(record), error)
        except NewerError as error:
            raise NewerError(f"{_place(record)}: {error}") from None


def _place(record: ConsumerRecord) -> str:
    return f"{record.topic} partition {record.partition} offset {record.offset}"
