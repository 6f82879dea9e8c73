"""Reads Avro with the schema that it was written with."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro

from worker.wire.registry import WriterSchema


def reader(writer: WriterSchema) -> Callable[[bytes], object]:
    named: dict[str, Any] = {}
    for text in writer.references.values():
        fastavro.parse_schema(json.loads(text), named)
    schema = fastavro.parse_schema(json.loads(writer.text), named)

    def read(payload: bytes) -> object:
        source = BytesIO(payload)
        event = fastavro.schemaless_reader(source, schema)
        if source.tell() < len(payload):
            raise ValueError("bytes are left over")
        return event

    return read
