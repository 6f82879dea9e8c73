import json
from contextlib import closing
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import permutations
from pathlib import Path
from types import SimpleNamespace

import pytest

from crad_models import Schema
from tests.scored import NOW, verdict
from worker.feedback.join import Join
from worker.feedback.ledger import Ledger
from worker.feedback.reading import read_feedback
from worker.feedback.store import LabelStore
from worker.feedback.verdict import merge_verdicts, write_verdict
from worker.storage.connection import Storage
from worker.stream.producer import ReliableProducer
from worker.stream.reader import TopicReader

CARD = "4111111111111111"
DAY = timedelta(days=1)


def read(*messages):
    values = (each if isinstance(each, bytes | None) else json.dumps(each).encode() for each in messages)
    records = [
        SimpleNamespace(
            topic="feedback", partition=0, offset=offset, timestamp=1_700_000_000_000, key=None, value=value
        )
        for offset, value in enumerate(values)
    ]
    return read_feedback(records, Schema(numbers=("amount",), categories=("shop",)), NOW)


def settle(verdicts):
    return reduce(merge_verdicts, verdicts, None)


def test_a_chargeback_outranks_analysts_and_else_the_later_word_wins_in_any_order():
    analysts = [verdict(label="fraud", labelled_at=NOW - DAY), verdict(label="legit"), verdict(label="legit")]
    chargeback = verdict(label="fraud", source="chargeback", labelled_at=NOW - 90 * DAY)
    assert {settle(order).label for order in permutations(analysts)} == {"legit"}
    assert {settle(order).source for order in permutations([*analysts, chargeback])} == {"chargeback"}


def test_a_repeat_changes_nothing_and_a_correction_keeps_the_scored_values():
    known = verdict(stage="joined", values={"amount": float("nan")}, alerted=True, changed_at=NOW - DAY)
    assert merge_verdicts(known, verdict()) is known
    corrected = merge_verdicts(known, verdict(label="legit", values={"amount": 2.0}))
    assert (corrected.label, corrected.stage, corrected.changed_at) == ("legit", "joined", NOW)
    assert (corrected.values is known.values, corrected.alerted) == (True, True)


def test_an_enclosed_event_rescues_a_verdict_that_matched_nothing():
    rescued = merge_verdicts(
        verdict(stage="unmatched"), verdict(label="legit", labelled_at=NOW - DAY, values={"amount": 2.0})
    )
    assert (rescued.label, rescued.stage, rescued.values) == ("fraud", "enclosed", {"amount": 2.0})


@pytest.mark.parametrize(
    "time", ["2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00", "2023-11-14T22:13:20", 1.7e9, 17 * 10**11, None]
)
def test_times_are_read_in_their_usual_forms_and_default_to_the_records(time):
    (heard,), refusals = read({"event_id": 10**25, "label": "legit", "labelled_at": time, "extra": 1}, None)
    assert (heard.event_id, heard.labelled_at) == (str(10**25), datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC))
    assert refusals == []


@pytest.mark.parametrize("time", ["0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00"])
def test_a_time_that_stands_for_none_loses_no_verdict(time):
    (heard,), _ = read({"event_id": "a", "label": "fraud", "event_time": time})
    assert heard.label == "fraud"


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (b"\xff", "malformed"),
        (b"[]", "Expected `object`"),
        (b'{"event": ' + b"[" * 100_000, "cannot be read"),
        ({"label": "fraud"}, "event_id"),
        ({"event_id": "", "label": "fraud"}, "event_id"),
        ({"event_id": "a", "label": CARD}, "label"),
        ({"event_id": "a", "label": "fraud", "source": "hunch"}, "source"),
        ({"event_id": "a", "label": "fraud", "labelled_at": "Tuesday"}, "labelled_at"),
        ({"event_id": "a", "label": "fraud", "labelled_at": 1e30}, "labelled_at"),
        ({"event_id": "a", "label": "fraud", "labelled_at": "2972-01-01"}, "future"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_bad_message_is_refused_with_its_reason_and_holds_up_no_other(message, words):
    (heard,), (refusal,) = read(message, {"event_id": "b", "label": "fraud", "event": {"amount": 3, "shop": "c"}})
    assert (heard.event_id, heard.values, refusal.source.offset) == ("b", {"amount": 3, "shop": "c"}, 0)
    assert words in refusal.reason
    assert CARD not in refusal.reason


@pytest.mark.parametrize(("amount", "reasons"), [("twelve", 1), (12, 0)])
def test_an_unreadable_or_partial_event_is_dropped_but_its_verdict_is_not(amount, reasons):
    (heard,), refusals = read({"event_id": "a", "label": "fraud", "event": {"amount": amount}})
    assert (heard.values, ["`amount`" in each.reason for each in refusals]) == (None, [True] * reasons)


def test_a_late_write_by_a_trainer_that_lost_its_lease_undoes_nothing(real):
    real.client.create(real.topics.labels)
    store, chargeback = LabelStore(Storage(real.settings.redis)), verdict(source="chargeback", stage="joined")
    with (
        closing(TopicReader(real.settings.kafka, real.topics.labels)) as reader,
        closing(ReliableProducer(real.settings.kafka)) as outbox,
    ):
        ledger = Ledger(store, reader, outbox, 10)
        ledger.write({"a": chargeback})
        real.client.send(real.topics.labels, [(b"a", write_verdict(verdict(label="legit")))])
        ledger.write({"b": verdict("b")})
    assert list(store.verdicts("fraud")) == [chargeback]
    assert real.client.read(real.topics.labels)[-1].value() == write_verdict(chargeback)


def test_taking_a_batch_back_restores_what_it_overruled_and_may_be_repeated():
    earlier = verdict(label="legit", labelled_at=NOW - DAY)
    wrong, undo = (verdict(source="chargeback", batch="b", undo=each) for each in (False, True))
    assert settle([earlier, wrong]).label == "fraud"
    assert {settle(each).label for each in ([earlier, wrong, undo], [wrong, earlier, undo, wrong, undo, undo])} == {
        "legit"
    }
    assert settle([wrong, undo]) is settle([undo]) is None
    assert settle([verdict(source="chargeback", batch="a"), wrong, undo, undo]).batch == "a"


def test_a_wrong_batch_that_overflowed_redis_is_taken_back_whole_and_a_correction_may_follow_at_once(real):
    def batch(name, **others):
        return [
            verdict(f"{name}-{number}", source="chargeback", batch=name, stage="joined", **others)
            for number in range(8)
        ]

    real.client.create(real.topics.labels)
    store = LabelStore(Storage(real.settings.redis))
    with (
        closing(TopicReader(real.settings.kafka, real.topics.labels)) as reader,
        closing(ReliableProducer(real.settings.kafka)) as producer,
    ):
        ledger = Ledger(store, reader, producer, 5)
        ledger.write({each.event_id: each for each in batch("right", labelled_at=NOW - DAY)[:3] + batch("wrong")})
        assert not any(each.startswith("right") for each in store.ids("fraud"))
        Join(ledger, real.settings.labels, lambda *_: None).add(
            [*batch("wrong", undo=True), verdict("wrong-7", "legit")]
        )
        assert ledger.get(["wrong-7"])["wrong-7"].label == "legit"
    assert store.ids("fraud") == ["right-0", "right-1", "right-2"]


def test_no_card_number_is_stored_from_a_verdict():
    event = {"amount": int(CARD), "shop": f"card {CARD}", "pan": CARD}
    (heard,), _ = read({"event_id": "a", "label": "fraud", "analyst": CARD, "event": event})
    assert CARD.encode() not in write_verdict(heard)
    assert heard.values["amount"] != int(CARD)


def test_each_set_keeps_its_freshest(embedded):
    store = LabelStore(Storage(embedded.settings.redis))
    old = {
        f"fraud-{age}": verdict(f"fraud-{age}", labelled_at=NOW - age * DAY, stage="joined") for age in (3, 1, 90, 2)
    }
    store.apply(old | {"legit": verdict("legit", "legit", labelled_at=NOW - 99 * DAY, stage="joined")}, {}, {0: 5})
    store.trim(2)
    assert (store.ids("fraud"), store.ids("legit")) == (["fraud-2", "fraud-1"], ["legit"])
    assert store.get(list(old), {0: 5}).keys() == {"fraud-1", "fraud-2"}


def test_a_banks_list_of_chargebacks_becomes_feedback(anywhere, crad):
    anywhere.create_input(1)
    Path("bank.csv").write_bytes(
        "\ufeffChargebacks;\r\n\r\nEvent ID;Labelled at\r\n007;31.12.2025 10:00\r\n008;\r\n".encode()
    )
    assert "--source chargeback" in crad("label", "bank.csv").error
    assert "2 fraud" in crad("label", "bank.csv", "--source", "chargeback").out
    sent = sorted(anywhere.client.json(anywhere.topics.feedback), key=lambda each: each["event_id"])
    (first, second), _ = read(*sent)
    assert (first.event_id, first.source, first.labelled_at) == (
        "007",
        "chargeback",
        datetime(2025, 12, 31, 10, tzinfo=UTC),
    )
    assert (second.event_id, second.label) == ("008", "fraud")
    Path("mixed.csv").write_text("event_id,is_fraud\na,1\nb,0\n")
    assert "1 fraud, 1 legit" in crad("label", "mixed.csv", "--source", "chargeback").out
