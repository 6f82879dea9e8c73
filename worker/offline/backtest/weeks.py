"""A backtest's figures, week by week."""

import numpy as np
import polars as pl

from crad_models import Label
from crad_models.features import Doubles
from worker.events.times import DAY_MS
from worker.offline.backtest.history import LabelledHistory
from worker.offline.backtest.simulation import Outcome

WEEK_MS = 7 * DAY_MS


def by_event(history: LabelledHistory, amounts: Doubles | None, loop: Outcome, first: Outcome) -> pl.DataFrame:
    """The columns that start with `first_` are of the first model, left alone."""
    return pl.DataFrame(
        {
            "event_id": pl.Series(history.ids).cast(pl.String),
            "time": pl.Series(history.times).cast(pl.Int64).cast(pl.Datetime("ms", "UTC")),
            "week": 1 + (history.times - history.times[0]).astype(np.int64) // WEEK_MS,
            "fraud": history.truth == Label.FRAUD,
            "amount": pl.Series(amounts if amounts is not None else [None] * len(history.times), dtype=pl.Float64),
            "score": loop.score,
            "alert": loop.alert,
            "first_score": first.score,
            "first_alert": first.alert,
        }
    )


def by_week(events: pl.DataFrame) -> pl.DataFrame:
    """`first_caught_equally` is what the first model's highest scores catch with as many alerts as the loop raised."""
    fraud, money = pl.col("fraud"), pl.col("amount").filter(pl.col("fraud"))
    figures = {"start": pl.col("time").min(), "events": pl.len(), "frauds": fraud.sum(), "money": money.sum()}
    for prefix in ("", "first_"):
        alert = pl.col(f"{prefix}alert")
        figures[f"{prefix}alerts"] = alert.sum()
        figures[f"{prefix}caught"] = (alert & fraud).sum()
        figures[f"{prefix}money_caught"] = pl.col("amount").filter(alert & fraud).sum()
    figures["first_caught_equally"] = caught_with_equal_alerts("first_score")
    return events.group_by("week").agg(**figures).sort("week")


def caught_with_equal_alerts(score: str) -> pl.Expr:
    return (pl.col("fraud") & (pl.col(score).rank("ordinal", descending=True) <= pl.col("alert").sum())).sum()
