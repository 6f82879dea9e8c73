"""The part of the Schema Registry API that serializers and readers use, and events written through it."""

import json
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pool, json_format, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

CONTEXT = SerializationContext("payments", MessageField.VALUE)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        entry = {name: given.get(name) for name in ("schema", "schemaType", "references")}
        entry["subject"] = unquote(self.path.partition("?")[0].split("/")[2])
        if entry not in self.server.schemas:
            self.server.schemas.append(entry)
        self._answer_with(self.server.schemas.index(entry) + 1)

    def do_GET(self):
        last = self.path.partition("?")[0].rpartition("/")[2]
        if self.server.failure == "hang up":
            self.close_connection = True
        elif self.server.failure:
            self._answer(self.server.failure, {"error_code": self.server.failure, "message": "no"})
        elif last.isdigit() and 0 < int(last) <= len(self.server.schemas):
            self._answer_with(int(last))
        else:
            self._answer(404, {"error_code": 40403, "message": "Schema not found"})

    def _answer_with(self, number):
        """A schema's id is also its version."""
        entry = {name: value for name, value in self.server.schemas[number - 1].items() if value}
        if entry.get("schemaType") == "AVRO":
            del entry["schemaType"]
        if entry.get("schemaType") == "PROTOBUF" and self.command == "GET":
            entry["schema"] = self._protobuf(number, entry["schema"])
        self._answer(200 if entry["schema"] else 500, entry | {"id": number, "version": number})

    def _protobuf(self, number, registered):
        """Serializers register descriptors, which are served as Confluent does. Text is served as Karapace does."""
        serialized = "format=serialized" in self.path
        if ";" not in registered:
            return registered if serialized else 'syntax = "proto3"; // The real one gives source text.'
        if serialized and self.path.startswith("/schemas/ids/"):
            return None if "import " in registered else self.server.descriptors.get(number, registered)
        return registered

    def _answer(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


@contextmanager
def schema_registry():
    """Set `failure` to an HTTP status or "hang up" to make reading fail.

    `descriptors` has, by id, what to answer in place of a Protobuf schema's text when asked for a descriptor.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.schemas, server.failure, server.url = [], None, f"http://127.0.0.1:{server.server_port}"
        server.descriptors = {}
        server.client = SchemaRegistryClient({"url": server.url})
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def register(registry, schema, **references):
    """What comes before each value. A schema is Protobuf's text, or Avro's JSON; a reference, what this returned."""
    kind, text = ("PROTOBUF", schema) if isinstance(schema, str) else ("AVRO", json.dumps(schema))
    named = [SchemaReference(name, "any", int.from_bytes(header)) for name, header in references.items()]
    return registry.client.register_schema("any", Schema(text, kind, named)).to_bytes(5)


def avro_record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def as_avro(registry, schema, events):
    serialize = AvroSerializer(registry.client, json.dumps(schema) if isinstance(schema, dict) else schema)
    return [serialize(event, CONTEXT) for event in events]


def message_type(name, *files):
    """What protoc would generate. Each file is a descriptor in text format, or a generated module."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        if isinstance(file, str):
            pool.Add(text_format.Parse(file, FileDescriptorProto()))
        else:
            pool.AddSerializedFile(file.DESCRIPTOR.serialized_pb)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def proto_fields(*kinds):
    """Each is a name, a type and perhaps more options."""
    described = []
    for number, (name, kind, *more) in enumerate(kinds, start=1):
        typed = f'type_name: "{kind}"' if kind.startswith(".") else f"type: TYPE_{kind.upper()}"
        described.append(f'field {{ name: "{name}" number: {number} {typed} {" ".join(more)} }}')
    return " ".join(described)


def as_protobuf(registry, kind, events):
    serialize = ProtobufSerializer(kind, registry.client)
    return [serialize(json_format.ParseDict(event, kind()), CONTEXT) for event in events]


TIMESTAMP = {"type": "long", "logicalType": "timestamp-millis"}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}


def with_avro_types(event):
    return event | {"at": datetime.fromisoformat(event["at"]), "amount": Decimal(event["amount"])}
