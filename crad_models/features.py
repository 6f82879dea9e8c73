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


def hour_of(time_field: str) -> str:
    return f"hour({time_field})"


def weekday_of(time_field: str) -> str:
    return f"weekday({time_field})"


class Schema(Frozen):
    """The fields that a detector reads. The id names an event and is not a feature.

    Nor is the time, but `hour(TIME_FIELD)` may be among the numbers and `weekday(TIME_FIELD)` among the
    categories. Both are on the clocks of `time_zone`.
    """

    id_field: str | None = "event_id"
    time_field: str | None = None
    time_zone: str = "UTC"
    numbers: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    @property
    def fields(self) -> tuple[str, ...]:
        """The columns of `Features`."""
        return self.numbers + self.categories

    @property
    def hour(self) -> str:
        return hour_of(self.time_field or "")

    @property
    def weekday(self) -> str:
        return weekday_of(self.time_field or "")

    @property
    def derived(self) -> tuple[str, ...]:
        return (self.hour, self.weekday) if self.time_field else ()

    @property
    def inputs(self) -> tuple[str, ...]:
        """What is read from an event to give its features and its time."""
        derived = self.derived
        return (*(name for name in self.fields if name not in derived), *filter(None, [self.time_field]))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.fields:
            raise ValueError("name at least one number or category")
        names = Counter((*filter(None, (self.id_field, self.time_field)), *self.fields))
        name, uses = names.most_common(1)[0]
        if uses > 1:
            raise ValueError(f"the field {name!r} is named twice")
        if self.time_field and (self.hour in self.categories or self.weekday in self.numbers):
            raise ValueError(f"{self.hour} is a number, and {self.weekday} a category")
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
