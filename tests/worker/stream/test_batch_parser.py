from collections import deque

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.batches import record_batch, resealed, runs_of
from worker.events.records import KEY_SIZE, KEY_START, OFFSET, VALUE_SIZE, VALUE_START, Fault
from worker.stream.batch_parser import BatchParser
from worker.stream.compression import LARGEST_BATCH
from worker.stream.runs import HEADER_SIZE

maybe_bytes = st.none() | st.binary(max_size=20) | st.just(b"long" * 100)
pairs = st.lists(st.tuples(maybe_bytes, maybe_bytes), min_size=1, max_size=12)


def cut(batches, max_events=1000, first_wanted=0):
    micro_batches = list(BatchParser("t", max_events).micro_batches(runs_of(batches, first_wanted)))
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
    batches = [record_batch(each, codec, 100 * index) for index, (each, codec) in enumerate(contents)]
    written = [(100 * index + at, *pair) for index, (each, _) in enumerate(contents) for at, pair in enumerate(each)]
    assert cut(batches, max_events, first_wanted) == ([row for row in written if row[0] >= first_wanted], [])


@given(pairs, st.integers(0, 4), st.data())
def test_a_damaged_batch_stays_within_its_bytes_and_spares_its_neighbours(records, codec, data):
    batch = record_batch(records, codec)
    for _ in range(data.draw(st.integers(1, 4))):
        batch[data.draw(st.integers(HEADER_SIZE, len(batch) - 1))] = data.draw(st.integers(0, 255))
    claimed = len(records) + data.draw(st.sampled_from([0, 0, 1, -1, 2**31 - 99, -99]))
    batch[HEADER_SIZE - 4 : HEADER_SIZE] = claimed.to_bytes(4, signed=True)
    batches = [
        record_batch([(None, b"before" * 50)], codec),
        resealed(batch),
        record_batch([(None, b"after" * 50)], codec),
    ]

    rows, _ = cut(batches)
    assert (rows[0][2], rows[-1][2]) == (b"before" * 50, b"after" * 50)
    for each, _ in BatchParser("t", 1000).micro_batches(runs_of([batch])):
        for start, size in ((KEY_START, KEY_SIZE), (VALUE_START, VALUE_SIZE)):
            assert (each.table[:, start] + each.table[:, size] <= len(each.data)).all()
            assert (each.table[:, size] >= -1).all()


@given(st.lists(pairs, min_size=1, max_size=4), st.data())
def test_damage_anywhere_in_a_response_is_never_read_as_a_record(contents, data):
    response = bytearray().join(record_batch(each, 0, 100 * index) for index, each in enumerate(contents))
    response[data.draw(st.integers(0, len(response) - 1))] = data.draw(st.integers(0, 255))
    rows, _ = cut([response[: data.draw(st.integers(0, len(response)))]])
    assert {row[1:] for row in rows} <= {pair for each in contents for pair in each}


def test_batches_of_one_record_make_one_run_that_a_wrong_checksum_splits():
    batches = [record_batch([(None, b"value")], base_offset=offset) for offset in range(300)]
    assert [run.size for run in runs_of(batches)] == [300]
    batches[100][-2] ^= 1
    assert [(run.size, bool(run.damage)) for run in runs_of(batches)] == [(100, False), (1, True), (199, False)]


def test_a_batch_that_is_cut_short_is_refused_with_its_bytes():
    batch = resealed(record_batch([(None, b"first value"), (None, b"second value")], base_offset=7)[:-3])
    rows, (refusal,) = cut([batch])
    assert (rows, refusal.fault, refusal.source.offset, refusal.value) == ([], Fault.UNREADABLE_BATCH, 7, batch)


@pytest.mark.parametrize(("bad", "holder"), [(0, 0), (3, 1), (4, 2), (6, 2)])
def test_a_malformed_batch_is_refused_in_the_micro_batch_of_the_records_around_it(bad, holder):
    batches = [record_batch([(None, b"value")] * 10, base_offset=10 * number) for number in range(7)]
    batches[bad] = resealed(batches[bad][:-3])
    micro_batches = BatchParser("t", 20).micro_batches(runs_of(batches))
    assert [len(each.refusals) for each in micro_batches] == [place == holder for place in range(3)]


@pytest.mark.parametrize("codec", [1, 2, 3, 4])
def test_a_batch_that_expands_past_the_limit_is_refused(codec):
    rows, (refusal,) = cut([record_batch([(None, bytes(LARGEST_BATCH))], codec), record_batch([(None, b"next")])])
    assert "over 64 MiB" in refusal.reason
    assert rows == [(0, None, b"next")]


def test_a_run_of_refused_batches_is_handed_over_a_few_at_a_time():
    queue = deque([runs_of([record_batch([(None, b"value")])])[0]._replace(damage="too large")] * 97)
    assert len(next(BatchParser("t", 100).drain(queue)).refusals) == 97 - len(queue) == 4


def test_a_run_of_large_batches_is_decompressed_a_few_at_a_time():
    (run,) = runs_of([record_batch([(None, bytes(10 * 2**20))], 4, offset) for offset in range(5)])
    assert [len(each.records) for each in BatchParser("t", 100).micro_batches([run])] == [2, 2, 1]
