"""The recipe: CR-GAN cleans the unlabelled pool, GAD learns the score, and held-out rows set the cut-offs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crad_models.calibration import AlertBudget, calibrate
from crad_models.crgan import CrGan, CrGanOptions
from crad_models.detector import Description, Detector, TrainingRecord, raw_scores
from crad_models.device import choose_device
from crad_models.encoding import Encoder, as_float32
from crad_models.errors import ModelError
from crad_models.features import Features, Label, Labels, Schema
from crad_models.gad import Gad, GadOptions
from crad_models.networks import fold
from crad_models.profiles import profile_category, profile_number
from crad_models.scoring import Networks

Rows = NDArray[np.intp]
Progress = Callable[[float], None]

FEWEST_NORMAL_ROWS = 20


@dataclass(frozen=True)
class Recipe:
    crgan: CrGanOptions = field(default_factory=CrGanOptions)
    gad: GadOptions = field(default_factory=GadOptions)
    members: int = 1
    most_cleaned: float = 0.03
    calibration_share: float = 0.2
    fewest_rows_to_spare: int = 200
    most_rows_per_label: int = 100_000

    @property
    def steps(self) -> int:
        return self.crgan.steps + self.members * (self.gad.pretraining_steps + self.gad.steps)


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
    recipe = recipe or Recipe()
    _check(features, labels)
    training, calibration_rows = _split(labels, recipe, np.random.default_rng(seed))

    normal = features[np.concatenate([training[Label.UNLABELLED], training[Label.LEGIT]])]
    numbers = tuple(profile_number(column) for column in as_float32(normal.numbers.T))
    seen = np.concatenate(list(training.values()))
    categories = tuple(profile_category(column[seen]) for column in features.categories)
    encoder = Encoder(numbers, categories, choose_device(device))

    encoded = {label: encoder(features[rows]).contiguous() for label, rows in training.items()}
    networks, cleaned = _train(encoded, encoder.compact_width, recipe, seed, progress)

    score, novelty = raw_scores(encoder, networks, features[calibration_rows])
    if not (np.isfinite(score).all() and np.isfinite(novelty).all()):
        raise ModelError("training diverged and gave scores that are not finite; try another seed")
    counts = {label.name.lower(): int((labels == label).sum()) for label in Label}
    description = Description(
        event_schema=schema,
        numbers=numbers,
        categories=categories,
        calibration=calibrate(score, novelty, budget or AlertBudget()),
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


def _split(labels: Labels, recipe: Recipe, rng: np.random.Generator) -> tuple[dict[Label, Rows], Rows]:
    """Rows to train on, by label, and a sample in the data's own mix to calibrate on.

    A network scores rows it has seen too kindly, so the sample is kept out of training, except for labels
    that are too scarce to spare.
    """
    training, calibration = {}, []
    for label in Label:
        rows = rng.permutation(np.flatnonzero(labels == label))
        sampled = round(recipe.calibration_share * len(rows))
        calibration.append(rows[:sampled])
        spared = sampled if len(rows) >= recipe.fewest_rows_to_spare else 0
        training[label] = rows[spared:][: recipe.most_rows_per_label]
    return training, np.concatenate(calibration)


def _train(
    encoded: dict[Label, Tensor], compact_width: int, recipe: Recipe, seed: int, progress: Progress
) -> tuple[Networks, int]:
    steps = count(1)

    def on_step() -> None:
        progress(next(steps) / recipe.steps)

    unlabelled, legit, fraud, low_risk = (encoded[label] for label in Label)
    compact = slice(None), slice(compact_width)
    everyday = torch.cat([unlabelled, legit])
    gan = CrGan(recipe.crgan, seed).fit(everyday[compact], legit[compact], fraud[compact], on_step)

    suspect = hidden_fraud(gan.normality(unlabelled[compact]), gan.normality(fraud[compact]), recipe.most_cleaned)
    pool = torch.cat([unlabelled[~suspect], legit])
    members = [
        Gad(recipe.gad, seed * recipe.members + member).fit(pool, fraud, low_risk, on_step).folded()
        for member in range(recipe.members)
    ]
    return Networks(members, fold(gan.encoder), fold(gan.generator), gan.scale), int(suspect.sum())


def hidden_fraud(unlabelled: Tensor, fraud: Tensor, most: float) -> Tensor:
    """Which unlabelled rows to leave out, given CR-GAN's normality for them and for known fraud.

    GAD would take unlabelled fraud for marginal rows and pull it to the centre. A row goes if it looks more
    like known fraud than like the pool, and is among the pool's least normal.
    """
    if not len(fraud) or not len(unlabelled):
        return torch.zeros_like(unlabelled, dtype=torch.bool)
    halfway = (unlabelled.median() + fraud.median()) / 2
    return unlabelled < torch.minimum(halfway, unlabelled.quantile(most))
