"""The recipe: CR-GAN cleans the unlabelled pool, GAD learns the score, and one small network takes it over."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count

import torch
from torch import Tensor

from crad_models.crgan import CrGan
from crad_models.device import seeded
from crad_models.distillation import Distillation, Mix, distil, lessons
from crad_models.encoding import Encoder
from crad_models.gad import Gad
from crad_models.networks import fold
from crad_models.scoring import Networks
from crad_models.sets import Sets

Progress = Callable[[float], None]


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


def train(
    sets: Sets, encoder: Encoder, mix: Mix, recipe: Recipe, seed: int, progress: Progress
) -> tuple[Networks, int]:
    """The networks, and how many unlabelled rows were set aside."""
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
