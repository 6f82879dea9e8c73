import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crad_models import Schema
from tests.batches import records_of
from worker.events.decoding import EventDecoder
from worker.events.records import Fault

LONG_NAME = "a name that is far longer than thirty-one bytes, with é in it"
DECODER = EventDecoder(Schema(numbers=("amount", LONG_NAME), categories=("shop",)))


def decode(*values):
    return DECODER.decode(records_of(values))


def good(name):
    return b'{"event_id": "%s", "amount": 1}' % name.encode()


def as_text(value):
    return b"" if value is None else value.encode() if isinstance(value, str) else json.dumps(value).encode()


words = st.text(st.characters(categories=["L"]), min_size=1, max_size=30)
whole = st.integers(-(10**12), 10**12)
events = st.fixed_dictionaries(
    {
        "event_id": words | st.integers(-(2**70), 2**70) | st.sampled_from([2**64 - 1, -(2**63), -32, -33, 127, 128]),
        "amount": st.floats(-1e38, 1e38) | whole | st.booleans(),
    },
    optional={
        LONG_NAME: st.none() | st.floats(-10, 10),
        "shop": st.none() | words | whole | st.booleans(),
        "extra": st.recursive(
            st.none() | st.text(), lambda inner: st.lists(inner) | st.dictionaries(words, inner), max_leaves=4
        ),
    },
)
junk = st.sampled_from(
    [
        b"",
        b" ",
        b"5",
        b"[]",
        b"null",
        b"}",
        b'{"extra":',
        b'{"extra": [',
        b"]}",
        b'"',
        b"\xff\xfe",
        good("x") + good("y"),
    ]
)


@given(st.lists(events | junk | st.none(), min_size=1, max_size=20), st.sampled_from([None, 2]))
def test_every_record_gives_exactly_its_own_row(items, indent):
    decoded = decode(*(json.dumps(each, indent=indent).encode() if isinstance(each, dict) else each for each in items))
    wanted = {offset: each for offset, each in enumerate(items) if isinstance(each, dict)}

    assert [decoded.events.records.source(row).offset for row in range(len(decoded.events))] == list(wanted)
    assert decoded.events.ids.tolist() == [as_text(each["event_id"]) for each in wanted.values()]
    assert decoded.events.features.categories[0].tolist() == [as_text(each.get("shop")) for each in wanted.values()]
    numbers = np.array([[each["amount"], each.get(LONG_NAME)] for each in wanted.values()], float).reshape(-1, 2)
    np.testing.assert_array_equal(decoded.events.features.numbers, numbers)
    assert [refusal.value for refusal in decoded.refusals] == [each for each in items if isinstance(each, bytes)]
    assert decoded.tombstones == items.count(None)


@pytest.mark.parametrize(
    "bad",
    [
        [good("x") + good("y"), b""],
        [b'{"event_id": "x", "amount":', b"}"],
        [b'{"event_id": "x", "amount": 1, "extra":', b"}", good("y") + b" 1 " + good("z")],
    ],
)
def test_records_that_add_up_to_valid_json_do_not_shift_rows(bad):
    decoded = decode(good("a"), *bad, good("b"))
    assert decoded.events.ids.tolist() == [b"a", b"b"]
    assert [refusal.value for refusal in decoded.refusals] == bad


@pytest.mark.parametrize(
    ("value", "fault", "words"),
    [
        (b'{"amount": "twelve"}', Fault.INVALID_FIELD, "`amount`"),
        (b'{"amount": "NaN"}', Fault.INVALID_FIELD, "`amount` must be finite"),
        (b'{"amount": "-inf"}', Fault.INVALID_FIELD, "`amount` must be finite"),
        (b'{"amount": 1e39}', Fault.INVALID_FIELD, "`amount` must be finite"),
        (b'{"amount": NaN}', Fault.MALFORMED, "not one JSON object"),
        (b'{"amount": 1, "shop": {}}', Fault.INVALID_FIELD, "`shop`"),
        (good("x" * 257), Fault.INVALID_FIELD, "`event_id` must be at most 256 bytes"),
        (b'{"event_id": "x", "renamed": 1}', Fault.NO_FEATURES, "`amount`"),
        (b'{"amount": 1, "extra": ' + b"[" * 100_000, Fault.MALFORMED, "nested too deeply"),
    ],
    ids=range(9),
)
def test_a_refusal_says_why(value, fault, words):
    decoded = decode(good("a"), value)
    (refusal,) = decoded.refusals
    assert (refusal.fault, refusal.source.offset, len(decoded.events)) == (fault, 1, 1)
    assert words in refusal.reason


def test_a_number_may_be_spelled_as_files_spell_it():
    decoded = decode(*(b'{"shop": "a", "amount": "%s"}' % text for text in (b"12.50", b"07", b" .5", b"", b"N/A")))
    np.testing.assert_array_equal(decoded.events.features.numbers[:, 0], [12.5, 7, 0.5, np.nan, np.nan])


def test_an_event_with_no_id_is_named_by_its_place_and_counted():
    decoded = decode(good("a"), b'{"amount": 1}')
    assert decoded.events.ids.tolist() == [b"a", b"transactions:0:1"]
    assert decoded.missing == {"amount": 0, LONG_NAME: 2, "shop": 2, "event_id": 1}


def test_a_long_category_is_cut_between_characters():
    (shop,) = decode(json.dumps({"shop": "x" + "é" * 40_000}).encode()).events.features.categories[0]
    assert shop.decode() == "x" + "é" * 63


def test_wide_events_in_a_very_large_batch():
    names = [f"v{index}" for index in range(20)]
    values = [json.dumps({"event_id": row, names[row % 20]: row}).encode() for row in range(66_000)]
    events = EventDecoder(Schema(numbers=names)).decode(records_of(values)).events
    np.testing.assert_array_equal(np.nansum(events.features.numbers, axis=1), np.arange(66_000))
    assert events.ids[-1] == b"65999"
