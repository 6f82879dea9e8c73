"""Records that confluent-kafka's serializers wrote, read as the worker reads them."""

import json
import math
import time
from base64 import b64encode

import numpy as np
import pytest
from confluent_kafka.schema_registry import Schema as Registered
from confluent_kafka.schema_registry import SchemaReference
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import timestamp_pb2, wrappers_pb2
from hypothesis import given
from hypothesis import strategies as st

from crad_models import Schema
from tests.batches import records_of
from tests.schema_registry import (
    MONEY,
    TIMESTAMP,
    as_avro,
    as_protobuf,
    avro_record,
    message_type,
    proto_fields,
    schema_registry,
    with_avro_types,
)
from worker.decoding.transcoder import Transcoder
from worker.decoding.wire import any_decoder
from worker.errors import CradError, UnavailableError
from worker.events.records import Fault
from worker.settings import SchemaRegistrySettings

SCHEMA = Schema(time_field="at", numbers=("amount", "tip", "tries", "hour(at)"), categories=("card.kind",))
PLAIN = avro_record("Payment", event_id="long", amount="double")
CARD = f"""name: "card.proto" package: "bank" syntax: "proto3"
    enum_type {{ name: "Kind" value {{ name: "DEBIT" number: 0 }} value {{ name: "CREDIT" number: 1 }} }}
    message_type {{ name: "Card" {proto_fields(("kind", ".bank.Kind"))} }}"""
FIELDS = proto_fields(
    ("event_id", "uint64"),
    ("amount", ".confluent.type.Decimal"),
    ("tip", ".google.protobuf.DoubleValue"),
    ("tries", "int32"),
    ("at", ".google.protobuf.Timestamp"),
    ("card", ".bank.Card"),
    ("tags", "string", "label: LABEL_REPEATED"),
)
PAYMENT = message_type(
    "shop.Outer.Payment",
    *(timestamp_pb2, wrappers_pb2, decimal_pb2, CARD),
    f"""name: "payment.proto" package: "shop" syntax: "proto3"
    dependency: ["card.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
        "{decimal_pb2.DESCRIPTOR.name}"]
    message_type {{ name: "Other" }} message_type {{ name: "Outer" nested_type {{ name: "Payment" {FIELDS} }} }}""",
)
FULL = {
    "event_id": 2**64 - 1,
    "amount": {"value": b64encode((-1250).to_bytes(2, signed=True)).decode(), "scale": 2},
    "tip": 0,
    "tries": 3,
    "at": "2026-03-14T09:30:00.250Z",
    "card": {"kind": "CREDIT"},
    "tags": ["a"],
}


@pytest.fixture(scope="module")
def registry():
    with schema_registry() as server:
        yield server


@pytest.fixture(scope="module")
def read(registry):
    decoder = any_decoder(SCHEMA, Transcoder(SchemaRegistrySettings(url=registry.url)))
    return lambda values: decoder.decode(records_of(values))


def test_protobuf_with_imports_nested_types_and_unset_fields(registry, read):
    events = read(as_protobuf(registry, PAYMENT, [FULL, {"event_id": 7, "card": {}}])).events
    assert events.ids.tolist() == [b"18446744073709551615", b"7"]
    np.testing.assert_array_equal(events.features.numbers, [[-12.5, 0, 3, 9], [np.nan, np.nan, 0, np.nan]])
    assert events.features.categories[0].tolist() == [b"CREDIT", b"DEBIT"]
    assert events.times[0] == 1773480600250


def test_avro_with_logical_types_and_a_referenced_schema(registry, read):
    card = avro_record("Card", kind={"type": "enum", "name": "Kind", "symbols": ["DEBIT", "CREDIT"]})
    version = registry.client.register_schema("card", Registered(json.dumps(card), "AVRO"))
    payment = avro_record("Payment", amount=MONEY, at=TIMESTAMP, card=["null", "Card"])
    schema = Registered(json.dumps(payment), "AVRO", [SchemaReference("Card", "card", version)])
    event = {"amount": "12.50", "at": "2026-03-14T09:30:00+02:00", "card": {"kind": "CREDIT"}}
    events = read(as_avro(registry, schema, [with_avro_types(event)])).events
    np.testing.assert_array_equal(events.features.numbers, [[12.5, np.nan, np.nan, 7]])
    assert events.features.categories[0].tolist() == [b"CREDIT"]


def test_a_time_past_the_calendar_in_a_field_that_is_not_read_harms_nothing(registry, read):
    payment = avro_record("Payment", amount="double", expires=TIMESTAMP)
    decoded = read(as_avro(registry, payment, [{"amount": 2.0, "expires": 2**63 - 1}]))
    assert (decoded.events.features.numbers[0, 0], decoded.refusals) == (2, [])


def test_versions_and_formats_mix_in_one_batch(registry, read):
    def version(*fields):
        file = f'name: "p.proto" syntax: "proto3" message_type {{ name: "P" {proto_fields(*fields)} }}'
        return message_type("P", file)

    framed = Registered("{}", "JSON")
    newer = avro_record("Payment", note="string", tip=["null", "float"], amount="int", event_id="string")
    decoded = read(
        [
            *as_avro(registry, PLAIN, [{"event_id": 1, "amount": 1.0}]),
            *as_avro(registry, newer, [{"note": "x", "tip": 0.5, "amount": 2, "event_id": "2"}]),
            *as_protobuf(registry, version(("amount", "double")), [{"amount": 3}]),
            *as_protobuf(registry, version(("amount", "double"), ("tip", "float")), [{"amount": 4, "tip": 0.25}]),
            None,
            b'{"event_id": "json", "amount": 5}',
            b'\0%s{"event_id": "framed", "amount": 6}' % registry.client.register_schema("j", framed).to_bytes(4),
        ]
    )
    assert decoded.events.ids.tolist() == [b"1", b"2", b"transactions:0:2", b"transactions:0:3", b"json", b"framed"]
    np.testing.assert_array_equal(decoded.events.features.numbers[:, 0], [1, 2, 3, 4, 5, 6])
    np.testing.assert_array_equal(decoded.events.features.numbers[:, 1], [np.nan, 0.5, np.nan, 0.25, np.nan, np.nan])
    assert (decoded.tombstones, decoded.refusals) == (1, [])


def test_what_cannot_be_read_is_refused_with_the_bytes_that_were_sent(registry, read):
    amounts = (1.0, math.inf, math.nan)
    good, infinite, nan = as_avro(registry, PLAIN, [{"event_id": 1, "amount": each} for each in amounts])
    (link,) = as_avro(registry, avro_record("Link", next=["null", "Link"]), [{"next": None}])
    wanted = {
        good[:-1]: (Fault.MALFORMED, "do not fit its schema"),
        good + b"x": (Fault.MALFORMED, "do not fit its schema"),
        link[:5] + b"\x02" * 500_000: (Fault.MALFORMED, "do not fit its schema"),
        b"\0\0": (Fault.MALFORMED, "too short"),
        b"\0\xff\xfe\1\2junk": (Fault.MALFORMED, "no schema's id"),
        b"\0\0\0\x03\xe7x": (Fault.UNKNOWN_SCHEMA, "its schema is 999, but"),
        good + bytes(2**20): (Fault.TOO_LARGE, "larger than 1 MiB"),
        infinite: (Fault.INVALID_FIELD, "`amount` must be finite"),
        nan: (Fault.INVALID_FIELD, "`amount` must be finite"),
    }
    decoded = read([*wanted, good])
    assert (len(decoded.events), len(decoded.refusals)) == (1, len(wanted))
    for refusal in decoded.refusals:
        fault, words = wanted[refusal.value]
        assert (refusal.fault, words in refusal.reason) == (fault, True)


@pytest.fixture(scope="module")
def heads(registry):
    return [as_avro(registry, PLAIN, [{"event_id": 1, "amount": 1}])[0], as_protobuf(registry, PAYMENT, [FULL])[0]]


@given(st.integers(0, 1), st.integers(5, 60), st.binary(max_size=8))
def test_damaged_bytes_give_one_event_or_one_refusal(read, heads, which, at, damage):
    decoded = read([heads[which][:at] + damage + heads[which][at + len(damage) :]])
    assert len(decoded.events) + len(decoded.refusals) == 1


@pytest.mark.parametrize("failure", ["hang up", 503, 401, 404])
def test_a_registry_that_fails_refuses_nothing_and_is_asked_again(registry, heads, monkeypatch, failure):
    transcoder = Transcoder(SchemaRegistrySettings(url=registry.url.replace("//", "//user:hunter2@")))
    known = transcoder.as_json(heads[0])
    monkeypatch.setattr(registry, "failure", failure)
    with pytest.raises(UnavailableError, match="the Schema Registry") as error:
        transcoder.as_json(heads[1])
    assert "hunter2" not in str(error.value)
    assert transcoder.as_json(heads[0]) == known
    assert transcoder.problem()

    later = time.monotonic() + 60
    monkeypatch.setattr(registry, "failure", None)
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert transcoder.problem() is None
    assert json.loads(transcoder.as_json(heads[1]))["tries"] == 3


def test_with_no_registry_the_reason_says_to_set_one(heads):
    (refusal,) = any_decoder(SCHEMA, Transcoder(SchemaRegistrySettings())).decode(records_of(heads[:1])).refusals
    assert "set schema_registry.url" in refusal.reason


def test_a_wrong_option_is_named(registry):
    with pytest.raises(CradError, match=r"options is wrong: .*basic\.auth\.user"):
        Transcoder(SchemaRegistrySettings(url=registry.url, options={"basic.auth.user": "me"}))
