"""A backtest as one HTML page."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from worker.offline.backtest.feedback import FeedbackOptions, as_datetime
from worker.offline.backtest.simulation import Outcome
from worker.offline.backtest.weeks import WEEK_MS
from worker.offline.html.axis import Axis, Ticks, round_percent
from worker.offline.html.page import render

_MOST_DATES = 4


@dataclass(frozen=True)
class WeeklyChart:
    """Each line is its points, in hundredths of the plot from the top left."""

    title: str
    lead: str
    y_ticks: Ticks
    lines: dict[str, list[tuple[float, float]]]


def render_backtest(file: Path, weeks: pl.DataFrame, loop: Outcome, rate: float, feedback: FeedbackOptions) -> str:
    starts = weeks["start"].dt.epoch("ms").to_numpy()
    time = Axis(starts[0], starts[-1] + WEEK_MS)

    def chart(title: str, lead: str, write: Callable[[float], str], **lines: pl.Expr) -> WeeklyChart:
        values = weeks.select(**lines).cast(pl.Float64)
        axis, xs = Axis(0, 1.1 * np.nanmax(values.to_numpy(), initial=0) or 1), time.places(starts + WEEK_MS / 2)
        points = {
            each.name: [(round(x, 2), round(100 - axis.place(y), 2)) for x, y in zip(xs, each, strict=True) if y >= 0]
            for each in values.fill_nan(-1)
        }
        return WeeklyChart(title, lead, axis.ticks(write), points)

    def shares(part: str, whole: str, own_whole: bool = False) -> dict[str, pl.Expr]:
        return {
            "loop": pl.col(part) / pl.col(whole),
            "first": pl.col(f"first_{part}") / pl.col("first_" * own_whole + whole),
        }

    alerts = {"loop": pl.col("alerts"), "first": pl.col("first_alerts"), "budget": rate * pl.col("events")}
    charts = [
        chart("Alerts", "How many your analysts would have had.", "{:,.0f}".format, **alerts),
        chart("Precision", "The share of alerts that were fraud.", round_percent, **shares("caught", "alerts", True)),
        chart("Fraud caught", "The share of frauds that raised an alert.", round_percent, **shares("caught", "frauds")),
    ]
    if weeks["money"].sum():
        lead = "The share of the frauds' amounts that raised an alert."
        charts.append(chart("Money caught", lead, round_percent, **shares("money_caught", "money")))
    dated = starts[:: -(-len(starts) // _MOST_DATES)]
    return render(
        "backtest.html.jinja",
        file,
        weeks=weeks.rows(named=True),
        total=weeks.drop("start").sum().row(0, named=True),
        rate=rate,
        feedback=feedback,
        charts=charts,
        x_ticks=[(time.place(each), f"{as_datetime(each):%d %b}") for each in dated],
        changes=[(time.place(1000 * each.time.timestamp()), each) for each in loop.changes],
    )
