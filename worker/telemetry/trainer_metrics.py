"""The trainer's metrics. Only the replica that collects feedback has values for those of labels, drift and refits."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge

from worker.registry.catalogue import Catalogue, Outcome


class TrainerMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(name, meaning, labels, registry=registry)

        feedback = Counter("crad_feedback", "Feedback records read", ["outcome"], registry=registry)
        self.stored, self.repeated, self.refused = map(feedback.labels, ("stored", "repeated", "refused"))
        self.expired = Counter("crad_labels_expired", "Verdicts that never matched an event", registry=registry)
        self._refits = Counter("crad_refits", "Refits, by the gate's verdict", ["outcome"], registry=registry)
        self._leader = gauge("crad_trainer_leader", "1 on the replica that collects feedback and starts refits")
        self._running = gauge("crad_refit_running", "1 while a refit that this replica started runs")
        self._awaiting = gauge("crad_model_awaiting_approval", "1 while a model that passed the gate waits")
        self._labels = gauge("crad_labels", "Verdicts in Redis", "set")
        self._drift = gauge("crad_feature_drift", "Population stability index of a field", "field")
        self._score_drift = gauge("crad_score_drift", "Population stability index of the score")
        for outcome in get_args(Outcome):
            self._refits.labels(outcome)

    @contextmanager
    def leading(self) -> Iterator[None]:
        self._leader.set(1)
        self._counted: set[datetime] | None = None
        try:
            yield
        finally:
            for each in (self._leader, self._running, self._awaiting, self._score_drift):
                each.set(0)
            self._labels.clear()
            self._drift.clear()

    def show(
        self,
        catalogue: Catalogue,
        labels: Mapping[str, int],
        drift: tuple[dict[str, float], float] | None,
        refitting: bool,
    ) -> None:
        for refit in catalogue.refits:
            if self._counted is not None and refit.started_at not in self._counted:
                self._refits.labels(refit.outcome).inc()
        self._counted = {refit.started_at for refit in catalogue.refits}
        self._running.set(refitting)
        self._awaiting.set(catalogue.awaiting is not None)
        for name, count in labels.items():
            self._labels.labels(name).set(count)
        fields, score = drift or ({}, 0)
        self._score_drift.set(score)
        self._drift.clear()
        for field, index in fields.items():
            self._drift.labels(field).set(index)
