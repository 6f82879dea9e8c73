"""From a micro-batch of records, resent or new and in any format, to events."""

from collections.abc import Callable
from dataclasses import replace

from crad_models.features import Schema
from worker.events.decoding import Decoded, EventDecoder
from worker.events.records import Records, Refusal
from worker.events.resent import unwrap

AsJson = Callable[[Records], tuple[Records, list[Refusal]]]


class Intake:
    def __init__(self, schema: Schema, resent_topic: str, as_json: AsJson) -> None:
        self._decoder = EventDecoder(schema)
        self._resent_topic = resent_topic
        self._as_json = as_json

    def read(self, records: Records, damaged: list[Refusal]) -> list[Decoded]:
        """One result for each topic that the records first came on. `damaged` are added to the refusals."""
        if records.topic != self._resent_topic:
            return [self._decode(records, damaged)]
        originals, strays = unwrap(records)
        results = [self._decode(each, []) for each in originals]
        marked = [replace(each, refusals=[one._replace(resent=True) for one in each.refusals]) for each in results]
        return [*marked, self._decode(records[:0], damaged + strays)] if damaged or strays else marked

    def _decode(self, records: Records, refused: list[Refusal]) -> Decoded:
        rewritten, unreadable = self._as_json(records)
        decoded = self._decoder.decode(rewritten)
        refusals = decoded.refusals
        if refusals and rewritten is not records:  # A dead letter holds the bytes that were sent.
            rows = {records.source(row): row for row in range(len(records))}
            refusals = [refusal._replace(value=records.value(rows[refusal.source])) for refusal in refusals]
        return replace(decoded, refusals=refused + unreadable + refusals)
