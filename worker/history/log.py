"""Reads each record of the feature log once, to index and sample it, and later finds single events in it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from datetime import datetime
from typing import NamedTuple

import numpy as np

from worker.events.feature_log import Rows, read_log
from worker.events.records import Message
from worker.history.hashing import Hashes, Wanted, hash_ids
from worker.history.index import IndexPage, Place, index_pages, newest_first, read_page, write_page
from worker.history.sample import SamplePage, Sampler, read_sample_page
from worker.settings import Settings
from worker.stream.outbox import Outbox
from worker.stream.reader import Follower, Pulse, Reader
from worker.stream.stored import sound

_PAGE_EVENTS = 100_000
_PAGE_SECONDS = 300


class Scored(NamedTuple):
    """Events that one model scored at about one time."""

    rows: Rows
    hashes: Hashes
    topic: str
    model_version: str
    at: datetime


def trainer_group(settings: Settings) -> str:
    return f"{settings.kafka.group_id}.trainer"


def sample_pages(settings: Settings, pulse: Pulse = lambda: None) -> Iterator[SamplePage]:
    with closing(Reader(settings.kafka, settings.topics.sample, pulse=pulse)) as reader:
        yield from sound(reader.everything(), read_sample_page)


def _read_scored(record: bytes) -> Scored:
    batch = read_log(record)
    rows = batch.rows()
    return Scored(rows, hash_ids(rows.ids), batch.topic, batch.model_version, batch.scored_at)


def _alike(parts: Iterable[Scored]) -> Iterable[list[Scored]]:
    groups: dict[object, list[Scored]] = {}
    for part in parts:
        groups.setdefault((part.topic, part.model_version, part.rows.layout), []).append(part)
    return groups.values()


def _merged(group: list[Scored]) -> Scored:
    """A quiet stream gives many tiny records, and all that follows costs per record."""
    rows, hashes = Rows.joined([part.rows for part in group]), np.concatenate([part.hashes for part in group])
    return group[0]._replace(rows=rows, hashes=hashes, at=max(part.at for part in group))


class FeatureLog:
    """Its offsets are committed only once the index and the sample hold all before them."""

    def __init__(self, settings: Settings, outbox: Outbox, size_limit: int, pulse: Pulse, stack: ExitStack) -> None:
        def reader(topic: str) -> Reader:
            return stack.enter_context(closing(Reader(settings.kafka, topic, trainer_group(settings), pulse)))

        self._topics = settings.topics
        self._outbox = outbox
        self._size_limit = size_limit
        self._log, self._index = reader(settings.topics.scored), reader(settings.topics.index)
        self._follower = Follower(self._log)
        self._sampler = Sampler(settings, size_limit, sample_pages(settings, pulse))
        self._unindexed: list[tuple[Place, Hashes]] = []
        self._unsampled: list[Scored] = []
        self._saved_at = time.monotonic()

    def arrivals(self, sample_size: int) -> Iterator[list[Scored]]:
        """What was scored since the last call. The caller may stop early, but must be done with all that it got."""
        self._save_if_due(sample_size)
        for records in self._follower.arrivals():
            read = [(each, part) for each in records for part in sound([each], _read_scored) if len(part.rows)]
            merged = list(map(_merged, _alike(part for _, part in read)))
            self._unindexed += [(Place(each.partition, each.offset), part.hashes) for each, part in read]
            self._unsampled += merged
            yield merged
            self._save_if_due(sample_size)

    def save(self, sample_size: int) -> None:
        pages = index_pages(self._unindexed, self._size_limit)
        self._outbox.send(Message(self._topics.index, None, write_page(page)) for page in pages)
        for group in _alike(self._unsampled):
            if group[0].topic == self._topics.input:
                parts, at = [(part.rows, part.hashes) for part in group], max(part.at for part in group)
                sampled = self._sampler.pages(parts, at, sample_size)
                self._outbox.send(Message(self._topics.sample, None, page) for page in sampled)
        self._outbox.deliver([])
        self._follower.commit()
        self._unindexed, self._unsampled, self._saved_at = [], [], time.monotonic()

    def find(self, hashes: Hashes) -> Iterator[Scored]:
        """The records that hold these events, of those that `arrivals` has given. It stops when all are placed."""
        wanted, count = Wanted(hashes), len(set(hashes.tolist()))
        places: dict[int, Place] = {}
        for pages in self._pages():
            for page in pages:
                for each, place in page.places(wanted).items():
                    places.setdefault(each, place)
            if len(places) == count:
                break
        for partition, offset in sorted(set(places.values())):
            records = self._log.records({partition: range(offset, offset + 1)})
            yield from sound(records, _read_scored)

    def _save_if_due(self, sample_size: int) -> None:
        events = sum(len(part.rows) for part in self._unsampled)
        if events >= _PAGE_EVENTS or time.monotonic() - self._saved_at > _PAGE_SECONDS:
            self.save(sample_size)

    def _pages(self) -> Iterator[Iterable[IndexPage]]:
        yield index_pages(self._unindexed, self._size_limit)
        for spans in newest_first(self._index.extent()):
            yield sound(self._index.records(spans), read_page)
