"""Gives any row its log odds of being fraud. It is too slow for a stream, so the served network learns from it."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from crad_models.features import Label
from crad_models.networks import in_blocks
from crad_models.recipe.ensemble import gad_networks, log_score
from crad_models.recipe.metric import column_weights, projection
from crad_models.recipe.neighbours import are_inliers, log_distance, log_ratio
from crad_models.recipe.options import Progress, Recipe
from crad_models.recipe.rows import TrainingRows
from crad_models.recipe.trees import Predictor

_SAMPLE_ROWS = 12_000
_DISTANCE_WEIGHT = 3.0


class Teacher(NamedTuple):
    """Each part has a weight. `column_weights` say how much each encoded column matters."""

    parts: list[tuple[float, Predictor]]
    column_weights: Tensor

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.stack([weight * part(inputs) for weight, part in self.parts if weight]).sum(dim=0)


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
    parts = [
        (recipe.boosting_weight, boosting),
        (recipe.forest_weight, forest),
        (recipe.gad_weight, _on_inputs(cleaned, lambda encoded: log_score(networks, encoded))),
        (recipe.neighbour_weight, _on_inputs(cleaned, lambda encoded: log_ratio(encoded @ space, ordinary, fraud))),
    ]
    return Teacher(parts, weights)


def unsupervised_teacher(rows: TrainingRows) -> Teacher:
    """With no known fraud, the odds are a row's distance from ordinary rows."""
    ordinary, fraud = _sample(rows)
    ordinary = ordinary[are_inliers(ordinary * column_weights(ordinary, fraud, rows.encoder))]
    weights = column_weights(ordinary, fraud, rows.encoder)
    ordinary, cleared = ordinary * weights, rows[rows.labels != Label.UNLABELLED][:_SAMPLE_ROWS].map(weights.mul)
    distance = _on_inputs(rows, lambda encoded: log_distance(encoded * weights, ordinary, cleared))
    return Teacher([(_DISTANCE_WEIGHT, distance)], weights)
