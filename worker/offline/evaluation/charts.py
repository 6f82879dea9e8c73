"""The evaluation's charts, from the top left corner of each plot. None grows with the number of rows."""

import math
from dataclasses import dataclass

import numpy as np

from crad_models import AlertKind, Label
from worker.offline.evaluation.figures import Figures
from worker.offline.evaluation.scored import ScoredFile
from worker.offline.html.axis import Axis, Places, Ticks, round_percent
from worker.text import number

_MOST_STEPS = 400
_BINS = 60
_TAIL = 0.005  # Of each label, at each end: a few extreme scores must not squeeze the rest into one bar.
_WIDE_RATIO = 20

_SHARES = Axis(0, 1)


@dataclass(frozen=True)
class LineChart:
    """`chance` is the path that random scores would give, and `mark` is where the model's own alerts fall."""

    x_ticks: Ticks
    y_ticks: Ticks
    line: str
    chance: str
    mark: tuple[float, float] | None


@dataclass(frozen=True)
class Histograms:
    """For each label, the outlines of all its rows and of those that raised an alert."""

    ticks: Ticks
    log: bool
    outlines: dict[Label, tuple[str, str]]
    cutoff: float | None


def precision_recall_chart(figures: Figures) -> LineChart:
    """In steps, whose area is the AUPRC. A slope between two cut-offs would promise what neither gives."""
    recall, precision = figures.precision_recall
    kept = np.unique(np.searchsorted(recall, np.linspace(0, 1, _MOST_STEPS + 1)[1:]))
    edges = _SHARES.places(np.append(0, recall[kept]))
    chance = _steps(np.array([0.0, 100.0]), _SHARES.places([figures.fraud_share]))
    mark = _mark(_SHARES, figures.alerts.recall.value, figures.alerts.precision.value)
    ticks = _SHARES.ticks(round_percent)
    return LineChart(ticks, ticks, _steps(edges, _SHARES.places(precision[kept])), chance, mark)


def catch_chart(figures: Figures) -> LineChart:
    rate, recall = figures.catch
    alerts = figures.alerts
    smallest = max(min(figures.budget, alerts.rate.value or 1) / 10, 1 / alerts.rate.whole)
    axis = Axis(10.0 ** math.floor(math.log10(smallest)), 1, log=True)
    grid = np.geomspace(axis.low, axis.high, _MOST_STEPS + 1)
    reached = np.append(0, recall)[np.searchsorted(rate, grid, side="right")]
    line = _steps(axis.places(np.append(grid, 1)), _SHARES.places(reached))
    chance = "M" + "L".join(f"{axis.place(share):.1f},{100 - 100 * share:.1f}" for share in grid[::5])
    mark = _mark(axis, alerts.rate.value or None, alerts.recall.value)
    return LineChart(axis.ticks(round_percent), _SHARES.ticks(round_percent), line, chance, mark)


def score_histograms(scored: ScoredFile) -> Histograms:
    """Each label is scaled to its own tallest bar, or fraud would be too rare to see."""
    score = scored.scores.score.astype(np.float64)
    groups = {label: rows for label in Label if (rows := scored.labels == label).any()}
    targets = score[scored.scores.kind == AlertKind.TARGET]
    cutoff = [targets.min()] if len(targets) else []
    ends = [np.quantile(score[rows], [_TAIL, 1 - _TAIL], method="nearest") for rows in groups.values()]
    axis = _score_axis(np.concatenate([*ends, cutoff]), score)

    places, outlines = axis.places(score), {}
    for label, rows in groups.items():
        every, edges = np.histogram(places[rows].clip(0, 100), _BINS, (0, 100))
        alerted, _ = np.histogram(places[rows & scored.scores.alert].clip(0, 100), edges)
        outlines[label] = _bars(edges, every / every.max()), _bars(edges, alerted / every.max())
    return Histograms(axis.ticks(number), axis.log, outlines, axis.place(cutoff[0]) if cutoff else None)


def _score_axis(ends: Places, score: Places) -> Axis:
    low, high = float(ends.min()), float(ends.max())
    if low >= 0 and high > 0:
        least = low or float(score[score > 0].min())
        if high > _WIDE_RATIO * least:
            return Axis(least, high, log=True)
    margin = max((high - low) / 50, abs(high) / 100) or 1.0
    return Axis(low - margin, high + margin)


def _steps(edges: Places, heights: Places) -> str:
    """An SVG path that holds each height from one edge to the next."""
    tops = np.round(100 - heights, 1)
    last_of_run = np.append(tops[1:] != tops[:-1], True)
    runs = zip(tops[last_of_run], edges[1:][last_of_run], strict=True)
    return f"M{edges[0]:.2f},{tops[0]:g}" + "".join(f"V{top:g}H{edge:.2f}" for top, edge in runs)


def _bars(edges: Places, shares: Places) -> str:
    """A bar with any rows in it is tall enough to see."""
    return _steps(edges, np.where(shares > 0, np.maximum(100 * shares, 2), 0)) + "V100H0Z"


def _mark(axis: Axis, x: float | None, share: float | None) -> tuple[float, float] | None:
    return None if x is None or share is None else (axis.place(x), _SHARES.place(1 - share))
