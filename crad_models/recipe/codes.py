"""Fields with very many values, such as merchants or issuers' codes, which a detector reads by each value's lift."""

import numpy as np
from numpy.typing import NDArray

from crad_models.features import Doubles, Floats, Label, Labels
from crad_models.profiles import ONE_HOT_VALUES, FraudCounts, NumberProfile, lift, number_bins, recurring
from crad_models.recipe.evidence import foretells_fraud

_FOLDS = 5


def out_of_fold_log_lifts(places: NDArray[np.intp], labels: Labels, position: Doubles) -> Doubles:
    """Each row's log lift, as the other stretches of time give it. `position` is its place in time, from 0 to 1.

    One that counted the row's own label, or those of the same burst, would look more telling than it will be.
    """
    fold, size = (position * _FOLDS).astype(np.intp), (places.max() + 1) * _FOLDS
    cells = places * _FOLDS + fold
    counts = (np.bincount(each, minlength=size).reshape(-1, _FOLDS) for each in (cells, cells[labels == Label.FRAUD]))
    rows, frauds = (each.sum(axis=1, keepdims=True) - each for each in counts)
    return np.log(lift(frauds, rows * frauds.sum(axis=0) / rows.sum(axis=0)))[places, fold]


def with_codes(profile: NumberProfile, column: Floats, labels: Labels, position: Doubles) -> NumberProfile:
    """The number is also read as a code if its exact values foretell fraud beyond what their size does."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    codes = np.sort(values[recurring(counts)])
    if len(codes) <= ONE_HOT_VALUES or profile.limits:
        return profile
    coded = profile.model_copy(update={"codes": tuple(codes.tolist())})
    places = coded.places(column)
    if not foretells_fraud(out_of_fold_log_lifts(places, labels, position), labels, number_bins(profile.knots, column)):
        return profile
    return coded.model_copy(update={"code_counts": FraudCounts.of(places, labels, len(codes) + 1)})
