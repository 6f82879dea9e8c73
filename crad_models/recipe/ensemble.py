"""The teacher's GAD networks."""

import torch
from torch import Tensor

from crad_models.gad import Gad
from crad_models.networks import Layers, forward, on_scaled_inputs, squared_norm
from crad_models.recipe.options import Progress, Recipe, stepwise
from crad_models.recipe.rows import TrainingRows

# A linear network does best on a handful of labels, and a deep one on hundreds.
_WIDTHS = (16,), (64, 32, 16), (16,), (64, 32, 16)
_POOL_ROWS = 20_000
_PRETRAINING_STEPS, _EPOCHS = 20, 5
_FLOOR = 0.01  # A score below this is noise.


def gad_networks(rows: TrainingRows, weights: Tensor, recipe: Recipe, seed: int, progress: Progress) -> list[Layers]:
    """Each sees the columns times `weights`, all the labelled anomalies, and a part of the pool of its own."""
    steps, networks = recipe.scaled(max(250, 10 * rows.frauds**0.5)), []
    on_step = stepwise(progress, len(_WIDTHS) * (_PRETRAINING_STEPS + steps))
    for index, widths in enumerate(_WIDTHS):
        gad = Gad(
            widths=widths, dual_centre=recipe.dual_centre, pretraining_steps=_PRETRAINING_STEPS, steps=steps,
            steps_per_epoch=1 + steps // _EPOCHS, learning_rate=3e-3, pool_batch=192, input_dropout=0.2,
            target_mixup=0.5, random_state=(seed * len(_WIDTHS) + index) % 2**64,
        )  # fmt: skip
        gad.fit_sets(rows.part(index, _POOL_ROWS).sets(weights.mul), on_step=on_step)
        networks.append(on_scaled_inputs(gad.folded(), weights))
    return networks


def log_score(networks: list[Layers], encoded: Tensor) -> Tensor:
    return (torch.stack([squared_norm(forward(each, encoded)) for each in networks]) + _FLOOR).log().mean(dim=0)
