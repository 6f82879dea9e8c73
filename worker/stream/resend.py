"""Sends dead letters through the scorers again."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from kafka.consumer.fetcher import ConsumerRecord

from worker.events.dead_letters import read_dead_letter
from worker.events.records import Message, Source
from worker.events.resent import wrap
from worker.settings import Settings
from worker.stream.outbox import Outbox
from worker.stream.reader import Reader


@dataclass
class Tally:
    """By reason. `failed_again` counts the letters that were passed over because they had been resent before."""

    sent: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    failed_again: int = 0


def resend(settings: Settings, again: bool, dry_run: bool) -> Tally:
    """Takes either the letters that were never resent or, with `again`, those that were and failed once more.

    Each kind has its own committed offset, so neither run takes a letter twice or passes over the other's. It stops
    at the topic's end as it was at the start, so it never meets the letters that it gives rise to.
    """
    group = f"{settings.kafka.group_id}.resend{'-again' * again}"
    tally, seen = Tally(), set[Source]()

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
        closing(Reader(settings.kafka, settings.topics.dead_letters, group)) as reader,
        closing(Outbox(settings.kafka)) as outbox,
    ):
        for records, after in reader.read(reader.since(reader.committed())):
            wrapped = list(messages(records))
            if not dry_run:
                outbox.deliver(wrapped)
                reader.commit(after)
    return tally
