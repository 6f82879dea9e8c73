"""Keeps behaviour features from moving a score just because time passes."""

import numpy as np
from numpy.typing import NDArray

from crad_models.behaviour import Measure
from crad_models.features import Floats, Labels, Schema
from crad_models.recipe.evidence import foretells_fraud

_FILLING = Measure.COUNT, Measure.SUM, Measure.FRAUDS, Measure.FRAUD_RATE


def limits_of(
    schema: Schema, field: int, values: Floats, labels: Labels, history_ms: NDArray[np.float64]
) -> tuple[float, float] | None:
    """The range within which a detector reads a number, if that is one that can grow with the history.

    A total over a horizon that most training rows had not filled will go on rising for every busy entity, so nothing
    that is learned from it would hold. Nor would what a few labels say of confirmed frauds, which far more entities
    will come to have. The range of these is a single value. The others are held to what training saw.
    """
    behaviour, at, present = schema.behaviour, field - len(schema.own_numbers), values[~np.isnan(values)]
    if not behaviour or at < 0 or not len(present):
        return None
    column, low, high = behaviour.columns[at], float(present.min()), float(present.max())
    unfilled = column.measure in _FILLING and np.mean(history_ms >= behaviour.warm_up(column)) < 1 / 2
    if unfilled or (column not in behaviour.activity_columns and not foretells_fraud(values > 0, labels)):
        return (middle := float(np.quantile(present, 0.5, method="nearest"))), middle
    if column.measure is Measure.SECONDS_SINCE_LAST and behaviour.usual and behaviour.usual.longest_gap:
        return low, max(low, min(high, behaviour.usual.longest_gap))
    return (low, high) if column.measure in (*_FILLING, Measure.DAYS_OF_FRAUD) else None
