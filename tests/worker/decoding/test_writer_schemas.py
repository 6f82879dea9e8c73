"""Schemas as connectors and registries really write them, read in a batch and one by one."""

import json
import struct
from base64 import b64encode
from io import BytesIO
from itertools import count

import fastavro
import numpy as np
import pytest
from google.protobuf import json_format, text_format, timestamp_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from crad_models import Schema
from tests.batches import records_of
from tests.schema_registry import MONEY, avro_record, message_type, proto_fields, register, schema_registry
from worker.decoding.decoder import EventDecoder
from worker.decoding.transcoder import Transcoder
from worker.decoding.wire import any_decoder
from worker.events.records import Fault
from worker.settings import SchemaRegistrySettings

SCHEMA = Schema(
    id_field="id", time_field="at", time_zone="Asia/Tokyo", numbers=("amount", "tip"), categories=("tags.shop",)
)
ANY_NUMBER = MONEY | {"precision": 64, "scale": 127}
NOON_IN_TOKYO = 1773457200_000


@pytest.fixture(scope="module")
def registry():
    with schema_registry() as server:
        yield server


@pytest.fixture(scope="module")
def decoder(registry):
    return any_decoder(SCHEMA, Transcoder(SchemaRegistrySettings(url=registry.url)))


@pytest.fixture
def read(decoder):
    """The events, and each as an alert shows it. Those must give the same features."""

    def read(*values):
        decoded = decoder.decode(records_of(values))
        assert decoded.refusals == []
        shown = list(map(decoded.events.as_json, values))
        batch, singly = decoded.events, EventDecoder(SCHEMA).decode(records_of(shown)).events
        columns = ([each.ids, each.times, each.features.numbers, each.features.categories] for each in (batch, singly))
        np.testing.assert_equal(*columns)
        return batch, list(map(json.loads, shown))

    return read


def avro(kind, value):
    fastavro.schemaless_writer(written := BytesIO(), kind, value)
    return written.getvalue()


def unscaled(number):
    return avro("bytes", number.to_bytes(number.bit_length() // 8 + 1, signed=True))


@pytest.mark.parametrize(
    ("field", "sent"),
    [
        ({"type": ANY_NUMBER}, unscaled(10**127)),
        ({"type": MONEY | {"scale": -127, "precision": 0}}, unscaled(5)),
        ({"type": MONEY | {"scale": "two"}}, unscaled(5)),
        ({"type": {"type": "bytes", "logicalType": "decimal"}}, unscaled(5)),
        ({"type": MONEY | {"type": "fixed", "name": "Short", "size": 4, "precision": 38}}, bytes(4)),
        ({"type": {"type": "fixed", "name": "Short", "size": 4, "logicalType": "duration"}}, bytes(4)),
        ({"type": "string", "default": None}, avro("string", "a")),
        ({"type": "long", "default": "0"}, avro("long", 5)),
        ({"type": ["null", "long"], "default": "null", "aliases": "old"}, b"\0"),
        ({"type": {"type": "array", "items": avro_record("Item", n="int")}, "default": None}, b"\0"),
        ({"type": {"type": "enum", "name": "Kind", "symbols": ["3-D Secure"], "default": "none"}}, b"\0"),
        ({"type": {"type": {"type": "long"}}}, avro("long", 5)),
    ],
    ids=count(),
)
def test_an_avro_field_that_the_model_does_not_read_harms_nothing(registry, read, field, sent):
    fields = [{"name": "unread", **field}, {"name": "amount", "type": "double"}]
    events, _ = read(register(registry, avro_record("Payment") | {"fields": fields}) + sent + struct.pack("<d", 2))
    assert events.features.numbers[0, 0] == 2


def test_decimals_with_no_fixed_scale_are_read_without_their_padding(registry, read):
    head = register(registry, avro_record("Payment", id=ANY_NUMBER, amount=ANY_NUMBER, tip=ANY_NUMBER))
    events, shown = read(head + unscaled(1200 * 10**127) + unscaled(-125 * 10**126) + unscaled(0))
    assert (events.ids.tolist(), events.features.numbers.tolist()) == ([b"1200"], [[-12.5, 0]])
    assert shown == [{"id": "1200", "amount": "-12.5", "tip": "0"}]


def test_a_union_of_referenced_avro_schemas(registry, read):
    tags = avro_record("Tags", shop="string") | {"namespace": "bank"}
    payment = register(
        registry, avro_record("bank.Payment", amount="double", tags="Tags"), tags=register(registry, tags)
    )
    refund = register(registry, avro_record("bank.Refund", amount=MONEY | {"precision": 38}))
    head = register(registry, ["bank.Payment", "bank.Refund"], payment=payment, refund=refund)
    too_long_for_a_batch = unscaled(10**20)
    events, shown = read(
        head + b"\0" + struct.pack("<d", 2) + avro("string", "web"), head + b"\2" + too_long_for_a_batch
    )
    assert events.features.numbers[:, 0].tolist() == [2, 1e18]
    assert shown == [{"amount": 2, "tags": {"shop": "web"}}, {"amount": f"{10**18}.00"}]


@pytest.mark.parametrize(("unit", "per_ms"), [("millis", 1), ("micros", 10**3), ("nanos", 10**6)])
@pytest.mark.parametrize(("clock", "hours_ahead"), [("timestamp", 0), ("local-timestamp", 9)])
def test_a_local_timestamp_is_in_the_time_zone_of_the_events(registry, read, clock, hours_ahead, unit, per_ms):
    kind = {"type": "long", "logicalType": f"{clock}-{unit}"}
    head = register(registry, avro_record("Payment", at=kind, amount="double"))
    events, _ = read(head + avro("long", (NOON_IN_TOKYO + hours_ahead * 3_600_000) * per_ms) + struct.pack("<d", 2))
    assert events.times.tolist() == [NOON_IN_TOKYO]


_ENTRY = f'nested_type {{ name: "TagsEntry" {proto_fields(("key", "string"), ("value", "string"))} %s }}'
_FIELDS = proto_fields(
    ("amount", "double"),
    ("tip", "double", "proto3_optional: true oneof_index: 0"),
    ("tags", ".Payment.TagsEntry", "label: LABEL_REPEATED"),
    ("at", ".google.protobuf.Timestamp"),
)
PAYMENT = message_type(
    "Payment",
    timestamp_pb2,
    f"""name: "payment.proto" syntax: "proto3" dependency: "google/protobuf/timestamp.proto" message_type {{
    name: "Payment" {_FIELDS} oneof_decl {{ name: "_tip" }} {_ENTRY % "options { map_entry: true }"} }}""",
)
AS_ENTRIES = "repeated .Payment.TagsEntry tags = 3; message TagsEntry { %s string key = 1; string value = 2; }"


def protobuf(head, **event):
    return head + b"\0" + json_format.ParseDict(event, PAYMENT()).SerializeToString()


def proto_text(fields, imports=""):
    return f'syntax = "proto3"; {imports} message Payment {{ double amount = 1; {fields} }}'


def describe(registry, head, *fields, more=""):
    """Has the registry answer with a descriptor that keeps less than the text says."""
    file = f'syntax: "proto3" message_type {{ name: "Payment" {proto_fields(("amount", "double"), *fields)} {more} }}'
    serialized = text_format.Parse(file, FileDescriptorProto()).SerializeToString()
    registry.descriptors[int.from_bytes(head)] = b64encode(serialized).decode()


def test_protobuf_text_with_imports(registry, read):
    tags = register(registry, 'syntax = "proto3"; package bank; message Tags { string shop = 1; }')
    common = register(registry, 'syntax = "proto3"; import public "bank/tags.proto";', **{"bank/tags.proto": tags})
    imports = 'import "common.proto"; import "google/protobuf/timestamp.proto"; import "confluent/meta.proto";'
    fields = 'bank.Tags tags = 3; google.protobuf.Timestamp at = 4 [(confluent.field_meta).doc = "when"];'
    head = register(registry, proto_text(fields, imports), **{"common.proto": common})
    events, shown = read(protobuf(head, amount=2, tags={"web": ""}, at="2026-03-14T03:00:00Z"))
    assert (events.times.tolist(), events.features.categories[0].tolist()) == ([NOON_IN_TOKYO], [b"web"])
    assert shown == [{"amount": 2, "tags": {"shop": "web"}, "at": "2026-03-14T03:00:00Z"}]


@pytest.mark.parametrize("described", [False, True])
def test_protobuf_text_with_an_optional_field(registry, read, described):
    head = register(registry, proto_text(f"optional double tip = 2; /* {described} */"))
    if described:
        describe(registry, head, ("tip", "double", "proto3_optional: true"))
    events, _ = read(protobuf(head, amount=2), protobuf(head, amount=2, tip=0))
    np.testing.assert_array_equal(events.features.numbers, [[2, np.nan], [2, 0]])


@pytest.mark.parametrize("described", [False, True])
@pytest.mark.parametrize(
    "tags", ["map<string, string> tags = 3;", AS_ENTRIES % "option map_entry = true;", AS_ENTRIES % ""]
)
def test_protobuf_text_with_a_map(registry, read, tags, described):
    """The last two are how a map is printed if a serializer registered it as a descriptor."""
    head = register(registry, proto_text(f"double tip = 2; {tags} /* {described} */"))
    if described and tags.startswith("map"):
        describe(registry, head, ("tip", "double"), ("tags", ".map<string, string>"))
    elif described:
        entries = "tags", ".Payment.TagsEntry", "label: LABEL_REPEATED"
        describe(registry, head, ("tip", "double"), entries, more=_ENTRY % "")
    events, shown = read(protobuf(head, amount=2, tags={"shop": "web"}))
    assert (events.features.categories[0].tolist(), shown[0]["tags"]) == ([b"web"], {"shop": "web"})


def test_protobuf_text_that_cannot_be_compiled_gives_dead_letters_that_say_why(registry, decoder):
    head = register(registry, proto_text("", 'import "lost.proto";'))
    (refusal,) = decoder.decode(records_of([protobuf(head, amount=2)])).refusals
    assert (refusal.fault, "lost.proto" in refusal.reason) == (Fault.UNKNOWN_SCHEMA, True)
