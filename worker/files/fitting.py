"""Fits a detector on a user's file."""

from dataclasses import dataclass, replace

from crad_models import AlertBudget, Detector, Features, ModelError, Recipe, fit_detector
from crad_models.features import Labels
from crad_models.training import Progress
from worker.budget import daily_budget, stated_budget
from worker.errors import CradError
from worker.events.times import Times
from worker.files.cells import read_labels, read_times
from worker.files.features import read_features, read_history_ms, with_usual
from worker.files.inference import Inferred, infer_schema
from worker.files.table import Table
from worker.settings import AlertSettings, Settings


@dataclass(frozen=True)
class TrainingData:
    table: Table
    inferred: Inferred
    features: Features
    labels: Labels
    history_ms: Times | None

    @classmethod
    def read(cls, table: Table, settings: Settings, history: Table | None = None) -> TrainingData:
        """Rows with no feature at all are left out, as the stream would refuse them."""
        inferred = infer_schema(table, settings.events, settings.behaviour)
        inferred = replace(inferred, schema=with_usual(table, inferred.schema, history))
        features, labels = read_features(table, inferred.schema, history), read_labels(table, inferred.label_field)
        usable = ~features.blank()
        history_ms = read_history_ms(table, inferred.schema, history)
        return cls(
            table, inferred, features[usable], labels[usable], None if history_ms is None else history_ms[usable]
        )

    def budget(self, settings: AlertSettings) -> AlertBudget:
        budget, schema, path = stated_budget(settings), self.inferred.schema, self.table.path
        if not settings.per_day:
            return budget
        if not schema.time_field:
            raise CradError(
                f"alerts.per_day needs to know when the events in {path} happened; "
                "name that column as events.time_field, or set alerts.rate in its place"
            )
        times = read_times(self.table, schema.time_field, schema.time_zone)
        return daily_budget(settings.per_day, budget, times, len(self.labels), str(path))

    def fit(self, settings: Settings, seed: int, progress: Progress, recipe: Recipe | None = None) -> Detector:
        try:
            return fit_detector(
                self.inferred.schema,
                self.features,
                self.labels,
                history_ms=self.history_ms,
                budget=self.budget(settings.alerts),
                recipe=recipe,
                seed=seed,
                device=settings.device,
                progress=progress,
            )
        except ModelError as error:
            raise CradError(f"cannot fit {self.table.path}: {error}") from error
