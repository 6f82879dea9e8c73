"""Record batches built by kafka-python's own encoder."""

from kafka.record.default_records import DefaultRecordBatchBuilder

from worker.stream.record_batches import Cutter, RecordBatch


def record_batch(records, codec=0, base_offset=0, first_wanted=0):
    """`records` are (key, value) pairs."""
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, batch_size=2**30)
    for delta, (key, value) in enumerate(records):
        builder.append(delta, 1000 + delta, key, value, [("trace", b"x")] * (delta % 2))
    data = builder.build()
    return RecordBatch(data, data[22] & 7, len(records), 0, base_offset, first_wanted, 1000, False)


def records_of(values, keys=None):
    batch = record_batch(list(zip(keys or [None] * len(values), values, strict=True)))
    (micro_batch,) = Cutter("transactions", max_events=10**6).micro_batches([batch])
    return micro_batch.records
