"""Every metric that the worker serves."""

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from crad_models import AlertKind, Model, Scores
from worker.events.decoding import Decoded
from worker.events.records import Fault, Refusal


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._scored = Counter("crad_events_scored", "Events scored", registry=registry)
        alerts = Counter("crad_alerts", "Alerts raised", ["kind"], registry=registry)
        dead_letters = Counter("crad_dead_letters", "Records refused", ["reason"], registry=registry)
        self._tombstones = Counter("crad_tombstones", "Records with a null value, skipped", registry=registry)
        self.missed = Counter("crad_offsets_missed", "Offsets that retention removed unread", registry=registry)
        self._missing = Counter(
            "crad_missing_values", "Scored events that lacked a field", ["field"], registry=registry
        )
        self._usually_missing = Gauge(
            "crad_field_usually_missing",
            "The share of the model's own traffic that lacked a field",
            ["field"],
            registry=registry,
        )
        self.entities = Gauge("crad_behaviour_entities", "Entities whose behaviour is held", registry=registry)
        self.uncounted = Counter(
            "crad_behaviour_uncounted", "Events that were scored without their entity's history", registry=registry
        )
        self._batch_size = Histogram(
            "crad_batch_events", "Events in a micro-batch", buckets=[4**power for power in range(8)], registry=registry
        )
        self._lag = Gauge(
            "crad_consumer_lag", "Offsets after the committed one", ["topic", "partition"], registry=registry
        )
        self._model = Gauge("crad_model_info", "The serving model", ["version", "device"], registry=registry)

        self._alerts = {kind: alerts.labels(kind.name.lower()) for kind in (AlertKind.TARGET, AlertKind.NOVEL)}
        self._dead_letters = {fault: dead_letters.labels(fault) for fault in Fault}
        self._shown_lag: dict[str, dict[int, int]] = {}

    def count(self, decoded: Decoded, scores: Scores, refusals: list[Refusal]) -> None:
        for kind, counter in self._alerts.items():
            counter.inc(int(np.count_nonzero(scores.kind == kind)))
        for refusal in refusals:
            self._dead_letters[refusal.fault].inc()
        for field, events in decoded.missing.items():
            if events:
                self._missing.labels(field).inc(events)
        self._tombstones.inc(decoded.tombstones)
        self._batch_size.observe(len(decoded.events))
        self._scored.inc(len(decoded.events))

    def show_lag(self, topic: str, lag: dict[int, int]) -> None:
        shown = self._shown_lag.get(topic, {})
        for partition in shown.keys() - lag.keys():
            self._lag.remove(topic, partition)
        for partition, offsets in lag.items() - shown.items():
            self._lag.labels(topic, partition).set(offsets)
        self._shown_lag[topic] = lag

    def show_model(self, model: Model) -> None:
        self._model.clear()
        self._missing.clear()
        self._usually_missing.clear()
        baseline = model.detector.description.baseline
        for field, bins in zip(model.detector.schema.fields, baseline.fields, strict=True):
            self._usually_missing.labels(field).set(bins.missing)
        self._model.labels(model.version, str(model.detector.device)).set(1)
