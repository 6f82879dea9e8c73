"""Trains a challenger on the earlier events, and puts it before the gate on the latest. No IO."""

import logging
from datetime import datetime
from typing import NamedTuple

import numpy as np

from crad_models import AlertBudget, Detector, Features, Label, Recipe, fit_detector
from crad_models.description import Description
from crad_models.features import Mask
from crad_models.fitting import recalibrated
from crad_models.recipe.options import Progress
from worker.errors import CradError
from worker.feature_log.records import Rows
from worker.feature_log.sample import events_behind
from worker.policy.budget import daily_budget, stated_budget
from worker.registry.catalogue import Figure, RefitRecord
from worker.settings import AlertSettings
from worker.training.comparison import Comparison
from worker.training.dataset import RefitDataset
from worker.training.gate import GateDecision, has_collapsed, judge
from worker.training.surges import find_periods
from worker.training.training_set import training_set

log = logging.getLogger(__name__)

_RECIPE = Recipe(effort=0.5)  # Refits come often, and share a machine with scorers.
_JUDGED_SHARE = 1 / 3
_OFF_BUDGET = 1.2


class Trial(NamedTuple):
    """`alert_rate` is the most that the challenger is expected to alert on: its budget, or more in a wave of fraud."""

    challenger: Detector
    decision: GateDecision
    figures: list[Figure]
    alert_rate: float

    def record(self, started: datetime, trigger: str, champion: str, challenger: str) -> RefitRecord:
        outcome = "promoted" if self.decision.outcome == "passed" else self.decision.outcome
        return RefitRecord(started, trigger, outcome, self.decision.reason, champion, challenger, self.figures)


def train_challenger(
    champion: Detector,
    dataset: RefitDataset,
    budget: AlertBudget,
    seed: int,
    progress: Progress,
    recipe: Recipe = _RECIPE,
) -> Trial:
    """If the champion stays although its alert rate is off, it is the challenger itself, with new cut-offs."""
    scores = champion.score(dataset.features)
    periods = find_periods(dataset, scores, budget.rate)
    normal, dataset = dataset[periods.normal], dataset[~periods.faulty]
    earlier, latest = dataset[: (cut := _first_judged(dataset, champion.description))], dataset[cut:]

    def calibrated(detector: Detector) -> Detector:
        return recalibrated(detector, normal.features, normal.labels, normal.times, budget)

    def trial(challenger: Detector, decision: GateDecision) -> Trial:
        compared = compare(challenger)
        alerts = compared.challenger.alert[latest.sampled]
        return Trial(challenger, decision, compared.figures(), max(budget.rate, alerts.sum() / max(1, len(alerts))))

    def compare(challenger: Detector) -> Comparison:
        both = (each.score(latest.features) for each in (champion, challenger))
        return Comparison.of(latest, earlier, next(both), next(both), budget.rate)

    challenger = calibrated(_fit(champion, earlier, budget, seed, progress, recipe))
    if has_collapsed(challenger.score(normal.features).score, budget.rate):
        return trial(challenger, GateDecision("refused", "it has collapsed: it gives all traffic about one score"))
    off_budget = _off_budget(scores.alert[periods.normal], budget.rate)
    first_fraud = challenger.description.training.fraud and not champion.description.training.fraud
    stale = "the champion knew no fraud" if first_fraud else off_budget
    known = _known_before(champion.description, earlier)
    decision = judge(
        compare(challenger), budget.rate, challenger.score(known).alert[champion.score(known).alert], stale
    )
    if decision.outcome == "kept" and off_budget:
        return trial(
            calibrated(champion), GateDecision("passed", f"it is the champion with new cut-offs: {off_budget}")
        )
    return trial(challenger, decision)


def refit_budget(settings: AlertSettings, champion: Description, sample: Rows | None = None) -> AlertBudget:
    """The champion's, but for what the settings state. A worker with no config must not reset it to the default.

    `per_day` counts only with a sample to measure traffic by.
    """
    budget = stated_budget(settings, champion.calibration.budget)
    if not (settings.per_day and sample):
        return budget
    try:
        return daily_budget(settings.per_day, budget, sample.times, events_behind(sample), "the feature log")
    except CradError as error:
        log.warning("this refit keeps the champion's budget of %.3g%% of traffic: %s", 100 * budget.rate, error)
        return budget


def _first_judged(dataset: RefitDataset, champion: Description) -> int:
    """The latest share of the frauds that came after those that the champion learned from, and all events since."""
    new = np.flatnonzero(dataset.is_fraud & (dataset.times > (champion.training.last_fraud or -np.inf)))
    judged = round(_JUDGED_SHARE * len(new))
    if not judged:
        return len(dataset)
    traffic = np.flatnonzero(dataset.sampled)
    return int(max(new[-judged], traffic[round(_JUDGED_SHARE * len(traffic))]))


def _fit(
    champion: Detector, dataset: RefitDataset, budget: AlertBudget, seed: int, progress: Progress, recipe: Recipe
) -> Detector:
    """Labels from feedback stay out of the model's examples, since they can be corrected."""
    before = champion.description
    features, labels, times, unread = training_set(dataset, before, np.random.default_rng(seed))
    fitted = fit_detector(
        champion.schema,
        features,
        labels,
        times=times,
        traffic=labels == Label.UNLABELLED if (labels == Label.UNLABELLED).any() else None,
        unread=unread,
        budget=budget,
        recipe=recipe,
        seed=seed,
        device=champion.device.type,
        progress=progress,
    )
    frauds = times[(labels == Label.FRAUD) & ~np.isnan(times)]
    changes = {
        "examples": before.examples.model_copy(update={"baseline": before.examples.baseline or before.baseline}),
        "training": fitted.description.training.model_copy(update={"last_fraud": max(frauds.tolist(), default=None)}),
    }
    return Detector(fitted.description.model_copy(update=changes), fitted.networks, fitted.device)


def _known_before(champion: Description, dataset: RefitDataset) -> Features:
    """The frauds of the champion's file, and those of the times that it learned from."""
    examples, labels = champion.examples.rows()
    learned = dataset.is_fraud & (dataset.times <= (champion.training.last_fraud or np.nan))
    return Features.stacked([examples[labels == Label.FRAUD], dataset.features[learned]])


def _off_budget(alerts: Mask, rate: float) -> str | None:
    expected = rate * len(alerts)
    if abs(alerts.sum() - expected) <= max((_OFF_BUDGET - 1) * expected, 3 * np.sqrt(expected)):
        return None
    return f"the champion alerts on {alerts.mean():.2%} of recent traffic, for a budget of {rate:.2%}"
