from contextlib import closing
from types import SimpleNamespace

from kafka import OffsetAndMetadata, TopicPartition

from worker.events.records import Message
from worker.stream.checkpoint import Checkpoint


def test_a_position_from_an_earlier_spell_of_ownership_is_never_committed(anywhere):
    kept, lost = (TopicPartition("t", number) for number in range(2))
    at, commits = OffsetAndMetadata(100, "", -1), []
    anywhere.create_input(1)
    with closing(Checkpoint(SimpleNamespace(commit=commits.append), anywhere.settings.kafka)) as checkpoint:
        checkpoint.mark({kept: at, lost: at})
        checkpoint.send([Message(anywhere.topics.input, None, bytes(2_000_000))])  # Too large: never acknowledged.
        checkpoint.mark({kept: at._replace(offset=200)})
        assert not checkpoint.drain(0.1)
    assert commits == [{kept: at}]
