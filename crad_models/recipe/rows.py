"""The training rows, kept as inputs. Encoded, they take many times the memory, so only parts are at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from crad_models.encoding import Encoder
from crad_models.features import Features, Label, Labels
from crad_models.networks import in_blocks
from crad_models.recipe.codes import out_of_fold_log_lifts
from crad_models.sets import Sets


@dataclass(frozen=True)
class TrainingRows:
    """They are in random order."""

    encoder: Encoder
    inputs: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: Tensor | slice) -> "TrainingRows":
        return TrainingRows(self.encoder, self.inputs[rows], self.labels[rows])

    @property
    def is_fraud(self) -> Tensor:
        return self.labels == Label.FRAUD

    @property
    def frauds(self) -> int:
        return int(self.is_fraud.sum())

    def part(self, index: int, size: int) -> "TrainingRows":
        """The `fraud` and `low_risk` rows, and `size` of the rest. Successive parts go through the rest in turn."""
        kept = self.labels > Label.LEGIT
        pool = (~kept).nonzero()[:, 0]
        kept[pool.roll(-index * size)[:size]] = True
        return self[kept]

    def sets(self, view: Callable[[Tensor], Tensor]) -> Sets:
        """`view` is applied to the encoded rows."""
        return Sets(*(self[self.labels == label].map(view).contiguous() for label in Label))

    def map(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        return in_blocks(lambda block: function(self.encoder.encode(block)).clone(), self.inputs)


def training_inputs(encoder: Encoder, features: Features, labels: Labels, position: NDArray[np.float64]) -> Tensor:
    """`position` is each row's place in time, from 0 to 1."""
    inputs = np.empty((len(features), encoder.width), np.float32)
    encoder.fill(inputs, features)
    for field, at in encoder.lift_inputs.items():
        inputs[:, at] = out_of_fold_log_lifts(encoder.profiles[field].places(features.column(field)), labels, position)
    return torch.from_numpy(inputs).to(encoder.device)
