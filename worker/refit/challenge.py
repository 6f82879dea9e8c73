"""Trains a challenger outside waves of alerts, and puts it before the gate. No IO."""

from crad_models import AlertBudget, Detector, fit_detector
from crad_models.recipe.options import Progress
from worker.refit.gate import Gate, Ruling
from worker.refit.material import Mask, Material
from worker.refit.trial import Provenance, Trial
from worker.refit.waves import calm

_WORTH_A_SECOND_FIT = 0.02


def challenge(
    champion: Detector, material: Material, budget: AlertBudget, seed: int, progress: Progress
) -> tuple[Detector, Ruling]:
    def calm_for(detector: Detector) -> Mask:
        return calm(detector.score(material.traffic).score, budget.rate)

    def fit(within: Mask) -> Detector:
        features, labels, traffic = material.lesson(within)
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
    narrower = ordinary & calm_for(challenger)  # It can see a wave of a kind that the champion does not know.
    if narrower.sum() < (1 - _WORTH_A_SECOND_FIT) * ordinary.sum() and narrower.any():
        ordinary, challenger = narrower, fit(narrower)
    trials = (Trial.of(detector, material, ordinary) for detector in (champion, challenger))
    return challenger, Gate(next(trials), next(trials), Provenance.of(material), budget.rate).rule()
