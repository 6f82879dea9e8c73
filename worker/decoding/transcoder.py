"""Knows the writers' schemas, and rewrites one Avro or Protobuf value at a time as JSON."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from worker.decoding.formats import schema_reader
from worker.decoding.formats.readers import SchemaReader
from worker.decoding.schema_registry import SchemaRegistry, UnknownSchemaError
from worker.errors import UnavailableError
from worker.events.limits import LARGEST_EVENT
from worker.events.records import WIRE_MAGIC, Fault
from worker.settings import SchemaRegistrySettings

HEADER_SIZE = 5  # The magic byte, and the schema's id.
_RETRY_SECONDS = 1
_FORGET_SECONDS = 10  # How long an id that gave no schema is not asked for again.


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
        self.has_registry = bool(self._registry)
        self._readers: dict[int, SchemaReader | None] = {}
        self._unknown: dict[int, Unreadable] = {}
        self._forget_at = 0.0
        self._outage: _Outage | None = None

    def as_json(self, value: bytes) -> bytes | Unreadable:
        """A value that is not in the wire format comes back as it is."""
        if not (self._registry and value.startswith(WIRE_MAGIC)) or len(value) > LARGEST_EVENT:
            return value
        reader = self.reader(value)
        if reader is None or isinstance(reader, Unreadable):
            return reader or value[HEADER_SIZE:]
        try:
            event = reader.read(value[HEADER_SIZE:])
            encoded = msgspec.json.encode(event)
            return msgspec.json.encode(_spelling_infinities(event)) if b"null" in encoded else encoded
        except Exception as error:  # noqa: BLE001 - on damaged bytes these libraries raise errors of many kinds
            # Their messages can quote the bytes, which must not reach the log.
            why = f"its bytes do not fit its schema, {_schema_id(value)} ({type(error).__name__})"
            return Unreadable(Fault.MALFORMED, why)

    def reader(self, value: bytes) -> SchemaReader | Unreadable | None:
        """For a value that starts with the magic byte. None if JSON follows the schema's id."""
        if len(value) < HEADER_SIZE:
            return Unreadable(Fault.MALFORMED, "it is too short to name its schema")
        schema_id = _schema_id(value)
        if schema_id < 0:  # A registry answers with a bare 404, which would pass for an outage.
            return Unreadable(Fault.MALFORMED, "it starts with a zero byte, but no schema's id follows")
        if schema_id in self._readers:
            return self._readers[schema_id]
        if time.monotonic() >= self._forget_at:
            self._unknown, self._forget_at = {}, time.monotonic() + _FORGET_SECONDS
        return self._unknown.get(schema_id) or self._ask(schema_id)

    def problem(self) -> str | None:
        """Why events must wait. It asks the registry again when that is due."""
        if self._outage:
            with suppress(UnavailableError):
                self._ask(self._outage.schema_id)
        return self._outage.problem if self._outage else None

    def _ask(self, schema_id: int) -> SchemaReader | Unreadable | None:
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

    def _load(self, schema_id: int) -> SchemaReader | None:
        assert self._registry
        writer = self._registry.schema(schema_id)
        if writer.kind == "JSON":
            return None
        try:
            return schema_reader(writer)
        except ImportError as error:
            raise UnknownSchemaError(f"reading it needs the extra crad[{writer.kind.lower()}]") from error
        except Exception as error:
            raise UnknownSchemaError(f"that cannot be used: {error!r}") from error


def _schema_id(value: bytes) -> int:
    return int.from_bytes(value[1:HEADER_SIZE], signed=True)


def _spelling_infinities(value: object) -> object:
    """msgspec writes infinity and NaN as null, and they would pass for missing values."""
    if isinstance(value, dict):
        return {key: _spelling_infinities(each) for key, each in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
