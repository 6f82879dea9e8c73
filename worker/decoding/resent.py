"""The messages that send a dead letter through again. Each carries its record's first place, which names its alert."""

from collections import defaultdict
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from worker.decoding.decoder import EventDecoder
from worker.events.batch import Decoded
from worker.events.records import Fault, Message, Records, Refusal
from worker.versioning import DamagedError, Versioned, read_stored

_Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]


class Envelope(Versioned):
    topic: Annotated[str, msgspec.Meta(max_length=249)]
    place: tuple[_Int64, _Int64, _Int64]
    value: bytes


def wrap(letter: Refusal, topic: str) -> Message:
    source = letter.source
    envelope = Envelope(source.topic, (source.partition, source.offset, letter.timestamp), letter.value)
    return Message(topic, letter.key, msgspec.msgpack.encode(envelope))


def unwrap(records: Records) -> tuple[list[Records], list[Refusal]]:
    """The records as they first came, by topic."""
    topics: defaultdict[str, list[tuple[bytes | None, Envelope]]] = defaultdict(list)
    refusals = []
    for row in range(len(records)):
        try:
            envelope = read_stored(records.value(row), Envelope, f"a record of {records.topic}")
            topics[envelope.topic].append((records.key(row), envelope))
        except DamagedError:
            refusals.append(records.refusal(row, Fault.MALFORMED, "only `crad resend` may write to this topic"))
    originals = [
        Records.of(topic, np.array([each.place for _, each in sent]), [(key, each.value) for key, each in sent])
        for topic, sent in topics.items()
    ]
    return originals, refusals


def decode_resent(decoder: EventDecoder, records: Records) -> list[Decoded]:
    """One result for each topic that the records first came on, and a last one with those that are no envelopes."""
    originals, strays = unwrap(records)
    results = map(decoder.decode, originals)
    marked = [replace(each, refusals=[one._replace(resent=True) for one in each.refusals]) for each in results]
    return [*marked, replace(decoder.decode(records[:0]), refusals=strays)] if strays else marked
