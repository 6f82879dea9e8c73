"""The teacher's trees. Both kinds take unlabelled rows as not fraud."""

from collections.abc import Callable

import lightgbm
import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from torch import Tensor

from crad_models.encoding import Encoder
from crad_models.features import Floats
from crad_models.recipe.options import Progress, Recipe, stepwise
from crad_models.recipe.rows import TrainingRows

Predictor = Callable[[Tensor], Tensor]
"""From inputs to log odds of fraud, up to a constant."""

_MISSING = -10.0  # Below every scaled number.
_FEWEST_IN_BAG, _IN_BAG_PER_FRAUD = 25_000, 10
_FORESTS, _TREES_EACH = 8, 12
_FLOOR = 0.3  # Of the share of fraud. A vote below it is noise.


def _columns(encoder: Encoder, inputs: Tensor) -> Floats:
    """A category is one column, in order of frequency: one for each value would crowd the other fields out."""
    return encoder.scaled(inputs).nan_to_num_(_MISSING).cpu().numpy()


def _bag_size(frauds: int) -> int:
    """How many of the rows that are not fraud a tree sees. Other trees see other rows."""
    return max(_FEWEST_IN_BAG, _IN_BAG_PER_FRAUD * frauds)


def boosted_trees(rows: TrainingRows, recipe: Recipe, seed: int, progress: Progress) -> Predictor:
    frauds, encoder = rows.frauds, rows.encoder
    in_bag = min(0.7, _bag_size(frauds) / (len(rows) - frauds))
    parameters = {
        "objective": "binary",
        "num_leaves": int(np.clip(frauds**0.7 / 5, 4, 127)),
        "learning_rate": min(0.04 / recipe.effort, 0.1),  # Fewer trees take longer steps.
        "max_delta_step": 1.5,
        "min_data_in_leaf": int(np.clip(in_bag * len(rows) / frauds / 4, 5, 50)),
        "lambda_l2": 5,
        "feature_fraction": 0.4,
        "pos_bagging_fraction": 0.7,
        "neg_bagging_fraction": in_bag,
        "bagging_freq": 2,
        "seed": seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": torch.get_num_threads(),
        "verbose": -1,
    }
    data = lightgbm.Dataset(_columns(encoder, rows.inputs), rows.is_fraud.cpu().numpy(), params=parameters)
    trees = recipe.scaled(min(100 + 40 * frauds**0.25, 600))
    booster = lightgbm.train(parameters, data, trees, callbacks=[stepwise(progress, trees)])

    def log_odds(inputs: Tensor) -> Tensor:
        threads = torch.get_num_threads()
        return inputs.new_tensor(booster.predict(_columns(encoder, inputs), raw_score=True, num_threads=threads))

    return log_odds


def extra_trees(rows: TrainingRows, recipe: Recipe, seed: int, progress: Progress) -> Predictor:
    encoder, forests = rows.encoder, []
    for index in range(_FORESTS):
        part = rows.part(index, _bag_size(rows.frauds))
        forest = ExtraTreesClassifier(
            recipe.scaled(_TREES_EACH), min_samples_leaf=3, random_state=(seed * _FORESTS + index) % 2**32
        )
        forests.append(forest.fit(_columns(encoder, part.inputs), part.is_fraud.cpu().numpy()))
        progress(len(forests) / _FORESTS)
    floor = _FLOOR * part.frauds / len(part)

    def log_odds(inputs: Tensor) -> Tensor:
        columns = _columns(encoder, inputs)
        return inputs.new_tensor(np.log(np.mean([each.predict_proba(columns)[:, 1] for each in forests], 0) + floor))

    return log_odds
