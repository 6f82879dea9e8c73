"""Record batches built by kafka-python's own encoder."""

from crc32c import crc32c
from kafka.record.default_records import DefaultRecordBatchBuilder

from worker.stream.batch_parser import BatchParser
from worker.stream.runs import find_runs


def record_batch(records, codec=0, base_offset=0):
    """`records` are (key, value) pairs."""
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, batch_size=2**30)
    for delta, (key, value) in enumerate(records):
        builder.append(delta, 1000 + delta, key, value, [("trace", b"x")] * (delta % 2))
    return bytearray(base_offset.to_bytes(8)) + builder.build()[8:]


def resealed(batch):
    """With the length and checksum that its bytes now have."""
    batch[8:12], batch[17:21] = (len(batch) - 12).to_bytes(4), crc32c(batch[21:]).to_bytes(4)
    return batch


def runs_of(batches, first_wanted=0):
    return list(find_runs(memoryview(b"".join(batches)), 0, first_wanted)[0])


def records_of(values, keys=None):
    batch = record_batch(list(zip(keys or [None] * len(values), values, strict=True)))
    (micro_batch,) = BatchParser("transactions", max_events=10**6).micro_batches(runs_of([batch]))
    return micro_batch.records
