"""Which behaviour features a detector reads, and their names. Whoever calls the detector works out their values."""

import re
from enum import StrEnum
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from crad_models.frozen import Frozen

_UNIT_MS = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def milliseconds(duration: str) -> int:
    return int(duration[:-1]) * _UNIT_MS[duration[-1]]


def _check_duration(duration: str) -> str:
    if not re.fullmatch(r"\d{1,4}[smhd]", duration, re.ASCII):
        raise ValueError("write a length of time like 30s, 10m, 1h or 7d")
    return duration


Duration = Annotated[str, AfterValidator(_check_duration)]


class Measure(StrEnum):
    COUNT = "count"
    SUM = "sum"
    MEAN = "mean"
    TIMES_USUAL = "times_usual"
    SECONDS_SINCE_LAST = "seconds_since_last"
    IS_NEW = "is_new"
    FRAUDS = "frauds"
    DAYS_OF_FRAUD = "days_of_fraud"
    FRAUD_MEAN = "fraud_mean"
    FRAUD_RATE = "fraud_rate"


class BehaviourFeature(NamedTuple):
    """Such as the sum of `field` for each `entity` over `horizon`."""

    measure: Measure
    entity: str
    field: str | None = None
    horizon: str | None = None

    @property
    def name(self) -> str:
        return f"{self.measure}({', '.join(filter(None, (self.field, self.entity, self.horizon)))})"


class Usual(Frozen):
    """A typical entity's earlier events and their sum, for each horizon, and the seconds since its last one.

    The training file was too short to tell gaps beyond `longest_gap` from an entity that was never seen. A model
    of format 1 takes a new entity's totals for novel unless they are filled in as in training, so to a new entity's
    first event its history is at most `longest_history` seconds old.
    """

    counts: tuple[float, ...]
    sums: tuple[float, ...]
    gap: float
    longest_gap: float | None = None
    longest_history: float | None = None


class Behaviour(Frozen):
    """`usual` stands in for history that is not known. The `label_` fields are for files.

    A model of format 1 has no `fraud_rates`.
    """

    entity: str | None = None
    amount: str | None = None
    horizons: tuple[Duration, ...] = Field(min_length=1, max_length=8)
    new_values: tuple[str, ...] = ()
    frauds_of: tuple[str, ...] = ()
    fraud_rates: bool = False
    label_field: str | None = None
    label_delay: Duration | None = None
    label_time_field: str | None = None
    usual: Usual | None = None

    @property
    def spans(self) -> tuple[int, ...]:
        """The horizons in milliseconds."""
        return tuple(map(milliseconds, self.horizons))

    @property
    def entities(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (self.entity, *self.frauds_of))))

    @property
    def texts(self) -> tuple[str, ...]:
        """The fields whose values are only ever compared."""
        return tuple(dict.fromkeys((*self.entities, *self.new_values)))

    @property
    def activity_columns(self) -> tuple[BehaviourFeature, ...]:
        """worker/behaviour/activity.py fills them in this order, by position."""
        if not (entity := self.entity):
            return ()
        columns = [BehaviourFeature(Measure.COUNT, entity, None, horizon) for horizon in self.horizons]
        columns += [BehaviourFeature(Measure.SECONDS_SINCE_LAST, entity)]
        columns += [BehaviourFeature(Measure.IS_NEW, entity, field) for field in self.new_values]
        if self.amount:
            for measure in (Measure.SUM, Measure.MEAN):
                columns += [BehaviourFeature(measure, entity, self.amount, horizon) for horizon in self.horizons]
            columns += [BehaviourFeature(Measure.TIMES_USUAL, entity, self.amount)]
        return tuple(columns)

    @property
    def columns(self) -> tuple[BehaviourFeature, ...]:
        columns = list(self.activity_columns)
        for entity in self.frauds_of:
            columns += [BehaviourFeature(Measure.FRAUDS, entity, None, horizon) for horizon in self.horizons]
            columns += [BehaviourFeature(Measure.DAYS_OF_FRAUD, entity)]
            columns += [BehaviourFeature(Measure.FRAUD_MEAN, entity, self.amount)] * bool(self.amount)
        return (*columns, *self.rate_columns)

    @property
    def rate_columns(self) -> tuple[BehaviourFeature, ...]:
        """Only the `entity` has its events counted, to divide its frauds by."""
        if not (self.fraud_rates and self.entity and self.entity in self.frauds_of):
            return ()
        return tuple(BehaviourFeature(Measure.FRAUD_RATE, self.entity, None, horizon) for horizon in self.horizons)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def warm_up(self, column: BehaviourFeature) -> int:
        """How many milliseconds of history it takes to fill."""
        span = milliseconds(column.horizon or self.horizons[-1])
        return span + (
            milliseconds(self.label_delay) if self.label_delay and column not in self.activity_columns else 0
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.entity and (self.new_values or not self.frauds_of):
            raise ValueError("name the entity, such as the card's field")
        if self.spans[0] == 0 or list(self.spans) != sorted(set(self.spans)):
            raise ValueError("horizons must be above zero, and go from the shortest to the longest")
        if self.frauds_of and not (self.label_delay or self.label_time_field):
            raise ValueError("frauds_of needs to know when a file's labels came: set label_delay or label_time_field")
        if self.usual and not len(self.usual.counts) == len(self.usual.sums) == len(self.horizons):
            raise ValueError("each horizon needs one usual count and sum")
        return self
