"""An estimator's `X` and `y`, checked and sorted into one set of rows for each label."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from crad_models.errors import ModelError
from crad_models.features import Label, Labels

Matrix = ArrayLike | Tensor

_LABELS: dict[Any, Label] = {
    None: Label.UNLABELLED,
    **{label.value: label for label in Label},
    **{label.name.lower(): label for label in Label},
}


class Sets(NamedTuple):
    """Float32 rows on one device, in the order of `Label`. Any set may have no rows."""

    unlabelled: Tensor
    legit: Tensor
    fraud: Tensor
    low_risk: Tensor

    def everyday(self) -> Tensor:
        """The pool: the rows that are not known to be anomalies."""
        return torch.cat([self.unlabelled, self.legit])

    def anomalies(self) -> Tensor:
        return torch.cat([self.fraud, self.low_risk])


def as_sets(table: Matrix, y: ArrayLike | None, device: torch.device, width: int | None = None) -> Sets:
    rows = as_rows(table, device, width)
    labels = torch.from_numpy(_as_labels(y, len(rows))).to(device)
    return Sets(*(rows[labels == label] for label in Label))


def as_rows(table: Matrix, device: torch.device, width: int | None = None) -> Tensor:
    if not isinstance(table, Tensor):
        try:
            with np.errstate(over="ignore"):
                table = torch.from_numpy(np.array(table, np.float32, order="C"))
        except (TypeError, ValueError) as error:
            raise ModelError(f"X must be a dense table of numbers; encode text first ({error})") from None
    rows = table.detach().to(device, torch.float32)
    if rows.ndim != 2 or not rows.shape[1]:
        raise ModelError(f"X has the shape {tuple(rows.shape)}; reshape it to (rows, features)")
    if width is not None and rows.shape[1] != width:
        raise ModelError(f"X has {rows.shape[1]} features, and the training rows have {width}")
    if not rows.isfinite().all():
        row, column = rows.isfinite().logical_not().nonzero()[0].tolist()
        raise ModelError(
            f"X[{row}, {column}] is missing, infinite or too large for float32; fill it in or drop the row"
        )
    return rows


def _as_labels(y: ArrayLike | None, count: int) -> Labels:
    if y is None:
        return np.full(count, Label.UNLABELLED, np.int8)
    given = np.asarray(y, dtype=object)
    if given.shape != (count,):
        raise ModelError(f"y has the shape {given.shape}, and needs one label for each of the {count} rows of X")
    labels = np.array([_as_label(value) for value in given], np.int8)
    # scikit-learn's 1 is the positive class. Reading it as LEGIT would train on the opposite of what was meant.
    if labels.max(initial=0) == Label.LEGIT and not any(isinstance(value, Label | str) for value in given):
        raise ModelError(
            "y holds only 0 and 1, and 1 is Label.LEGIT; pass `y == 1` if it marks anomalies, "
            "or the name 'legit' if it marks normal rows"
        )
    return labels


def _as_label(value: object) -> Label:
    if isinstance(value, bool | np.bool_):
        return Label.FRAUD if value else Label.UNLABELLED
    if isinstance(value, float) and np.isnan(value):  # How pandas writes a missing label.
        return Label.UNLABELLED
    try:
        return _LABELS[value]
    except (KeyError, TypeError):
        raise ModelError(f"y holds {value!r}; use a Label, or 'fraud', 'low_risk', 'legit' or None") from None
