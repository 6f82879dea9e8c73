"""Reads Avro with the schema that it was written with."""

from contextlib import suppress
from io import BytesIO
from typing import Any

import fastavro

from worker.decoding.formats import avro_schema
from worker.decoding.formats.avro_batch import AvroBatchReader
from worker.decoding.formats.avro_batch_schema import SimplifiedSchema
from worker.decoding.schema_registry import WriterSchema
from worker.events.paths import Tree


class AvroReader:
    def __init__(self, writer: WriterSchema) -> None:
        self._envelope, named = avro_schema.parse(writer.text, writer.references.values())
        self._simplified = SimplifiedSchema(self._envelope["fields"][0]["type"], named)

    def read(self, payload: bytes) -> object:
        envelope: Any = fastavro.schemaless_reader(source := BytesIO(payload), self._envelope)
        if source.tell() < len(payload):
            raise ValueError("bytes are left over")
        return envelope["event"]

    def prefix(self, payload: bytes) -> bytes:
        return b""

    def batch_reader(self, prefix: bytes, wanted: Tree) -> AvroBatchReader | None:
        with suppress(ValueError):
            return AvroBatchReader(self._simplified, wanted) if self._simplified.complete else None
        return None
