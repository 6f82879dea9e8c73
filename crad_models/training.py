"""The recipe: CR-GAN cleans the unlabelled pool, GAD learns the score, and one small network takes it over."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from crad_models.calibration import AlertBudget, calibrate
from crad_models.crgan import CrGan
from crad_models.detector import Description, Detector, TrainingRecord, raw_scores
from crad_models.device import choose_device, seeded
from crad_models.distillation import Distillation, Mix, distil, lessons
from crad_models.encoding import Encoder, as_float32
from crad_models.errors import ModelError
from crad_models.features import Features, Label, Labels, Schema
from crad_models.gad import Gad
from crad_models.networks import fold
from crad_models.profiles import profile_category, profile_number
from crad_models.scoring import Networks
from crad_models.sets import Sets

Progress = Callable[[float], None]

FEWEST_NORMAL_ROWS = 20


def _crgan() -> CrGan:
    return CrGan(
        hidden=32, latent=8, steps=600, batch=128, learning_rate=1e-3, discriminator_rate=1e-3, lam=0.6, beta=0.6,
        normal_share=0.95, gamma="adaptive", tau=0.8, flip_step=0.01, rho=4.0, pair_weight=0.0, cycle_weight=10.0,
    )  # fmt: skip


def _gad() -> Gad:
    return Gad(
        widths=(64, 32, 16), pretraining_steps=60, steps=300, steps_per_epoch=50, learning_rate=2e-3,
        weight_decay=0.01, pool_batch=256, auxiliary_batch=16, target_batch=64, eta=1.0,
        marginal_share=0.02, input_dropout=0.2,
    )  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    crgan: CrGan = field(default_factory=_crgan)
    gad: Gad = field(default_factory=_gad)
    distillation: Distillation = field(default_factory=Distillation)
    members: int = 3
    most_cleaned: float = 0.03
    most_rows_per_label: int = 100_000
    most_calibration_rows: int = 2_000_000


def fit_detector(
    schema: Schema,
    features: Features,
    labels: Labels,
    *,
    budget: AlertBudget | None = None,
    recipe: Recipe | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = lambda done: None,
) -> Detector:
    """`labels` holds a `Label` for each event. `progress` is told the share of training that is done."""
    budget, recipe = budget or AlertBudget(), recipe or Recipe()
    _check(features, labels)
    order = np.random.default_rng(seed).permutation(len(labels))
    training = {label: order[labels[order] == label][: recipe.most_rows_per_label] for label in Label}
    calibration_rows = order[: recipe.most_calibration_rows]

    seen = np.concatenate(list(training.values()))
    normal = np.isin(labels[seen], [Label.UNLABELLED, Label.LEGIT])
    numbers = tuple(profile_number(column, normal) for column in as_float32(features.numbers[seen].T))
    categories = tuple(profile_category(column[seen]) for column in features.categories)
    encoder = Encoder(numbers, categories, choose_device(device))

    sets = Sets(*(encoder(features[training[label]]).contiguous() for label in Label))
    mix = Mix(fraud_per_other=np.mean(labels == Label.FRAUD) / np.mean(labels != Label.FRAUD), alert_rate=budget.rate)
    networks, cleaned = _train(sets, encoder, mix, recipe, seed, progress)

    score, novelty = raw_scores(encoder, networks, features[calibration_rows])
    if not (np.isfinite(score).all() and np.isfinite(novelty).all()):
        raise ModelError("training diverged and gave scores that are not finite; try another seed")
    counts = {label.name.lower(): int((labels == label).sum()) for label in Label}
    description = Description(
        event_schema=schema,
        numbers=numbers,
        categories=categories,
        calibration=calibrate(score, novelty, budget, score[labels[calibration_rows] == Label.FRAUD]),
        training=TrainingRecord(seed=seed, cleaned=cleaned, calibration_rows=len(calibration_rows), **counts),
    )
    return Detector(description, networks)


def _check(features: Features, labels: Labels) -> None:
    if len(labels) != len(features) or not np.isin(labels, list(Label)).all():
        raise ModelError("each event needs one Label; use Label.UNLABELLED where none is known")
    normal = int(np.isin(labels, [Label.UNLABELLED, Label.LEGIT]).sum())
    if normal < FEWEST_NORMAL_ROWS:
        raise ModelError(
            f"only {normal} events are unlabelled or legit, and learning what is normal takes at least "
            f"{FEWEST_NORMAL_ROWS}; add ordinary traffic, which needs no labels"
        )


def _train(
    sets: Sets, encoder: Encoder, mix: Mix, recipe: Recipe, seed: int, progress: Progress
) -> tuple[Networks, int]:
    # With no fraud to push away, GAD has nothing to add to the distances between rows.
    member_count = recipe.members if len(sets.fraud) else 0
    total = recipe.crgan.steps + member_count * (recipe.gad.pretraining_steps + recipe.gad.steps)
    total, steps = total + recipe.distillation.steps, count(1)

    def on_step() -> None:
        progress(next(steps) / total)

    compact = Sets(*(rows[:, : encoder.compact_width] for rows in sets._replace(low_risk=sets.low_risk[:0])))
    gan = replace(recipe.crgan, random_state=seed).fit_sets(compact, on_step=on_step)
    of_unlabelled, of_fraud = (torch.from_numpy(gan.normality(rows)) for rows in (compact.unlabelled, compact.fraud))
    suspect = hidden_fraud(of_unlabelled, of_fraud, recipe.most_cleaned)
    cleaned = sets._replace(unlabelled=sets.unlabelled[~suspect])

    members = [
        replace(recipe.gad, random_state=seed * member_count + member).fit_sets(cleaned, on_step=on_step).folded()
        for member in range(member_count)
    ]
    with seeded(seed, encoder.device):
        taught = lessons(cleaned, sets.unlabelled[suspect], members, encoder, mix, recipe.distillation)
        scorer = distil(taught, recipe.distillation, on_step)
    return Networks(scorer, fold(gan.encoder_), fold(gan.generator_), gan.scale_), int(suspect.sum())


def hidden_fraud(unlabelled: Tensor, fraud: Tensor, most: float) -> Tensor:
    """Which unlabelled rows to leave out, given CR-GAN's normality for them and for known fraud.

    GAD would take unlabelled fraud for marginal rows and pull it to the centre. A row goes if it looks more
    like known fraud than like the pool, and is among the pool's least normal.
    """
    if not len(fraud) or not len(unlabelled):
        return torch.zeros_like(unlabelled, dtype=torch.bool)
    halfway = (unlabelled.median() + fraud.median()) / 2
    return unlabelled < torch.minimum(halfway, unlabelled.quantile(most))
