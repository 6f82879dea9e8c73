"""The recipe: CR-GAN cleans the unlabelled pool, GAD learns the score, and one small network takes it over."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count, cycle

import torch
from torch import Tensor

from crad_models.crgan import CrGan
from crad_models.device import seeded
from crad_models.distillation import Distillation, Mix, distil
from crad_models.encoding import Encoder
from crad_models.gad import Gad
from crad_models.grading import Grading, lessons
from crad_models.metric import column_weights
from crad_models.networks import Layers, OnStep, fold, on_scaled_inputs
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
        pretraining_steps=20, steps=250, steps_per_epoch=50, learning_rate=3e-3, weight_decay=0.01, pool_batch=192,
        auxiliary_batch=16, target_batch=32, eta=1.0, marginal_share=0.02, input_dropout=0.2, target_mixup=0.5,
    )  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    crgan: CrGan = field(default_factory=_crgan)
    gad: Gad = field(default_factory=_gad)
    distillation: Distillation = field(default_factory=Distillation)
    grading: Grading = field(default_factory=Grading)
    members: int = 4
    # The members take these in turn. A linear one does best on a handful of labels, and a deep one on hundreds.
    member_widths: tuple[tuple[int, ...], ...] = ((16,), (64, 32, 16))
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

    members = _members(cleaned, encoder, recipe, seed, on_step) if member_count else []
    with seeded(seed, encoder.device):
        taught = lessons(cleaned, sets.unlabelled[suspect], members, encoder, mix, recipe.grading)
        scorer, remoteness = distil(taught, recipe.distillation, on_step)
    number_range = _range(torch.cat([rows[:, : encoder.number_count] for rows in sets]))
    networks = Networks(scorer, remoteness, fold(gan.encoder_), fold(gan.generator_), gan.scale_, number_range)
    return networks, int(suspect.sum())


def _members(sets: Sets, encoder: Encoder, recipe: Recipe, seed: int, on_step: OnStep) -> list[Layers]:
    weights = column_weights(torch.cat([sets.everyday(), sets.low_risk]), sets.fraud, encoder)
    weighted = Sets(*(rows * weights for rows in sets))
    members = []
    for index, widths in zip(range(recipe.members), cycle(recipe.member_widths), strict=False):
        member = replace(recipe.gad, widths=widths, random_state=seed * recipe.members + index)
        members.append(on_scaled_inputs(member.fit_sets(weighted, on_step=on_step).folded(), weights))
    return members


def _range(numbers: Tensor) -> Tensor:
    """Each column's second lowest and second highest, so that calibration sees rows exceed it, as fresh ones will."""
    return torch.stack([numbers.topk(2, dim=0, largest=largest).values[1] for largest in (False, True)])


def hidden_fraud(unlabelled: Tensor, fraud: Tensor, most: float) -> Tensor:
    """Which unlabelled rows to leave out, given CR-GAN's normality for them and for known fraud.

    GAD would take unlabelled fraud for marginal rows and pull it to the centre. A row goes if it looks more
    like known fraud than like the pool, and is among the pool's least normal.
    """
    if not len(fraud) or not len(unlabelled):
        return torch.zeros_like(unlabelled, dtype=torch.bool)
    halfway = (unlabelled.median() + fraud.median()) / 2
    return unlabelled < torch.minimum(halfway, unlabelled.quantile(most))
