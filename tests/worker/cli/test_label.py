"""`crad label` says when a verdict will change nothing."""

from pathlib import Path
from unittest.mock import ANY

from worker.demo.servers import free_port
from worker.stream.client_group import ClientGroup
from worker.stream.topics import prepare_topics
from worker.training.collector import Collector
from worker.training.metrics import TrainerMetrics


def collected(real, model):
    """The labels after the trainer has taken in all feedback."""
    prepare_topics(real.settings)
    with ClientGroup(real.settings.kafka) as clients:
        collector = Collector(real.settings, clients, TrainerMetrics())
        collector.adopt(model.version, model.detector.description)
        collector.finish()
    return {each.event_id: each.label for each in collector.labels.verdicts("unmatched")}


def test_it_tells_of_a_chargeback_wherever_that_is_and_how_to_reverse_it(crad, real, model):
    real.create_input(1)
    sent = crad("label", "a", "fraud", "--source", "chargeback")
    assert sent.out == f"Sent 1 verdict to {real.topics.feedback}: 1 fraud.\n"
    while_waiting = crad("label", "a", "legit")
    assert collected(real, model) == {"a": "fraud"}
    once_stored = crad("label", "a", "legit")
    real.wipe_redis()
    for result in (while_waiting, once_stored, crad("label", "a", "legit")):
        assert (result.status, result.out) == (1, "")
        assert "a stays fraud, by a chargeback" in result.error
        assert "send it with --source chargeback" in result.error
    assert len(real.client.json(real.topics.feedback)) == 1

    assert crad("label", "a", "fraud").status == 0
    assert crad("label", "a", "legit", "--source", "chargeback").status == 0
    assert collected(real, model) == {"a": "legit"}


def test_it_lists_the_rows_of_a_file_that_are_outranked(crad, real, model):
    real.create_input(1)
    Path("first.csv").write_text("event_id,label,source\na,fraud,chargeback\nb,fraud,\nc,fraud,\n")
    Path("second.csv").write_text(
        "event_id,label,source,labelled_at\na,legit,,\nb,legit,,2020-01-01\nc,legit,,\nd,fraud,chargeback,\nd,legit,,\n"
    )
    crad("label", "first.csv")
    status, out, _ = crad("label", "second.csv")
    assert (status, out.split(" to ")[0]) == (0, "Sent 3 verdicts")
    assert [line.split(" of ")[0].strip() for line in out.splitlines() if "stays" in line] == [
        "a stays fraud, by a chargeback",
        "b stays fraud, by a later verdict",
    ]
    assert "`chargeback` in the column `source`" in out
    assert collected(real, model) == {"a": "fraud", "b": "fraud", "c": "legit", "d": "fraud"}


def test_without_redis_it_sends_and_says_what_it_could_not_check(crad, real, monkeypatch):
    real.create_input(1)
    monkeypatch.setenv("CRAD_REDIS__URL", f"redis://127.0.0.1:{free_port()}")
    result = crad("label", "a", "legit")
    assert result.status == 0
    assert "Could not check whether a chargeback outranks this: cannot use Redis" in result.out
    assert real.client.json(real.topics.feedback) == [{"event_id": "a", "label": "legit", "crad_batch": ANY}]


def test_a_verdict_that_the_trainer_would_refuse_is_not_sent(crad):
    Path("a.csv").write_text("event_id,label,labelled_at\na,fraud,2020-01-01\nb,fraud,2190-01-01\n")
    assert "line 3: `labelled_at` is '2190-01-01', but a verdict cannot be" in crad("label", "a.csv").error
    Path("a.csv").write_text(f"event_id,label,analyst\na,fraud,{'x' * 257}\n")
    assert "line 2: `analyst` is" in crad("label", "a.csv").error
