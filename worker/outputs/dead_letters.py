"""The messages on the dead-letter topic: a refused record's own bytes, with why and whence in headers."""

from collections.abc import Iterable

from worker.events.records import SHORTENED_KEY_BYTES, Fault, Message, Refusal, Source
from worker.settings import Settings

_SHORTENED = ("crad.shortened", b"true")
_RESENT = ("crad.resent", b"true")


def dead_letter(refusal: Refusal, settings: Settings) -> Message:
    topic, size_limit = settings.topics.dead_letters, settings.kafka.size_limit
    facts = {
        "crad.reason": refusal.reason[:1000],
        "crad.fault": refusal.fault,
        "crad.source.topic": refusal.source.topic,
        "crad.source.partition": refusal.source.partition,
        "crad.source.offset": refusal.source.offset,
        "crad.source.timestamp": refusal.timestamp,
    }
    headers = (*((name, str(fact).encode()) for name, fact in facts.items()), *[_RESENT] * refusal.resent)
    whole = Message(topic, refusal.key, refusal.value, headers)
    if whole.size <= size_limit:
        return whole
    key = refusal.key and refusal.key[:SHORTENED_KEY_BYTES]
    empty = Message(topic, key, b"", (*headers, _SHORTENED))
    return empty._replace(value=refusal.value[: size_limit - empty.size])


def read_dead_letter(key: bytes | None, value: bytes | None, headers: Iterable[tuple[str, bytes]]) -> Refusal:
    """Raises ValueError, with the reason, unless it holds one whole record."""
    facts = {name: (fact or b"").decode(errors="replace") for name, fact in headers}
    try:
        source = Source(
            facts["crad.source.topic"], int(facts["crad.source.partition"]), int(facts["crad.source.offset"])
        )
        fault, reason, timestamp = Fault(facts["crad.fault"]), facts["crad.reason"], int(facts["crad.source.timestamp"])
    except KeyError, ValueError:
        raise ValueError("crad did not write it") from None
    if _SHORTENED[0] in facts:
        raise ValueError("it was cut to fit in a record")
    if fault is Fault.UNREADABLE_BATCH:
        raise ValueError("it is a damaged record batch")
    return Refusal(source, key, value or b"", fault, reason, timestamp, resent=_RESENT[0] in facts)
