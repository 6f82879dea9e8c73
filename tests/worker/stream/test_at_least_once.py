import signal
import time
from contextlib import closing
from types import SimpleNamespace

from kafka import OffsetAndMetadata, TopicPartition

from worker.events.records import Message
from worker.stream import producer as outbox
from worker.stream.at_least_once import AtLeastOnce


def test_a_position_from_an_earlier_spell_of_ownership_is_never_committed(anywhere):
    kept, lost = (TopicPartition("t", number) for number in range(2))
    at, commits = OffsetAndMetadata(100, "", -1), []
    anywhere.create_input(1)
    with closing(AtLeastOnce(SimpleNamespace(commit=commits.append), anywhere.settings.kafka)) as checkpoint:
        checkpoint.mark({kept: at, lost: at})
        checkpoint.send([Message(anywhere.topics.input, None, bytes(2_000_000))])  # Too large: never acknowledged.
        checkpoint.mark({kept: at._replace(offset=200)})
        assert not checkpoint.drain(0.1)
    assert commits == [{kept: at}]


def test_a_send_that_expires_holds_the_commit_back_and_is_made_again(real, broker, monkeypatch):
    monkeypatch.setattr(outbox, "_GIVE_UP_MS", 3000)
    positions, commits = {TopicPartition("t", 0): OffsetAndMetadata(100, "", -1)}, []
    consumer = SimpleNamespace(commit=lambda positions: not commits.append(positions))
    real.create_input(1)
    with closing(AtLeastOnce(consumer, real.settings.kafka)) as checkpoint:
        checkpoint.send([Message(real.topics.input, None, b"before")])
        assert checkpoint.drain(60)
        broker.process.send_signal(signal.SIGSTOP)
        try:
            checkpoint.send([Message(real.topics.input, None, b"alert")])
            checkpoint.mark(positions)
            while not (checkpoint.problem or "").startswith("cannot write"):  # The test's time limit ends this.
                checkpoint.advance()
                time.sleep(0.05)
            assert (checkpoint.drain(0), commits) == (False, [])
        finally:
            broker.process.send_signal(signal.SIGCONT)
        assert checkpoint.drain(60)
    assert (commits, checkpoint.problem) == ([positions], None)
    assert {each.value() for each in real.client.read(real.topics.input)} == {b"before", b"alert"}
