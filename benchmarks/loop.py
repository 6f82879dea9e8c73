"""The learning loop on real payments, beside its first model left alone and a LightGBM that is retrained weekly.

    python -m benchmarks.loop [--seeds 0,1,2] [--json FILE]

PAYMENTS names a Parquet file of payments in order, with `event_id`, `time`, `card_id`, and `label` as 1 or 0.
`crad backtest` starts from 20 days with 100 fraud labels, at a budget of 3%. Every alert gets a verdict a day later,
and 60% of fraud is charged back after 14 days.

Each week, both peers get as many alerts as crad raised, for their highest scores of that week. LightGBM reads the raw
fields, and learns from the same first labels, the verdicts on its own alerts, and the same chargebacks. Each week it
is fitted in three sizes, and the one that then catches the most fraud counts, which flatters it.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.detection import LIGHTGBM, SIZES, tree_matrices
from benchmarks.shell import Shell
from crad_models import Label
from worker.files.table import Table
from worker.offline.backtest.feedback import FeedbackOptions
from worker.offline.backtest.history import LabelledHistory
from worker.offline.backtest.weeks import by_week
from worker.settings import Settings

_FIRST_DAYS, _FIRST_LABELS, _BUDGET = 20, 100, 0.03


def lightgbm_caught(payments: pl.DataFrame, events: pl.DataFrame, seed: int) -> list[int]:
    """For each week. `events` are those of the backtest."""
    raw, feedback = payments.drop("card_id"), FeedbackOptions()
    history = LabelledHistory.read(Table.of(Path("payments"), raw), Settings(), _FIRST_DAYS, _FIRST_LABELS, seed)
    first, live = tree_matrices(history.first.table.frame.drop("label"), history.live.frame.drop("label"))
    times, fraud, chargebacks = (
        history.times,
        history.truth == Label.FRAUD,
        feedback.chargebacks(history.times, history.truth, seed),
    )
    alerted, caught = np.zeros(len(times), np.bool_), []
    for week in events.with_row_index().partition_by("week"):
        rows = week["index"].to_numpy()
        known = fraud & (feedback.labelled_at(times, alerted, chargebacks) <= times[rows[0]])
        seen = (
            np.vstack([first, live[: rows[0]]]),
            np.concatenate([history.first.labels == Label.FRAUD, known[: rows[0]]]),
        )
        sizes = (LIGHTGBM(num_leaves=leaves, n_estimators=trees).fit(*seen).booster_ for leaves, trees in SIZES)
        tops = (rows[np.argsort(each.predict(live[rows]))[::-1][: week["alert"].sum()]] for each in sizes)
        alerted[top := max(tops, key=lambda each: fraud[each].sum())] = True
        caught.append(int(fraud[top].sum()))
    return caught


def _run(source: Path, payments: pl.DataFrame, seed: int, folder: Path) -> dict[str, Any]:
    shell, day = Shell(folder, {}), (pl.col("time") - pl.col("time").min()).dt.total_days()
    payments.filter(day < _FIRST_DAYS).write_parquet(folder / "first.parquet")
    (folder / "payments.parquet").symlink_to(source.resolve())
    shell.crad("init first.parquet")
    used = shell.crad(
        f"backtest payments.parquet --first-days {_FIRST_DAYS} --first-labels {_FIRST_LABELS} --budget {_BUDGET} "
        f"--seed {seed} --out events.parquet"
    )
    events = pl.read_parquet(folder / "events.parquet")
    weeks = by_week(events).with_columns(lightgbm=pl.Series(lightgbm_caught(payments, events, seed)))
    total = weeks.select("frauds", "alerts", "caught", "first_caught_equally", "lightgbm").sum().row(0, named=True)
    return total | {
        "over_budget": (weeks["alerts"] / weeks["events"] / _BUDGET).round(2).to_list(),
        "cpu_seconds": round(used.cpu_seconds),
        "megabytes": round(used.megabytes),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--json", type=Path, help="where to write the figures")
    args = parser.parse_args()
    if not (source := Path(os.environ.get("PAYMENTS", ""))).is_file():
        parser.error("set PAYMENTS to the Parquet file of payments")
    payments, runs = pl.read_parquet(source), {}
    for seed in map(int, args.seeds.split(",")):
        with tempfile.TemporaryDirectory() as folder:
            runs[seed] = _run(source, payments, seed, Path(folder))
        print(f"seed {seed}: {runs[seed]}", flush=True)

    def over(peer: str) -> float:
        return round(float(np.mean([run["caught"] / run[peer] for run in runs.values()])), 3)

    figures = {
        "caught_over_lightgbm": over("lightgbm"),
        "caught_over_frozen": over("first_caught_equally"),
        "worst_week_over_budget": max(max(run["over_budget"]) for run in runs.values()),
    }
    print(figures)
    if args.json:
        args.json.write_text(json.dumps(figures | {"seeds": runs}, indent=2) + "\n")


if __name__ == "__main__":
    main()
