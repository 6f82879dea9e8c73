"""Sends dead letters through the scorers again."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from kafka.consumer.fetcher import ConsumerRecord

from worker.decoding.resent import wrap
from worker.events.records import Message, Source
from worker.outputs.dead_letters import read_dead_letter
from worker.settings import Settings
from worker.stream.producer import ReliableProducer
from worker.stream.reader import TopicReader


@dataclass
class ResendCounts:
    """By reason. `failed_again` counts the letters that were passed over because they had been resent before."""

    sent: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    failed_again: int = 0


def resend(settings: Settings, again: bool, dry_run: bool) -> ResendCounts:
    """Takes either the letters that were never resent or, with `again`, those that were and failed once more.

    Each kind has its own committed offset, so neither run takes a letter twice or passes over the other's. It stops
    at the topic's end as it was at the start, so it never meets the letters that it gives rise to.
    """
    group = f"{settings.kafka.group_id}.resend{'-again' * again}"
    tally, seen = ResendCounts(), set[Source]()

    def messages(records: list[ConsumerRecord]) -> Iterator[Message]:
        for record in records:
            try:
                letter = read_dead_letter(record.key, record.value, record.headers)
            except ValueError as error:
                tally.skipped[str(error)] += not again
                continue
            if letter.resent != again:
                tally.failed_again += letter.resent
            elif letter.source.topic != settings.topics.input:
                tally.skipped[f"it is from {letter.source.topic}, not the input topic"] += 1
            elif letter.source not in seen:  # A worker that was killed writes its last letters twice.
                seen.add(letter.source)
                tally.sent[letter.reason] += 1
                yield wrap(letter, settings.topics.resent)

    with (
        closing(TopicReader(settings.kafka, settings.topics.dead_letters, group)) as reader,
        closing(ReliableProducer(settings.kafka)) as producer,
    ):
        for records, after in reader.read(reader.since(reader.committed())):
            wrapped = list(messages(records))
            if not dry_run:
                producer.deliver(wrapped)
                reader.commit(after)
    return tally
