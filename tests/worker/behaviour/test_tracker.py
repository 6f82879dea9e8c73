"""The tracker against real Kafka, on topics that are partitioned in many ways. No model is fitted."""

import json
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from confluent_kafka import Producer

from crad_models import Schema
from tests.stored.make import MODEL
from worker.behaviour.files import read_features
from worker.behaviour.tracker import BehaviourTracker
from worker.decoding.decoder import EventDecoder
from worker.errors import CradError
from worker.events.records import records_of
from worker.files.table import Table
from worker.settings import BehaviourSettings, Settings, load_settings
from worker.stream.reader import TopicReader
from worker.telemetry.metrics import ScorerMetrics

SAMPLE = Path(__file__).parents[2] / "stored" / "0.1"
BEHAVIOUR = BehaviourSettings(entity="card", horizons=("1d",)).features()
SCHEMA = Schema(time_field="time", numbers=("amount", *BEHAVIOUR.names), behaviour=BEHAVIOUR)
EVENT = json.dumps({"card": 7, "amount": 1, "time": 1_700_000_000}).encode()


CARDS = BehaviourSettings(entity="card", amount="amount", horizons=("1h", "7d"), new_values=("shop",)).features()
PAYMENTS = Schema(time_field="time", numbers=("amount", *CARDS.names), behaviour=CARDS)


@pytest.fixture(autouse=True)
def _hash_key(monkeypatch):
    monkeypatch.setenv("CRAD_BEHAVIOUR__HASH_KEY", "sixteen or more letters")


def tracker_of(schema, owned, count):
    consumer = SimpleNamespace(member=lambda: 1, input_partitions=lambda: (set(owned), count))
    return BehaviourTracker(load_settings(), schema, EventDecoder(schema), consumer, ScorerMetrics()), consumer


def complete(tracker, records, schema=SCHEMA):
    while tracker.poll({}) or not (parts := tracker.complete(records, [EventDecoder(schema).decode(records)])):
        time.sleep(0.01)  # The test's time limit ends this.
    return parts[0].events


@pytest.mark.parametrize("partitions", [1, 3], ids=["its own partition", "all partitions"])
def test_each_event_counts_once_whichever_offsets_come(real, partitions):
    real.create_input(partitions)
    producer = Producer(real.client.options)
    for _ in range(20):
        producer.produce(real.topics.input, EVENT, partition=0)
    producer.flush()

    def counts(offsets, topic=real.topics.input):
        return (
            complete(tracker, records_of(dict.fromkeys(offsets, EVENT), topic)).features.numbers[:, 1].round().tolist()
        )

    tracker, consumer = tracker_of(SCHEMA, {0}, partitions)
    with closing(tracker):
        assert counts([2, 3, 4]) == [3, 4, 5]
        assert counts([3, 4, 5]) == [4, 5, 6], "a transaction was aborted"
        assert counts([0, 1], real.topics.resent) == [1, 1]
        consumer.member = lambda: 2
        assert counts([10]) == [11], "another worker scored those between"
        assert counts([0]) == [1], "the group's offsets were reset"


def by_card(row):
    return row["card"].encode()


JAVA, LIBRDKAFKA = {"partitioner": "murmur2_random"}, {"partitioner": "consistent_random"}
WAYS = {
    "by Java's partitioner": [(slice(None), by_card, JAVA)],
    "by librdkafka's, with repeats": [(slice(None), by_card, LIBRDKAFKA), (slice(0, None, 5), by_card, LIBRDKAFKA)],
    "one partitioner and then another": [(slice(1500), by_card, JAVA), (slice(1500, None), by_card, LIBRDKAFKA)],
    "some with no key": [(slice(None), lambda row: by_card(row) if row["event_id"] % 20 else None, JAVA)],
    "by payment, with repeats": [
        (slice(None), lambda row: b"%d" % row["event_id"], JAVA),
        (slice(0, None, 5), by_card, JAVA),
    ],
    "with no keys": [(slice(None), lambda row: None, {"sticky_partitioning_linger_ms": 0})],
}


@pytest.mark.parametrize("way", WAYS)
def test_two_workers_give_a_backlog_the_values_that_a_file_does(real, way, caplog):
    """Its events span months, and each worker is given its partitions one after the other."""
    rng, count = np.random.default_rng(0), 3000
    frame = pl.DataFrame(
        {
            "event_id": np.arange(count),
            "time": 1_700_000_000 + np.cumsum(rng.integers(1, 5000, count)),
            "card": [f"card-{each}" for each in rng.integers(60, size=count)],
            "shop": rng.integers(30, size=count),
            "amount": rng.lognormal(3, 1, count),
        }
    )
    expected = read_features(Table.of(Path("payments"), frame), PAYMENTS).numbers
    real.create_input(4)
    for rows, key_of, options in WAYS[way]:
        real.send(((key_of(row), json.dumps(row).encode()) for row in frame[rows].rows(named=True)), **options)
    caplog.set_level("INFO", "worker")
    with closing(TopicReader(real.settings.kafka, real.topics.input)) as reader:
        for owned in ({0, 1}, {2, 3}):
            with closing(tracker_of(PAYMENTS, owned, 4)[0]) as tracker:
                for number in owned:
                    records = reader.in_bulk(list(reader.records({number: reader.extent()[number]})))
                    events = complete(tracker, records, PAYMENTS)
                    found, wanted = events.features.numbers, expected[events.ids.astype(int)]
                    first = wanted[:, 2] == 1  # A new card's gap is the age of its own partition's history.
                    found[first, 3] = wanted[first, 3]
                    np.testing.assert_allclose(found, wanted, rtol=1e-5)
    assert ("each scorer counts all partitions" in caplog.text) != way.startswith(("by Java", "by librdkafka"))


def test_it_needs_the_hash_key(monkeypatch):
    monkeypatch.delenv("CRAD_BEHAVIOUR__HASH_KEY")
    with pytest.raises(CradError, match="CRAD_BEHAVIOUR__HASH_KEY"):
        BehaviourTracker(Settings(), SCHEMA, None, None, ScorerMetrics())


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_seed_says_when_feedback_cannot_name_its_frauds(embedded, crad, has_ids):
    embedded.create_input()
    pl.read_csv(SAMPLE / "history.csv").drop([] if has_ids else "event_id").write_csv("history.csv")
    out = crad("seed", "history.csv", "--model", SAMPLE / MODEL, "--config", SAMPLE / "crad.yaml").out
    assert "Seeded 30 entities and 10 confirmed frauds" in out
    assert ("has no ids" in out) != has_ids
