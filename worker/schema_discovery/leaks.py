"""Finds columns that give the label away, such as a fraud's type or the sum that was charged back."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from crad_models.features import Label, Labels
from worker.files.number_text import words
from worker.schema_discovery.roles import FEW_VALUES

_PURE = 0.98
_MOST_FRAUD = 0.9
_FRAUD_PER_VALUE = 5  # With fewer, rare values would mark fraud by chance.
_MANY_LABELS = 100
_SAMPLE_ROWS = 1000


def copies(column: pl.Series, label: pl.Series) -> bool:
    rows = (_SAMPLE_ROWS, len(label))
    return label.n_unique() > 1 and all(words(column.head(each)).equals(words(label.head(each))) for each in rows)


def gives_away(column: pl.Series, labels: Labels) -> bool:
    """Whether nearly all fraud has values that nearly nothing else has."""
    fraud, labelled = labels == Label.FRAUD, labels != Label.UNLABELLED
    if column.n_unique() > FEW_VALUES:
        usual = column.filter(~fraud).head(_SAMPLE_ROWS).mode().sort().first()
        column = column.ne_missing(usual)
    if _separates(column, fraud, _MOST_FRAUD):
        return True
    # Unlabelled rows hide fraud, which has those values too.
    enough = min(np.count_nonzero(fraud), np.count_nonzero(labelled & ~fraud)) >= _MANY_LABELS
    return bool(enough) and _separates(column.filter(labelled), fraud[labelled], _PURE)


def _separates(column: pl.Series, fraud: NDArray[np.bool_], covering: float) -> bool:
    values = pl.DataFrame({"value": column, "fraud": fraud}).group_by("value").agg(pl.sum("fraud"), pl.len())
    marking = values.filter(pl.col("fraud") >= _PURE * pl.col("len"))["fraud"]
    needed = max(covering * np.count_nonzero(fraud), _FRAUD_PER_VALUE * len(marking))
    return 0 < len(marking) < len(values) and bool(marking.sum() >= needed)
