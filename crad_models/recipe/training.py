"""The recipe: trees and CR-GAN find hidden fraud, a teacher learns from all rows, and one network learns from that."""

import torch
from torch import Tensor

from crad_models.device import seeded
from crad_models.networks import fold
from crad_models.recipe.cleaning import fit_crgan, hidden_fraud
from crad_models.recipe.distillation import distil
from crad_models.recipe.options import Progress, Recipe, capacity, part_of
from crad_models.recipe.rows import TrainingRows
from crad_models.recipe.teacher import supervised_teacher, unsupervised_teacher
from crad_models.recipe.trees import boosted_trees, extra_trees
from crad_models.scoring import Networks


def train(
    rows: TrainingRows, held_out: Tensor, behaviour: range, recipe: Recipe, seed: int, progress: Progress
) -> tuple[Networks, int]:
    """The networks, and how many unlabelled rows were set aside.

    The networks never see the `held_out` rows, though the teacher does. Novelty leaves out the `behaviour` fields: an
    entity that is busier than any before would make all its events novel.
    """
    encoder, seen = rows.encoder, rows[~held_out]
    fields = encoder.field_of_column[: encoder.compact_width]
    mask = ((fields < behaviour.start) | (fields >= behaviour.stop)).float()
    with seeded(seed, encoder.device):
        gan = fit_crgan(seen, mask, recipe, seed, part_of(progress, 0, 0.15))
        suspect = torch.zeros_like(held_out)
        if rows.frauds:
            boosting = boosted_trees(rows, recipe, seed, part_of(progress, 0.15, 0.3))
            forest = extra_trees(rows, recipe, seed, part_of(progress, 0.3, 0.4))
            suspect = hidden_fraud(rows, gan, mask, boosting, recipe.most_cleaned)
            teacher = supervised_teacher(rows[~suspect], boosting, forest, recipe, seed, part_of(progress, 0.4, 0.55))
        else:
            teacher = unsupervised_teacher(rows)
        gad = distil(seen, teacher, capacity(rows.frauds), recipe, part_of(progress, 0.55, 1))
    novelty_mask = mask if behaviour else None
    layers = gad, fold(gan.encoder_), fold(gan.generator_)
    return Networks(*layers, gan.scale_, _number_range(seen, novelty_mask), novelty_mask), int(suspect.sum())


def _number_range(rows: TrainingRows, mask: Tensor | None) -> Tensor:
    """Each scaled number's second lowest and second highest, so that a single wild value does not set the range."""
    numbers = rows.encoder.scaled(rows.inputs)[:, : rows.encoder.number_count].nan_to_num_()
    ends = torch.stack([numbers.topk(2, dim=0, largest=largest).values[1] for largest in (False, True)])
    return ends if mask is None else ends * mask[: numbers.shape[1]]
