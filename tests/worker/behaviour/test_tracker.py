"""The tracker against real Kafka, handed the same offsets again and offsets with gaps. No model is fitted."""

import json
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from crad_models import Schema
from tests.stored.make import MODEL
from worker.behaviour.tracker import BehaviourTracker
from worker.decoding.decoder import EventDecoder
from worker.errors import CradError
from worker.events.records import Records, records_of
from worker.settings import BehaviourSettings, Settings, load_settings
from worker.telemetry.metrics import ScorerMetrics

SAMPLE = Path(__file__).parents[2] / "stored" / "0.1"
BEHAVIOUR = BehaviourSettings(entity="card", horizons=("1d",)).features()
SCHEMA = Schema(time_field="time", numbers=("amount", *BEHAVIOUR.names), behaviour=BEHAVIOUR)
EVENT = json.dumps({"card": 7, "amount": 1, "time": 1_700_000_000}).encode()


def complete(tracker, records):
    deadline = time.monotonic() + 60
    while tracker.poll({}) or not (parts := tracker.complete(records, [EventDecoder(SCHEMA).decode(records)])):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return parts[0]


def test_each_event_counts_once_whichever_offsets_come(real, monkeypatch):
    monkeypatch.setenv("CRAD_BEHAVIOUR__HASH_KEY", "sixteen or more letters")
    settings, consumer = load_settings(), SimpleNamespace(member=lambda: 1, input_partitions=lambda: ({0}, 1))
    real.create_input(1)
    real.send([(b"7", EVENT)] * 20)

    def counts(offsets, topic=real.topics.input):
        return np.round(
            complete(tracker, records_of(dict.fromkeys(offsets, EVENT), topic)).events.features.numbers[:, 1]
        ).tolist()

    with closing(BehaviourTracker(settings, SCHEMA, consumer, ScorerMetrics())) as tracker:
        assert counts([2, 3, 4]) == [3, 4, 5]
        assert counts([3, 4, 5]) == [4, 5, 6], "a transaction was aborted"
        assert counts([0, 1], real.topics.resent) == [1, 1]
        consumer.member = lambda: 2
        assert counts([10]) == [11], "another worker scored those between"
        assert counts([0]) == [1], "the group's offsets were reset"


def test_it_warns_once_of_mixed_partitioners_and_goes_on(embedded, monkeypatch, caplog):
    monkeypatch.setenv("CRAD_BEHAVIOUR__HASH_KEY", "sixteen or more letters")
    embedded.create_input()
    consumer = SimpleNamespace(member=lambda: 1, input_partitions=lambda: ({0, 1}, 4))
    cards = [b"%d" % (row // 4) for row in range(200)]
    with closing(BehaviourTracker(load_settings(), SCHEMA, consumer, ScorerMetrics())) as tracker:
        for start in (0, 100):
            places = np.array([(row % 2, start + row // 2, 1000 + row) for row in range(200)])
            records = Records.of(
                embedded.topics.input, places, [(card, EVENT.replace(b": 7,", b": %s," % card)) for card in cards]
            )
            complete(tracker, records)
    assert caplog.text.count("one `card` in several partitions at once") == 1


def test_it_needs_the_hash_key():
    with pytest.raises(CradError, match="CRAD_BEHAVIOUR__HASH_KEY"):
        BehaviourTracker(Settings(), SCHEMA, None, ScorerMetrics())


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_seed_says_when_feedback_cannot_name_its_frauds(embedded, crad, has_ids):
    embedded.create_input()
    pl.read_csv(SAMPLE / "history.csv").drop([] if has_ids else "event_id").write_csv("history.csv")
    out = crad("seed", "history.csv", "--model", SAMPLE / MODEL, "--config", SAMPLE / "crad.yaml").out
    assert "Seeded 30 entities and 10 confirmed frauds" in out
    assert ("has no ids" in out) != has_ids
