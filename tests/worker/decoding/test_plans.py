"""Plans read random events, whole and damaged, as fastavro and protobuf do."""

import json
import math
import random
import struct
from datetime import UTC, datetime
from decimal import Decimal
from itertools import product

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema as Registered
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import timestamp_pb2, wrappers_pb2

from crad_models import Schema, load_model
from tests.batches import records_of
from tests.schema_registry import MONEY, as_avro, as_protobuf, avro_record, message_type, proto_fields, schema_registry
from worker.decoding.decoder import EventDecoder
from worker.decoding.transcoder import Transcoder, Unreadable
from worker.decoding.wire import any_decoder
from worker.events.records import OFFSET, Fault
from worker.outputs.alerts import AlertWriter
from worker.settings import SchemaRegistrySettings, Settings

NAMES = ("id", "at", "x", "c", "unread")
KEYS = (b"x", b"c", b"in", b"in.c", b"in.cc", b"i", b"")
SCHEMA = Schema(
    id_field="id", time_field="at", time_zone="Asia/Tokyo", numbers=("x", "in.x"), categories=("c", "in.c", "in.in.c")
)
TEXTS = (
    "",
    "a",
    "12.50",
    "07",
    "NA",
    "nan",
    " né ",
    "2026-03-14T09:30:00",
    "1773480600",
    "é" * 100,
    "b" * 1100,
    "{" * 99,
)
INTEGERS = (0, 1, -1, 300, 20_526, 1773480600, 1773480600250, 1773480600250999, 2**53 + 1, 2**63 - 1, -(2**63))
FLOATS = (0.0, -0.0, 1.0, 0.1, -12.5, 1773480600.25, 3e38, math.inf, math.nan)
TIMESTAMPS = ("timestamp-millis", "timestamp-micros", "local-timestamp-millis", "local-timestamp-micros")
LOGICAL = [
    *({"type": "long", "logicalType": each} for each in TIMESTAMPS),
    *({"type": "int", "logicalType": each} for each in ("date", "time-millis", "unheard-of")),
    {"type": "string", "logicalType": "uuid"},
    MONEY,
]
SCALARS = "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool string bytes"
KNOWN = (".google.protobuf.Timestamp", ".confluent.type.Decimal", ".Kind", ".google.protobuf.DoubleValue")


@pytest.fixture(scope="module")
def registry():
    with schema_registry() as server:
        yield server


@pytest.fixture(scope="module")
def transcoder(registry):
    return Transcoder(SchemaRegistrySettings(url=registry.url))


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def long(value):
    return varint(value << 1 ^ value >> 63)


def unscaled(rng):
    return rng.choice([0, 1250, -1, -129, 10**12 - 1, 10**12, 10**17 + 1]).to_bytes(8, signed=True)


def avro_type(rng, name):
    """Mostly one that suits the field."""
    own = f"T{rng.getrandbits(40)}"
    suited = {"id": ["string", "long"], "at": LOGICAL[:5], "x": ["double", "float", MONEY], "c": ["string", "boolean"]}
    others = ["null", "boolean", "int", "long", "float", "double", "bytes", "string", *LOGICAL]
    others += [{"type": "enum", "name": own, "symbols": ["A", "BB"]}] * 3
    others += [MONEY | {"type": "fixed", "name": own, "size": 8}]
    many = [{"type": "array", "items": ["null", "Event", "string"]}, {"type": "map", "values": "double"}]
    kind = rng.choice(suited.get(name, many) if rng.random() < 0.7 else others + many)
    return rng.choice([kind, ["null", kind], [kind, "int"]]) if kind not in ("null", "int") else kind


def avro_schema(rng, name="Event", depth=0):
    fields = {each: avro_type(rng, each) for each in rng.sample(NAMES, 4)}
    if depth < 2:
        inner = avro_schema(rng, f"In{depth}", depth + 1)
        fields["in"] = rng.choice([inner, ["null", inner], {"type": "map", "values": avro_type(rng, rng.choice("xc"))}])
    return avro_record(name, **fields)


def avro_bytes(rng, schema):
    """Written by hand, to have values and kinds of block that no serializer writes."""
    if isinstance(schema, list):
        branch = rng.choice([index for index, each in enumerate(schema) if each != "Event"])
        return long(branch) + avro_bytes(rng, schema[branch])
    kind = schema if isinstance(schema, str) else schema["type"]
    if kind == "record":
        return b"".join(avro_bytes(rng, field["type"]) for field in schema["fields"])
    if kind in ("array", "map"):
        keys = [long(len(key)) + key if kind == "map" else b"" for key in rng.sample(KEYS, rng.randint(1, 3))]
        items = [b"".join(key + avro_bytes(rng, schema.get("items") or schema["values"]) for key in keys) for _ in "12"]
        blocks = [long(len(keys)) + items[0], long(-len(keys)) + long(len(items[1])) + items[1]]
        return b"".join(rng.sample(blocks, rng.choice([0, 1, 1, 2]))) + b"\0"
    if kind in ("string", "bytes"):
        content = rng.choice(TEXTS).encode() if kind == "string" else unscaled(rng)[rng.choice([0, 6, 8]) :]
        return long(len(content)) + content
    if kind in ("float", "double"):
        return struct.pack(f"<{kind[0]}", rng.choice(FLOATS))
    simple = {"null": b"", "boolean": bytes([rng.randrange(2)]), "enum": long(rng.randrange(2)), "fixed": unscaled(rng)}
    return simple.get(kind, long(rng.choice(INTEGERS)))


def avro_values(rng, registry):
    schema = avro_schema(rng)
    head = b"\0" + registry.client.register_schema("random", Registered(json.dumps(schema), "AVRO")).to_bytes(4)
    return [head + avro_bytes(rng, schema) for _ in range(60)]


def protobuf_values(rng, registry):
    def message(name, *inner):
        suited = {"id": ["string", "uint64"], "at": KNOWN[:1], "x": ["double", *KNOWN[1::2]], "c": ["string", ".Kind"]}
        any_kind, fields = [*SCALARS.split(), *KNOWN], []
        for each in rng.sample(NAMES, 4):
            fields.append([each, rng.choice(suited.get(each, any_kind) if rng.random() < 0.6 else any_kind)])
        for field in fields[2:]:
            field.append("oneof_index: 0")
        fields[0].append("label: LABEL_REPEATED" * (rng.random() < 0.1))
        return f'message_type {{ name: "{name}" {proto_fields(*fields, *inner)} oneof_decl {{ name: "one" }} }}'

    entry = proto_fields(("key", "string"), ("value", rng.choice(["string", "sint32", ".In", *KNOWN])))
    inner = rng.choice([("in", ".In"), ("in", ".InEntry", "label: LABEL_REPEATED")])
    messages = [message("Event", inner), message("In", ("in", ".Last")), message("Last")]
    messages.append(f'message_type {{ name: "InEntry" {entry} options {{ map_entry: true }} }}')
    rng.shuffle(messages)
    modules = timestamp_pb2, wrappers_pb2, decimal_pb2
    file = f"""name: "random.proto" syntax: "{rng.choice(["proto2", "proto3"])}" {" ".join(messages)}
        dependency: {[module.DESCRIPTOR.name for module in modules]}
        enum_type {{ name: "Kind" value {{ name: "A" number: 0 }} value {{ name: "BB" number: 1 }} }}"""
    kind = message_type("Event", *modules, file)
    (head,) = as_protobuf(registry, kind, [{}])
    return [head + protobuf_bytes(rng, kind.DESCRIPTOR) for _ in range(60)]


def protobuf_bytes(rng, message):
    """Fields come in any order, and now and then twice."""
    pieces, plain_entry = [varint(999 << 3) + b"\1"], message.name == "InEntry" and rng.random() < 0.95
    chances = [(0.6, 0.6 if each.is_repeated else 0.02) for each in message.fields]
    drawn = [each for each, own in zip(message.fields, chances, strict=True) for one in own if rng.random() < one]
    for field in message.fields if plain_entry else drawn:
        number = rng.choice(INTEGERS[:4] if field.enum_type or field.name in ("scale", "nanos") else INTEGERS)
        if field.type in (field.TYPE_MESSAGE, field.TYPE_STRING, field.TYPE_BYTES):
            content = rng.choice(TEXTS).encode() if field.type == field.TYPE_STRING else unscaled(rng)
            content = rng.choice(KEYS) if field.name == "key" else content
            content = protobuf_bytes(rng, field.message_type) if field.message_type else content
            form, value = 2, varint(len(content)) + content
        elif field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT):
            form, letter = (1, "<d") if field.type == field.TYPE_DOUBLE else (5, "<f")
            value = struct.pack(letter, rng.choice(FLOATS))
        elif field.type in (field.TYPE_FIXED64, field.TYPE_SFIXED64, field.TYPE_FIXED32, field.TYPE_SFIXED32):
            form, size = (1, 8) if field.type in (field.TYPE_FIXED64, field.TYPE_SFIXED64) else (5, 4)
            value = number.to_bytes(8, "little", signed=True)[:size]
        else:
            form, value = 0, varint(number)
        pieces.append(varint(field.number << 3 | form) + value)
    return b"".join(pieces[1:] if plain_entry else rng.sample(pieces, len(pieces)))


def damaged(rng, value):
    at = rng.randrange(5, len(value))
    return value[:at] + rng.choice([rng.randbytes(1), b"\xff" * 9 + b"\0", long(2**40), b""]) + value[at + 1 :]


def outcomes(decoded):
    """By offset."""
    events = decoded.events
    columns = events.ids, events.times, *events.features.numbers.T, *events.features.categories
    rows = zip(events.records.table[:, OFFSET].tolist(), *(each.tolist() for each in columns), strict=True)
    found = {offset: repr([each + 0.0 if isinstance(each, float) else each for each in row]) for offset, *row in rows}
    return found | {each.source.offset: (each.fault, each.reason) for each in decoded.refusals}


@pytest.mark.parametrize("random_values", [avro_values, protobuf_values])
def test_plans_agree_with_the_libraries(registry, transcoder, monkeypatch, random_values):
    decoder, plain, as_json = any_decoder(SCHEMA, transcoder), EventDecoder(SCHEMA), transcoder.as_json
    asked, planned = set(), 0
    monkeypatch.setattr(transcoder, "as_json", lambda value: asked.add(value) or as_json(value))
    for seed in range(40):
        rng = random.Random(seed)
        whole = random_values(rng, registry) + random_values(rng, registry)
        cut = [value[: rng.randrange(1, len(value))] for value in whole[::3]]
        values = [*whole, *cut, *(damaged(rng, value) for value in whole), b'{"x": "1", "c": 5}', b""]
        rng.shuffle(values)
        rewritten = [as_json(value) for value in values]
        wanted = outcomes(plain.decode(records_of([b"" if type(each) is Unreadable else each for each in rewritten])))
        found = outcomes(decoder.decode(records_of(values)))
        assert len(found) == len(values)
        for offset, (value, each) in enumerate(zip(values, rewritten, strict=True)):
            assert found[offset] == (each if type(each) is Unreadable else wanted[offset]), (seed, value, each)
        planned += len(set(whole) - asked)
    assert planned > 1000


def test_an_alert_shows_included_fields_that_the_plan_skipped(registry, transcoder, model_file):
    model = load_model(model_file.read_bytes(), "cpu")
    payment = avro_record("Payment", event_id="string", amount=MONEY, tags={"type": "array", "items": "string"})
    (value,) = as_avro(registry, payment, [{"event_id": "a", "amount": Decimal("9.50"), "tags": ["new"]}])
    decoder = any_decoder(model.detector.schema, transcoder)
    events = decoder.decode(records_of([value])).events
    scores = model.detector.score(events.features)
    scores.kind[:] = 1
    writer = AlertWriter(model, Settings(alerts={"include": ("tags",)}))
    (alert,) = writer.messages(events, scores, datetime.now(UTC))
    assert json.loads(alert.value)["event"] == {"event_id": "a", "amount": "9.50", "tags": ["new"]}


def test_a_field_in_a_map_needs_no_library(registry, transcoder, monkeypatch):
    entry = proto_fields(("key", "string"), ("value", "string"))
    file = f"""name: "map.proto" syntax: "proto3" message_type {{ name: "Event"
        {proto_fields(("in", ".Event.InEntry", "label: LABEL_REPEATED"))}
        nested_type {{ name: "InEntry" {entry} options {{ map_entry: true }} }} }}"""
    events = [{"in": {"other": "a", "x": "2.5", "c": "web"}}, {"in": {"c": "", "x": "7"}}]
    values = as_avro(registry, avro_record("Event", **{"in": {"type": "map", "values": "string"}}), events)
    values += as_protobuf(registry, message_type("Event", file), events)
    monkeypatch.delattr(Transcoder, "as_json")
    features = any_decoder(SCHEMA, transcoder).decode(records_of(values)).events.features
    assert (features.numbers[:, 1].tolist(), features.categories[1].tolist()) == ([2.5, 7] * 2, [b"web", b""] * 2)


def test_text_is_checked_as_python_decodes_it(registry, transcoder):
    (value,) = as_avro(registry, avro_record("Payment", x="double", unread="string"), [{"x": 1, "unread": ""}])
    edges = b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5"
    texts = [bytes(pair) + rest for pair in product(edges, edges) for rest in (b"", b"\x80", b"\xbf\xbf", b"\x80a")]
    decoded = any_decoder(SCHEMA, transcoder).decode(records_of([value[:-1] + long(len(t)) + t for t in texts]))
    valid = [offset for offset, text in enumerate(texts) if text.decode(errors="ignore").encode() == text]
    assert decoded.events.records.table[:, OFFSET].tolist() == valid


def test_a_schema_whose_arrays_need_no_bytes_is_refused(registry, transcoder):
    payment = avro_record("Payment", x="double", nothing={"type": "array", "items": "null"})
    (value,) = as_avro(registry, payment, [{"x": 1, "nothing": []}])
    decoded = any_decoder(SCHEMA, transcoder).decode(records_of([value[:-1] + long(2**60) + b"\0"]))
    assert [(each.fault, "take no bytes" in each.reason) for each in decoded.refusals] == [(Fault.UNKNOWN_SCHEMA, True)]


def test_bytes_that_look_like_brackets_are_not_nesting(registry, transcoder):
    values = as_avro(registry, avro_record("Payment", x="double", note="string"), [{"x": 1, "note": "[" * 200}])
    np.testing.assert_array_equal(
        any_decoder(SCHEMA, transcoder).decode(records_of(values)).events.features.numbers[:, 0], [1]
    )
