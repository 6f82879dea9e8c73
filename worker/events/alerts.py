"""The messages on the alert topic."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

import msgspec
import numpy as np

from crad_models import AlertKind, Model, Reason, Scores
from worker.events.cards import mask_bytes, mask_value
from worker.events.decoding import UNREADABLE_JSON, Events, struct_type
from worker.events.records import Message
from worker.settings import AlertSettings

SCHEMA_VERSION = 1
SHORTENED_KEY_BYTES = 1024


class AlertSource(msgspec.Struct):
    topic: str
    partition: int
    offset: int


class AlertReason(msgspec.Struct):
    field: str
    value: Any
    usual: Any
    usual_range: tuple[Any, Any] | None
    weight: float
    text: str


class Alert(msgspec.Struct):
    schema_version: int
    alert_id: str
    event_id: str
    kind: Literal["target", "novel"]
    score: float
    novelty: float
    risk: float
    reasons: list[AlertReason]
    model_version: str
    source: AlertSource
    scored_at: datetime
    event: dict[str, Any]
    shortened: bool = False


def alert_id(event_id: bytes) -> str:
    return hashlib.sha256(event_id).hexdigest()[:32]


class AlertWriter:
    def __init__(self, model: Model, settings: AlertSettings, topic: str, size_limit: int) -> None:
        self._model = model
        self._reasons = settings.reasons
        self._topic = topic
        self._size_limit = size_limit
        schema = model.detector.schema
        self._id_field = schema.id_field
        self._names = list(dict.fromkeys(filter(None, (schema.id_field, *schema.fields, *settings.include))))
        self._decode = msgspec.json.Decoder(struct_type(dict.fromkeys(self._names, Any), msgspec.UNSET)).decode

    def messages(self, events: Events, scores: Scores, now: datetime) -> Iterator[Message]:
        rows = np.flatnonzero(scores.kind)
        if not len(rows):
            return
        explanations = self._model.detector.explain(events.features[rows], scores.kind[rows], self._reasons)
        for row, reasons in zip(rows.tolist(), explanations, strict=True):
            event = self._named_fields(events.records.value(row))
            alert = Alert(
                schema_version=SCHEMA_VERSION,
                alert_id=alert_id(events.ids[row]),
                event_id=events.ids[row].decode(),
                kind="novel" if scores.kind[row] == AlertKind.NOVEL else "target",
                score=float(scores.score[row]),
                novelty=float(scores.novelty[row]),
                risk=float(scores.risk[row]),
                reasons=[_in_words(reason) for reason in reasons],
                model_version=self._model.version,
                source=AlertSource(*events.records.source(row)),
                scored_at=now,
                event=event or {},
                shortened=event is None,
            )
            key = events.records.key(row)
            yield self._within_limit(alert, key and mask_bytes(key))

    def _named_fields(self, record: bytes) -> dict[str, object] | None:
        """The fields as they were sent. None if an included field, which scoring skipped, is unreadable."""
        try:
            values = msgspec.structs.astuple(self._decode(record))
            return {
                name: value if name == self._id_field else mask_value(value)
                for name, value in zip(self._names, values, strict=True)
                if value is not msgspec.UNSET
            }
        except UNREADABLE_JSON:
            return None

    def _within_limit(self, alert: Alert, key: bytes | None) -> Message:
        message = Message(self._topic, key, msgspec.json.encode(alert))
        if message.size <= self._size_limit:
            return message
        short = msgspec.structs.replace(alert, event={}, reasons=alert.reasons[:3], shortened=True)
        return Message(self._topic, key and key[:SHORTENED_KEY_BYTES], msgspec.json.encode(short))


def _in_words(reason: Reason) -> AlertReason:
    value, usual = mask_value(reason.value), _rounded(reason.usual)
    text = f"{reason.field} is {_spoken(value)}; usually {_spoken(usual)}"
    usual_range = None
    if reason.usual_range:
        usual_range = low, high = _rounded(reason.usual_range[0]), _rounded(reason.usual_range[1])
        if low != high:
            text += f" ({_spoken(low)} to {_spoken(high)})"
    return AlertReason(reason.field, value, usual, usual_range, round(reason.weight, 3), text)


def _rounded(usual: float | str | None) -> float | str | None:
    """To the digits that the model's precision supports, which are too few to give a card number away."""
    return float(f"{usual:.6g}") if isinstance(usual, float) else usual


def _spoken(value: object) -> str:
    if value is None:
        return "missing"
    if isinstance(value, float):
        return f"{value:.2f}".removesuffix(".00") if 1 <= abs(value) < 1e12 else f"{value:.3g}"
    return str(value)
