import os
from collections import Counter
from contextlib import closing

from worker.events.records import Message
from worker.stream import producer as module
from worker.stream.producer import ReliableProducer, open_producer


def test_batches_that_the_broker_finds_too_large_are_split_and_all_arrive(real):
    real.create_input(1, {"max.message.bytes": "20000"})
    values = [os.urandom(500) for _ in range(200)]
    with closing(ReliableProducer(real.settings.kafka)) as outbox:
        outbox.deliver(Message(real.topics.input, b"key", value) for value in values)
    assert [each.value() for each in real.client.read(real.topics.input)] == values


def test_a_record_that_is_refused_after_a_split_never_passes_for_delivered(real):
    real.create_input(1, {"max.message.bytes": "20000"})
    values = [os.urandom(30_000 if number == 40 else 100) for number in range(50)]
    producer = open_producer(real.settings.kafka)
    try:
        results = list(producer.send_all(Message(real.topics.input, b"key", value) for value in values))
        while not results[40].is_done:  # The test's time limit ends this.
            real.client.read(real.topics.input)
    finally:
        producer.abandon()
    arrived = {each.value() for each in real.client.read(real.topics.input)}
    assert results[40].failed()
    assert all(value in arrived for value, result in zip(values, results, strict=True) if result.succeeded())


def test_a_record_that_is_refused_at_each_try_does_not_repeat_its_neighbours(real, monkeypatch):
    tries, connect = [], ReliableProducer._connect
    monkeypatch.setattr(module, "_RETRY_SECONDS", 1)
    monkeypatch.setattr(ReliableProducer, "_connect", lambda self: tries.append(self) or connect(self))
    real.create_input(1, {"max.message.bytes": "20000"})
    values = [os.urandom(30_000 if number == 9 else 100) for number in range(10)]
    with closing(ReliableProducer(real.settings.kafka)) as outbox:
        outbox.send(Message(real.topics.input, b"key", value) for value in values)
        while len(tries) < 5:
            assert not outbox.wait(0.1)
    arrived = Counter(each.value() for each in real.client.read(real.topics.input))
    assert arrived.keys() == set(values[:9])
    assert max(arrived.values()) == 1


def test_a_key_goes_where_a_java_client_would_send_it(real):
    real.create_input(7)
    keys = [b"card-%d" % number**3 for number in range(100)]
    real.send([(key, b"theirs") for key in keys], partitioner="murmur2")
    with closing(ReliableProducer(real.settings.kafka)) as producer:
        producer.deliver(Message(real.topics.input, key, b"ours") for key in keys)
    places = Counter((each.key(), each.partition()) for each in real.client.read(real.topics.input))
    assert list(places.values()) == [2] * len(keys)
