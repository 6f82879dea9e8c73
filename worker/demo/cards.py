"""Gives simulated payments a card and a time, for behaviour features to work on."""

import secrets
from datetime import UTC, datetime

import numpy as np
import polars as pl
from pydantic import SecretStr

from worker.settings import BehaviourSettings, EventSettings, Settings

_START = datetime(2025, 1, 6, tzinfo=UTC)
_SECONDS_APART = 7
_HABIT_SPREAD = 0.5  # Of a card's amounts, on a log scale.


class Cards:
    """Each card has a size of payment that its owner keeps to, more or less. A thief does not."""

    def __init__(self, seed: int, count: int = 4000) -> None:
        self._count = count
        self._rng = np.random.default_rng([seed, 1])
        self._next = round(_START.timestamp())

    def stamp(self, payments: pl.DataFrame) -> pl.DataFrame:
        """They follow those of the last call. `hour` stays what it was, the hour where the payment is made."""
        count, rng = len(payments), self._rng
        size = np.log(payments["amount"].to_numpy() + 0.01) + rng.normal(0, _HABIT_SPREAD, count)
        rank = np.where(
            payments["truth"] == "fraud", rng.random(count), (size.argsort().argsort() + rng.random(count)) / count
        )
        times = self._next + _SECONDS_APART * np.arange(count)
        self._next += _SECONDS_APART * count
        return payments.with_columns(
            card_id="card-" + pl.Series((rank * self._count).astype(int)).cast(str), time=times
        )


def with_behaviour(settings: Settings) -> Settings:
    """With a hash key of its own."""
    behaviour = BehaviourSettings(
        entity="card_id",
        amount="amount",
        horizons=("1d",),
        new_values=("country",),
        hash_key=SecretStr(secrets.token_hex()),
    )
    events = EventSettings(time_field="time", ignore=("hour(time)", "weekday(time)"))
    return settings.model_copy(update={"events": events, "behaviour": behaviour})
