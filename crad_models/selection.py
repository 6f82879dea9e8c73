"""Keeps the weights that rank a labelled validation split best."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from crad_models.errors import ModelError

RankingMetric = Callable[[Tensor, Tensor], float]
"""Grades the scores of the rows that should pass against the scores of those that should be caught."""


def auroc(negatives: Tensor, positives: Tensor) -> float:
    ordered = negatives.sort().values
    twice_beaten = torch.searchsorted(ordered, positives) + torch.searchsorted(ordered, positives, right=True)
    return twice_beaten.sum().item() / (2 * len(negatives) * len(positives))


def auprc(negatives: Tensor, positives: Tensor) -> float:
    """Average precision: the mean, over the positives, of the precision with the cut-off at that row."""
    false, true = (len(side) - torch.searchsorted(side.sort().values, positives) for side in (negatives, positives))
    return (true / (true + false)).mean().item()


class Selection:
    def __init__(self, negatives: Tensor, positives: Tensor, metric: RankingMetric) -> None:
        if not len(negatives) or not len(positives):
            raise ModelError(
                f"the validation split has {len(positives)} rows to catch and {len(negatives)} to pass; "
                "it needs some of each"
            )
        self.rows = torch.cat([negatives, positives])
        self.history: list[float] = []
        self._sizes = [len(negatives), len(positives)]
        self._metric = metric
        self._best: dict[str, Any] = {}

    def consider(self, networks: nn.Module, scores: Tensor) -> None:
        """`scores` are those of `rows`. Of equal grades the later wins, as it has had more training."""
        grade = self._metric(*scores.split(self._sizes)) if scores.isfinite().all() else 0.0
        self.history.append(grade)
        if grade == max(self.history):
            self._best = deepcopy(networks.state_dict())

    def restore(self, networks: nn.Module) -> None:
        networks.load_state_dict(self._best)
