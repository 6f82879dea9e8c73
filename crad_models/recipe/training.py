"""The recipe: trees and CR-GAN find hidden fraud, a teacher learns from all rows, and one network learns from that."""

import math

import torch
from torch import Tensor

from crad_models.crgan import CrGan
from crad_models.device import seeded
from crad_models.features import Label
from crad_models.networks import fold
from crad_models.recipe.cleaning import fit_crgan, likely_fraud, sure_fraud
from crad_models.recipe.distillation import distil
from crad_models.recipe.options import Progress, Recipe, capacity, part_of
from crad_models.recipe.rows import TrainingRows
from crad_models.recipe.teacher import Teacher, supervised_teacher, unsupervised_teacher
from crad_models.recipe.trees import boosted_trees, extra_trees
from crad_models.scoring import Networks


def train(
    rows: TrainingRows, held_out: Tensor, behaviour: range, recipe: Recipe, seed: int, progress: Progress
) -> tuple[Networks, int]:
    """The networks, and how many unlabelled rows were set aside.

    The networks never see the `held_out` rows, though the teacher does. CR-GAN and the ranges leave out the `behaviour`
    fields: an entity that is busier than any before would make all its events novel.
    """
    encoder, seen = rows.encoder, rows[~held_out]
    fields = encoder.field_of_column[: encoder.compact_width]
    mask = ((fields < behaviour.start) | (fields >= behaviour.stop)).float()
    with seeded(seed, encoder.device):
        gan = fit_crgan(seen, mask, recipe, seed, part_of(progress, 0, 0.15))
        teacher, cleaned = _teach(rows, gan, mask, recipe, seed, part_of(progress, 0.15, 0.55))
        gad, remoteness = distil(seen, teacher, capacity(rows.frauds), recipe, part_of(progress, 0.55, 1))
    novelty_mask = mask if behaviour else None
    layers = gad, remoteness, fold(gan.encoder_), fold(gan.generator_)
    return Networks(*layers, gan.scale_, _number_range(seen, novelty_mask), novelty_mask), cleaned


def _teach(
    rows: TrainingRows, gan: CrGan, mask: Tensor, recipe: Recipe, seed: int, progress: Progress
) -> tuple[Teacher, int]:
    if not rows.frauds:
        return unsupervised_teacher(rows), 0
    boosting = boosted_trees(rows, recipe, seed, part_of(progress, 0, 0.25))
    likely = sure = torch.zeros_like(rows.is_fraud)
    if (rows.labels == Label.UNLABELLED).any():
        log_odds = boosting(rows.inputs)
        likely = likely_fraud(rows, gan, mask, log_odds, recipe.most_cleaned)
        sure = sure_fraud(rows, log_odds, recipe.most_cleaned)
    if sure.any():
        boosting = boosted_trees(rows[~sure], recipe, seed, part_of(progress, 0.25, 0.5))
    forest = extra_trees(rows[~sure], recipe, seed, part_of(progress, 0.5, 0.7))
    teacher = supervised_teacher(rows[~likely], boosting, forest, recipe, seed, part_of(progress, 0.7, 1))
    return teacher, int((likely | sure).sum())


def _number_range(rows: TrainingRows, mask: Tensor | None) -> Tensor:
    """Each scaled number's second lowest and second highest, so that a single wild value does not set the range.

    It is widened to about twice their distance from the median, since totals in the events themselves go on growing.
    """
    numbers = rows.encoder.scaled(rows.inputs)[:, : rows.encoder.number_count].nan_to_num_()
    ends = torch.stack([numbers.topk(2, dim=0, largest=largest).values[1] for largest in (False, True)])
    ends += math.log(2) * ends.sign()
    return ends if mask is None else ends * mask[: numbers.shape[1]]
