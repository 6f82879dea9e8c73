"""The messages on the dead-letter topic: a refused record's own bytes, with why and whence in headers."""

from worker.events.alerts import SHORTENED_KEY_BYTES
from worker.events.records import Message, Refusal


def dead_letter(refusal: Refusal, topic: str, size_limit: int) -> Message:
    facts = {
        "crad.reason": refusal.reason[:1000],
        "crad.fault": refusal.fault,
        "crad.source.topic": refusal.source.topic,
        "crad.source.partition": refusal.source.partition,
        "crad.source.offset": refusal.source.offset,
    }
    headers = tuple((name, str(fact).encode()) for name, fact in facts.items())
    whole = Message(topic, refusal.key, refusal.value, headers)
    if whole.size <= size_limit:
        return whole
    key = refusal.key and refusal.key[:SHORTENED_KEY_BYTES]
    empty = Message(topic, key, b"", (*headers, ("crad.shortened", b"true")))
    return empty._replace(value=refusal.value[: size_limit - empty.size])
