"""Rewrites Avro and Protobuf values as JSON, so that every format is decoded by the same rules."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

import msgspec
import numpy as np

from worker.errors import UnavailableError
from worker.events.limits import LARGEST_EVENT
from worker.events.records import (
    TIMESTAMP,
    VALUE_SIZE,
    VALUE_START,
    WIRE_MAGIC,
    Fault,
    Records,
    Refusal,
)
from worker.settings import SchemaRegistrySettings
from worker.wire.registry import SchemaRegistry, UnknownSchemaError

_HEAD = 5  # The magic byte, and the schema's id.
_RETRY_SECONDS = 1
_FORGET_SECONDS = 10  # How long an id that gave no schema is not asked for again.
_MODULES = {"AVRO": "avro", "PROTOBUF": "protobuf"}

Read = Callable[[bytes], object]


class Unreadable(NamedTuple):
    fault: Fault
    reason: str


class _Outage(NamedTuple):
    schema_id: int
    problem: str
    retry_at: float


class Transcoder:
    """With no registry in the settings, it changes nothing. While the registry is down, it raises UnavailableError."""

    def __init__(self, settings: SchemaRegistrySettings) -> None:
        self._registry = SchemaRegistry(settings.url.get_secret_value(), settings) if settings.url else None
        self._readers: dict[int, Read] = {}
        self._unknown: dict[int, Unreadable] = {}
        self._forget_at = 0.0
        self._outage: _Outage | None = None

    def as_json(self, values: Sequence[bytes]) -> list[bytes | Unreadable]:
        """A value that is not in the wire format comes back as it is."""
        if time.monotonic() >= self._forget_at:
            self._unknown, self._forget_at = {}, time.monotonic() + _FORGET_SECONDS
        return [self._as_json(value) for value in values]

    def records(self, records: Records) -> tuple[Records, list[Refusal]]:
        """The same object if none of them is in the wire format."""
        starts = records.table[records.table[:, VALUE_SIZE] > 0, VALUE_START] if self._registry else None
        if starts is None or not (records.data[starts] == WIRE_MAGIC[0]).any():
            return records, []
        values = self.as_json([records.value(row) for row in range(len(records))])
        kept, contents, refusals = [], [], []
        for row, (value, size) in enumerate(zip(values, records.table[:, VALUE_SIZE].tolist(), strict=True)):
            if isinstance(value, Unreadable):
                refusals.append(records.refusal(row, *value))
            else:
                kept.append(row)
                contents.append((records.key(row), value if size >= 0 else None))
        return Records.of(records.topic, records.table[np.array(kept, np.intp), : TIMESTAMP + 1], contents), refusals

    def problem(self) -> str | None:
        """Why events must wait. It asks the registry again when that is due."""
        if self._outage:
            with suppress(UnavailableError):
                self._reader(self._outage.schema_id)
        return self._outage.problem if self._outage else None

    def _as_json(self, value: bytes) -> bytes | Unreadable:
        if not (self._registry and value.startswith(WIRE_MAGIC)) or len(value) > LARGEST_EVENT:
            return value
        if len(value) < _HEAD:
            return Unreadable(Fault.MALFORMED, "it is too short to name its schema")
        schema_id = int.from_bytes(value[1:_HEAD], signed=True)
        if schema_id < 0:  # A registry answers with a bare 404, which would pass for an outage.
            return Unreadable(Fault.MALFORMED, "it starts with a zero byte, but no schema's id follows")
        read = self._readers.get(schema_id) or self._unknown.get(schema_id) or self._reader(schema_id)
        if isinstance(read, Unreadable):
            return read
        try:
            event = read(value[_HEAD:])
            encoded = msgspec.json.encode(event)
            return msgspec.json.encode(_spelling_infinities(event)) if b"null" in encoded else encoded
        except Exception as error:  # noqa: BLE001 - on damaged bytes these libraries raise errors of many kinds
            # Their messages can quote the bytes, which must not reach the log.
            return Unreadable(Fault.MALFORMED, f"its bytes do not fit its schema, {schema_id} ({type(error).__name__})")

    def _reader(self, schema_id: int) -> Read | Unreadable:
        if self._outage and time.monotonic() < self._outage.retry_at:
            raise UnavailableError(self._outage.problem)
        self._outage = None
        try:
            self._readers[schema_id] = self._load(schema_id)
        except UnavailableError as error:
            self._outage = _Outage(schema_id, str(error), time.monotonic() + _RETRY_SECONDS)
            raise
        except UnknownSchemaError as error:
            self._unknown[schema_id] = Unreadable(Fault.UNKNOWN_SCHEMA, f"its schema is {schema_id}, but {error}")
            return self._unknown[schema_id]
        return self._readers[schema_id]

    def _load(self, schema_id: int) -> Read:
        assert self._registry
        writer = self._registry.schema(schema_id)
        if writer.kind == "JSON":
            return msgspec.Raw
        if writer.kind not in _MODULES:
            raise UnknownSchemaError(f"crad does not read {writer.kind}")
        try:
            read: Read = import_module(f"worker.wire.{_MODULES[writer.kind]}").reader(writer)
        except ImportError as error:
            raise UnknownSchemaError(f"reading it needs the extra crad[{_MODULES[writer.kind]}]") from error
        except Exception as error:
            raise UnknownSchemaError(f"that cannot be used: {error!r}") from error
        return read


def _spelling_infinities(value: object) -> object:
    """msgspec writes infinity and NaN as null, and they would pass for missing values."""
    if isinstance(value, dict):
        return {key: _spelling_infinities(each) for key, each in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
