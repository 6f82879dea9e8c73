"""Reads Avro with the schema that it was written with."""

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from worker.decoding.avro_plan import avro_plan
from worker.decoding.plan import Plan
from worker.decoding.schema_registry import WriterSchema
from worker.events.paths import Tree


def _or_as_sent(convert: Callable[..., object], value: object, *schemas: object) -> object:
    """The largest long for "never" is no time that Python can hold, but must not spoil the other fields."""
    try:
        return convert(value, *schemas)
    except ArithmeticError, ValueError:
        return value


del LOGICAL_READERS["string-uuid"]  # An id must keep its spelling.
LOGICAL_READERS.update({kind: partial(_or_as_sent, convert) for kind, convert in LOGICAL_READERS.items()})


class Reader:
    def __init__(self, writer: WriterSchema) -> None:
        self._named: dict[str, Any] = {}
        for text in writer.references.values():
            fastavro.parse_schema(json.loads(text), self._named)
        self._schema = fastavro.parse_schema(json.loads(writer.text), self._named)
        self.plan(b"", {})  # It refuses a schema that fastavro could not read in bounded memory.

    def read(self, payload: bytes) -> object:
        event = fastavro.schemaless_reader(source := BytesIO(payload), self._schema)
        if source.tell() < len(payload):
            raise ValueError("bytes are left over")
        return event

    def head(self, payload: bytes) -> bytes:
        return b""

    def plan(self, head: bytes, wanted: Tree) -> Plan:
        return avro_plan(self._schema, self._named, wanted)
