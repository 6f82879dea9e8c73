from contextlib import closing

from crad_models import Schema
from tests.batches import records_of
from worker.decoding.decoder import EventDecoder
from worker.decoding.resent import decode_resent
from worker.events.records import Fault, Message, Refusal, Source
from worker.outputs.dead_letters import dead_letter
from worker.stream.producer import ReliableProducer


def test_resend_takes_each_whole_event_once_and_says_what_it_skips(crad, embedded):
    topics = embedded.topics
    event = Refusal(Source(topics.input, 2, 7), b"key", b'{"sum": 1}', Fault.NO_FEATURES, "renamed", 1234)
    letters = [
        *(dead_letter(event, embedded.settings.with_message_limit(10_000)) for _ in range(2)),
        dead_letter(event._replace(value=bytes(20_000)), embedded.settings.with_message_limit(10_000)),
        dead_letter(event._replace(fault=Fault.UNREADABLE_BATCH), embedded.settings.with_message_limit(10_000)),
        dead_letter(event._replace(source=Source(topics.feedback, 0, 0)), embedded.settings.with_message_limit(10_000)),
        Message(topics.dead_letters, None, b"a stranger's"),
    ]
    embedded.client.admin.list_topics(topics.resent, timeout=10)
    with closing(ReliableProducer(embedded.settings.kafka, create_topics=True)) as outbox:
        outbox.deliver(letters)

    said = crad("resend").out
    assert f"Resent 1 dead letter through {topics.resent}:\n        1  renamed\nSkipped 4 dead letters:" in said
    assert all(words in said for words in ("was cut", "damaged record batch", topics.feedback, "did not write"))
    assert crad("resend").out == f"Resent 0 dead letters through {topics.resent}.\n"

    (record,) = embedded.client.read(topics.resent)
    decoder = EventDecoder(Schema(numbers=("amount",)))
    failed, strays = decode_resent(decoder, records_of([record.value(), b'{"amount": 1}'], [record.key(), None]))
    assert [each._replace(reason="renamed") for each in failed.refusals] == [event._replace(resent=True)]
    assert (len(strays.events), [each.reason for each in strays.refusals]) == (
        0,
        ["only `crad resend` may write to this topic"],
    )
