from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.batches import record_batch
from worker.events.records import KEY_SIZE, KEY_START, OFFSET, VALUE_SIZE, VALUE_START, Fault
from worker.stream.compression import LARGEST_BATCH
from worker.stream.record_batches import HEADER_SIZE, Cutter

maybe_bytes = st.none() | st.binary(max_size=20) | st.just(b"long" * 100)
pairs = st.lists(st.tuples(maybe_bytes, maybe_bytes), min_size=1, max_size=12)


def cut(batches, max_events=1000):
    micro_batches = list(Cutter("t", max_events).micro_batches(batches))
    assert all(len(each.records) <= max_events for each in micro_batches)
    rows = [
        (
            records.table[row, OFFSET],
            records.key(row),
            None if records.table[row, VALUE_SIZE] < 0 else records.value(row),
        )
        for records, _ in micro_batches
        for row in range(len(records))
    ]
    return rows, [refusal for each in micro_batches for refusal in each.refusals]


@given(st.lists(st.tuples(pairs, st.integers(0, 4)), max_size=5), st.integers(0, 15), st.integers(1, 30))
def test_it_gives_back_what_kafka_python_encoded(contents, first_wanted, max_events):
    batches = [record_batch(each, codec, 100 * index, first_wanted) for index, (each, codec) in enumerate(contents)]
    written = [(100 * index + at, *pair) for index, (each, _) in enumerate(contents) for at, pair in enumerate(each)]
    assert cut(batches, max_events) == ([row for row in written if row[0] >= first_wanted], [])


@given(pairs, st.integers(0, 4), st.data())
def test_a_damaged_batch_stays_within_its_bytes_and_spares_its_neighbours(records, codec, data):
    batch = record_batch(records, codec)
    for _ in range(data.draw(st.integers(1, 4))):
        batch.data[data.draw(st.integers(HEADER_SIZE, len(batch.data) - 1))] = data.draw(st.integers(0, 255))
    batch = batch._replace(size=batch.size + data.draw(st.sampled_from([0, 0, 1, -1, 2**31 - 99, -99])))
    batches = [record_batch([(None, b"before")]), batch, record_batch([(None, b"after")])]

    rows, _ = cut(batches)
    assert (rows[0][2], rows[-1][2]) == (b"before", b"after")
    for each, _ in Cutter("t", 1000).micro_batches([batch]):
        for start, size in ((KEY_START, KEY_SIZE), (VALUE_START, VALUE_SIZE)):
            assert (each.table[:, start] + each.table[:, size] <= len(each.data)).all()
            assert (each.table[:, size] >= -1).all()


def test_a_batch_that_is_cut_short_is_refused_with_its_bytes():
    batch = record_batch([(None, b"first value"), (None, b"second value")], base_offset=7)
    rows, (refusal,) = cut([batch._replace(data=batch.data[:-3])])
    assert (rows, refusal.fault, refusal.source.offset, refusal.value) == (
        [],
        Fault.UNREADABLE_BATCH,
        7,
        batch.data[:-3],
    )


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_that_expands_past_the_limit_is_refused(codec):
    rows, (refusal,) = cut([record_batch([(None, bytes(LARGEST_BATCH))], codec), record_batch([(None, b"next")])])
    assert "over 64 MiB" in refusal.reason
    assert rows == [(0, None, b"next")]


def test_a_run_of_refused_batches_is_handed_over_a_few_at_a_time():
    queue = deque([record_batch([(None, b"value")])._replace(damage="too large")] * 97)
    assert len(next(Cutter("t", 100).drain(queue)).refusals) == 97 - len(queue) == 4
