"""Reads the end of the feature log."""

from contextlib import closing

import numpy as np

from worker.feature_log.records import Rows, ScoredBatch, read_log
from worker.settings import Settings
from worker.stream.reader import TopicReader, newest_first, skip_damaged


def latest_scored(settings: Settings, version: str, count: int) -> Rows | None:
    """Those of about the last `count` input events that this model scored, in order of time."""
    found: list[tuple[ScoredBatch, Rows]] = []
    with closing(TopicReader(settings.kafka, settings.topics.scored)) as reader:
        for spans in newest_first(reader.extent()):
            found += skip_damaged(reader.records(spans), _read)
            if sum(len(rows) for _, rows in found) >= count:
                break
    own = [rows for batch, rows in found if (batch.model_version, batch.topic) == (version, settings.topics.input)]
    if not own:
        return None
    rows = Rows.joined(own)
    return rows[np.lexsort((rows.facts["timestamp"], rows.times))[-count:]]


def _read(record: bytes) -> tuple[ScoredBatch, Rows]:
    return (batch := read_log(record)), batch.rows()
