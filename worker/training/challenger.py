"""Trains a challenger outside surges of alerts, and puts it before the gate. No IO."""

import numpy as np
from numpy.typing import NDArray

from crad_models import AlertBudget, Detector, fit_detector
from crad_models.features import Floats, Mask
from crad_models.recipe.options import Progress
from worker.training.dataset import RefitDataset
from worker.training.gate import Gate, GateDecision
from worker.training.hold_out import FraudGroups, HoldOutScores

_WORTH_A_SECOND_FIT = 0.02
_MOST_STRETCHES = 60
_ALERTS_A_STRETCH = 10
_SURGE = 2


def train_challenger(
    champion: Detector, dataset: RefitDataset, budget: AlertBudget, seed: int, progress: Progress
) -> tuple[Detector, GateDecision]:
    def calm_for(detector: Detector) -> Mask:
        return outside_surges(detector.score(dataset.traffic).score, budget.rate)

    def fit(within: Mask) -> Detector:
        features, labels, traffic = dataset.training_set(within)
        fitted = fit_detector(
            champion.schema,
            features,
            labels,
            traffic=traffic,
            budget=budget,
            seed=seed,
            device=champion.device.type,
            progress=progress,
        )
        # Labels from feedback stay out of the model's examples: they can be corrected, and some are held out.
        description = fitted.description.model_copy(update={"examples": champion.description.examples})
        return Detector(description, fitted.networks, fitted.device)

    ordinary = calm_for(champion)
    challenger = fit(ordinary)
    narrower = ordinary & calm_for(challenger)  # It can see a surge of a kind that the champion does not know.
    if narrower.sum() < (1 - _WORTH_A_SECOND_FIT) * ordinary.sum() and narrower.any():
        ordinary, challenger = narrower, fit(narrower)
    both = (HoldOutScores.of(detector, dataset, ordinary) for detector in (champion, challenger))
    return challenger, Gate(next(both), next(both), FraudGroups.of(dataset), budget.rate).rule()


def outside_surges(score: Floats, rate: float) -> NDArray[np.bool_]:
    """Which events, given in order of time, lie outside a surge of scores, which must not become the new normal.

    A change that fills half the window is no surge.
    """
    stretches = np.array_split(score, int(np.clip(len(score) * rate / _ALERTS_A_STRETCH, 1, _MOST_STRETCHES)))
    usual_cutoff = np.median([np.quantile(stretch, 1 - rate) for stretch in stretches])
    sizes = np.array([len(stretch) for stretch in stretches])
    above, expected = np.array([(stretch > usual_cutoff).sum() for stretch in stretches]), rate * sizes
    return np.repeat(above <= _SURGE * expected + 3 * np.sqrt(expected), sizes)
