"""Gives any row its log odds of being fraud. It is too slow for a stream, so the served network learns from it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from crad_models.features import Label
from crad_models.networks import in_blocks
from crad_models.recipe.ensemble import gad_networks, log_score
from crad_models.recipe.metric import column_weights, projection
from crad_models.recipe.neighbours import are_inliers, log_distance, log_ratio_and_distance
from crad_models.recipe.options import Progress, Recipe
from crad_models.recipe.rows import TrainingRows
from crad_models.recipe.trees import Predictor

_SAMPLE_ROWS = 12_000
_DISTANCE_WEIGHT = 3.0
_LABELS_FOR_HALF_TRUST = 20  # Trees need more labels than distances do.


class Teacher(NamedTuple):
    """It gives two columns: a row's log odds, and its log distance from the training rows.

    `neighbours` gives both, and `others` add to the odds, each times its weight. `column_weights` say how much each
    encoded column matters.
    """

    neighbours: Callable[[Tensor], Tensor]
    neighbour_weight: float
    others: list[tuple[float, Predictor]]
    column_weights: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        answers = self.neighbours(inputs)
        answers[:, 0].mul_(self.neighbour_weight).add_(sum(each * part(inputs) for each, part in self.others if each))
        return answers


def _sample(rows: TrainingRows) -> tuple[Tensor, Tensor]:
    """Encoded rows that are not known to be fraud, and frauds."""
    sample = rows.part(0, _SAMPLE_ROWS)
    ordinary, fraud = sample[~sample.is_fraud], sample[sample.is_fraud]
    ordinary = ordinary[torch.randperm(len(ordinary), device=rows.encoder.device)]
    return ordinary[:_SAMPLE_ROWS].map(torch.Tensor.contiguous), fraud[:_SAMPLE_ROWS].map(torch.Tensor.contiguous)


def _on_inputs(rows: TrainingRows, function: Callable[[Tensor], Tensor]) -> Predictor:
    encoder = rows.encoder
    return lambda inputs: in_blocks(lambda block: function(encoder.encode(block)), inputs)


def supervised_teacher(
    cleaned: TrainingRows, boosting: Predictor, forest: Predictor, recipe: Recipe, seed: int, progress: Progress
) -> Teacher:
    ordinary, fraud = _sample(cleaned)
    weights = column_weights(ordinary, fraud, cleaned.encoder)
    networks = gad_networks(cleaned, weights, recipe, seed, progress)
    space = projection(weights, networks, ordinary, fraud)
    ordinary, fraud = ordinary @ space, fraud @ space
    neighbours = _on_inputs(cleaned, lambda encoded: log_ratio_and_distance(encoded @ space, ordinary, fraud))
    gad = _on_inputs(cleaned, lambda encoded: log_score(networks, encoded))
    trust = cleaned.frauds / (cleaned.frauds + _LABELS_FOR_HALF_TRUST)
    others = [
        (trust * recipe.boosting_weight, boosting),
        (trust * recipe.forest_weight, forest),
        (recipe.gad_weight, gad),
    ]
    return Teacher(neighbours, recipe.neighbour_weight, others, weights)


def unsupervised_teacher(rows: TrainingRows) -> Teacher:
    """With no known fraud, the odds are a row's distance from ordinary rows."""
    ordinary, fraud = _sample(rows)
    ordinary = ordinary[are_inliers(ordinary * column_weights(ordinary, fraud, rows.encoder))]
    weights = column_weights(ordinary, fraud, rows.encoder)
    ordinary, cleared = ordinary * weights, rows[rows.labels != Label.UNLABELLED][:_SAMPLE_ROWS].map(weights.mul)
    distance = _on_inputs(rows, lambda encoded: log_distance(encoded * weights, ordinary, cleared)[:, None].tile(2))
    return Teacher(distance, _DISTANCE_WEIGHT, [], weights)
