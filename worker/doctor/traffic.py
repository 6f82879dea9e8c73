"""The input topic's latest records, and how fast they come."""

import time
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from kafka import KafkaAdminClient, TopicPartition
from kafka.errors import KafkaError

from worker.events.records import Records
from worker.events.times import DAY_MS
from worker.settings import Settings
from worker.stream.reader import TopicReader

_SAMPLE_OFFSETS = 2000
_WINDOW_MS = 7 * DAY_MS  # Traffic has a weekly rhythm.
SHORTEST_MS = 600_000


class EventRate(NamedTuple):
    """`seconds` is the time that it was measured over, or None if the user gave it."""

    per_day: float
    seconds: float | None = None


class InputTraffic(NamedTuple):
    sample: Records
    extent: dict[int, range]
    rate: EventRate | None


def observe(admin: KafkaAdminClient, settings: Settings) -> InputTraffic:
    topic = settings.topics.input
    with closing(TopicReader(settings.kafka, topic)) as reader:
        extent = reader.extent()
        each = max(10, _SAMPLE_OFFSETS // len(extent))
        tails = {partition: span[-each:] for partition, span in extent.items()}
        found = list(islice(reader.records(tails), len(tails) * each))
    sample = reader.in_bulk(found)
    if not found:
        return InputTraffic(sample, extent, None)
    density = len(found) / sum(map(len, tails.values()))  # Transactions' markers take offsets too.
    latest = min(max(record.timestamp for record in found), 1000 * time.time())
    return InputTraffic(sample, extent, _rate(admin, topic, extent, latest, density))


def _rate(
    admin: KafkaAdminClient, topic: str, extent: dict[int, range], latest: float, density: float
) -> EventRate | None:
    """Over the week up to the latest record. None if the records span too little time, as after a replay."""
    since = {TopicPartition(topic, partition): max(0, round(latest - _WINDOW_MS)) for partition in extent}
    with suppress(KafkaError):
        firsts = {each: at for each, at in admin.list_partition_offsets(since).items() if at and at.timestamp > 0}
        span = latest - min((at.timestamp for at in firsts.values()), default=latest)
        offsets = sum(len(range(at.offset, extent[each.partition].stop)) for each, at in firsts.items())
        if span >= SHORTEST_MS:
            return EventRate(density * offsets * DAY_MS / span, span / 1000)
    return None
