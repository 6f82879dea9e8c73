"""Reads Avro with the schema that it was written with."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro

from worker.wire.registry import WriterSchema


def reader(writer: WriterSchema) -> Callable[[bytes], object]:
    schema, with_raw_times = _parse(writer, dict), _parse(writer, _without_time_type)

    def read(payload: bytes) -> object:
        try:
            event = fastavro.schemaless_reader(source := BytesIO(payload), schema)
        except (OverflowError, ValueError):  # Such as the largest long for "never", maybe in a field that is not read.
            event = fastavro.schemaless_reader(source := BytesIO(payload), with_raw_times)
        if source.tell() < len(payload):
            raise ValueError("bytes are left over")
        return event

    return read


def _parse(writer: WriterSchema, adapt: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    named: dict[str, Any] = {}
    for text in writer.references.values():
        fastavro.parse_schema(json.loads(text, object_hook=adapt), named)
    return fastavro.parse_schema(json.loads(writer.text, object_hook=adapt), named)


def _without_time_type(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key != "logicalType" or value == "decimal"}
