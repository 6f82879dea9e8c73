"""Whether the labels are enough to show that a feature goes with fraud."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crad_models.features import Label, Labels

_SURE = 4  # Standard errors. Many features are tested, and frauds come in bursts.


def foretells_fraud(values: NDArray[Any], labels: Labels, groups: NDArray[np.intp] | None = None) -> bool:
    """A score test of whether frauds have higher values than the other rows of their group."""
    bins = np.zeros(len(labels), np.intp) if groups is None else groups

    def less_mean(each: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(each - np.bincount(bins, each)[bins] / np.bincount(bins)[bins])

    agreement = less_mean(values) * less_mean(labels == Label.FRAUD)
    return bool(agreement.sum() > _SURE * np.linalg.norm(agreement))
