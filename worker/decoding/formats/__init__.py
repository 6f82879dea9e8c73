"""The formats that a Schema Registry describes. To add one, write its `SchemaReader` here and name it below."""

from worker.decoding.formats.readers import SchemaReader
from worker.decoding.schema_registry import WriterSchema
lazy from worker.decoding.formats.avro import AvroReader
lazy from worker.decoding.formats.protobuf import ProtobufReader


def schema_reader(writer: WriterSchema) -> SchemaReader:
    match writer.kind:
        case "AVRO":
            return AvroReader(writer)
        case "PROTOBUF":
            return ProtobufReader(writer)
    raise ValueError(f"crad does not read {writer.kind}")
