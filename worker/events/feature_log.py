"""The feature log: every score given, and the values it was given for, as one columnar record a micro-batch."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from crad_models import Model, Scores
from worker.errors import CradError
from worker.events.decoding import Events
from worker.events.records import OFFSET, PARTITION, TIMESTAMP

SCHEMA_VERSION = 1
_RECORD_OVERHEAD, _COLUMN_OVERHEAD = 1024, 32  # Upper bounds on all but names and values.


class Column(msgspec.Struct, array_like=True):
    """An array as numpy's name for its type, such as `<f4` or `|S12`, and its bytes."""

    dtype: str
    data: memoryview

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Column":
        return cls(values.dtype.str, np.ascontiguousarray(values).view(np.uint8).data)

    def array(self) -> NDArray[Any]:
        return np.frombuffer(self.data, np.dtype(self.dtype))


class _Versioned(msgspec.Struct):
    schema_version: int


class ScoredBatch(_Versioned):
    """`events` has event_id, partition, offset, timestamp, score, novelty, risk and kind."""

    model_version: str
    topic: str
    scored_at: datetime
    events: dict[str, Column]
    features: dict[str, Column]


def write_log(model: Model, events: Events, scores: Scores, now: datetime, size_limit: int) -> Iterator[bytes]:
    """As few records as fit within the size limit."""
    table = events.records.table
    facts: dict[str, NDArray[Any]] = {
        "event_id": events.ids,
        "partition": table[:, PARTITION].astype("<i4"),
        "offset": table[:, OFFSET].astype("<i8"),
        "timestamp": table[:, TIMESTAMP].astype("<i8"),
        **vars(scores),
    }
    values = (*events.features.numbers.T.astype("<f4", order="C"), *events.features.categories)
    features: dict[str, NDArray[Any]] = dict(zip(model.detector.schema.fields, values, strict=True))

    def encode(rows: slice) -> bytes:
        parts = ({name: Column.of(array[rows]) for name, array in part.items()} for part in (facts, features))
        return msgspec.msgpack.encode(ScoredBatch(SCHEMA_VERSION, model.version, events.records.topic, now, *parts))

    arrays = [*facts.values(), *features.values()]
    row_size = sum(array.itemsize for array in arrays)
    overhead = _RECORD_OVERHEAD + sum(len(name.encode()) + _COLUMN_OVERHEAD for name in (*facts, *features))
    step = max(1, (size_limit - overhead) // row_size)
    for start in range(0, len(events), step):
        yield encode(slice(start, start + step))


def read_log(record: bytes) -> ScoredBatch:
    try:
        found = msgspec.msgpack.decode(record, type=_Versioned).schema_version
        if found > SCHEMA_VERSION:
            raise CradError(f"a feature log record has version {found}, newer than this crad reads; upgrade crad")
        return msgspec.msgpack.decode(record, type=ScoredBatch)
    except msgspec.DecodeError as error:
        raise CradError(f"this is not a feature log record: {error}") from error
