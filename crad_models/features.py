"""What a detector is given: named fields, their values for many events, and labels."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, model_validator

Floats = NDArray[np.float32]
Texts = NDArray[np.bytes_]
Labels = NDArray[np.int8]


class Label(IntEnum):
    UNLABELLED = 0
    LEGIT = 1
    FRAUD = 2
    LOW_RISK = 3


class Frozen(BaseModel):
    """A record that is checked when it is made or read from a model file, and never changes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Schema(Frozen):
    """The fields that a detector reads. The id names an event and is not a feature."""

    id_field: str | None = "event_id"
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    @property
    def fields(self) -> tuple[str, ...]:
        return self.numbers + self.categories

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.fields:
            raise ValueError("name at least one number or category")
        name, uses = Counter((self.id_field, *self.fields)).most_common(1)[0]
        if uses > 1:
            raise ValueError(f"the field {name!r} is named twice")
        return self


@dataclass(frozen=True)
class Features:
    """Field values in the schema's order, before any learned encoding.

    `numbers` has a row for each event, with NaN for a missing value. `categories` has one array of
    UTF-8 byte strings for each field, with b"" for a missing value.
    """

    numbers: NDArray[np.floating[Any]]
    categories: tuple[Texts, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Features":
        return Features(self.numbers[rows], tuple(column[rows] for column in self.categories))

    def blank(self) -> NDArray[np.bool_]:
        """Which events have no value at all."""
        return np.asarray(self.missing().all(axis=1))

    def missing(self) -> NDArray[np.bool_]:
        """One row an event, one column a field."""
        return np.column_stack([np.isnan(self.numbers), *(column == b"" for column in self.categories)])
