"""Goes live on real payments as a team would: `crad init` and `crad fit` on 20 days with few labels, then 60 more.

    python -m benchmarks.going_live [--seeds 0,1,2] [--first-day 1] [--labels 100] [--kafka] [--json FILE]

PAYMENTS names a Parquet file of payments in order, with `event_id`, `time`, `card_id`, and `label` as 1 or 0.
Its fields V100 and up are left out. It prints each ten days' alerts over the budget, and the share that is fraud,
beside a small LightGBM's at the same number of alerts.

The later days are scored as a file, twice: with no more labels, and with every fraud confirmed a week late.
With --kafka they are streamed through a worker that was seeded with the first days, which needs Java and Maven.
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.detection import LIGHTGBM, tree_matrices
from benchmarks.shell import Shell
from crad_models import AlertBudget
from scripts.independent_client import IndependentClient
from scripts.kafka_broker import apache_kafka
from worker.demo.process import server_variables, worker_process
from worker.demo.servers import embedded_redis
from worker.settings import Settings

_TRAINING_DAYS, _LIVE_DAYS, _WINDOW_DAYS = 20, 60, 10
_TIMEOUT_SECONDS = 600


def _with_few_labels(payments: pl.DataFrame, frauds: int, seed: int) -> pl.DataFrame:
    """Keeps those of that many frauds, and of twice as many others."""
    rng, truth, known = np.random.default_rng(seed), payments["label"].to_numpy(), np.zeros(len(payments), np.bool_)
    for label, count in ((1, frauds), (0, 2 * frauds)):
        known[rng.permutation(np.flatnonzero(truth == label))[:count]] = True
    return payments.with_columns(label=pl.when(pl.Series(known)).then("label"))


def _scored(shell: Shell, name: str) -> pl.DataFrame:
    shell.crad(f"score model.crad {name}.parquet --history first.parquet --out scores.parquet")
    return pl.read_parquet(shell.folder / "scores.parquet").filter("alert")


def _streamed(folder: Path, events: int) -> pl.DataFrame:
    topics, deadline = Settings().topics, time.monotonic() + _TIMEOUT_SECONDS
    with apache_kafka() as broker, embedded_redis() as redis_url:
        client = IndependentClient(broker.settings.bootstrap_servers)
        client.create(topics.input, 4)
        variables = server_variables(broker.settings, redis_url) | {"CRAD_CONFIG": str(folder / "crad.yaml")}
        for command in (
            "models publish model.crad",
            "seed first.parquet",
            f"replay later.parquet --topic {topics.input}",
        ):
            Shell(folder, variables).crad(command)
        with worker_process(variables, "--role", "scorer"):
            while client.committed(Settings().kafka.group_id, topics.input) < events:
                if time.monotonic() > deadline:
                    raise TimeoutError("the worker did not score every payment")
                time.sleep(1)
        return pl.DataFrame(client.json(topics.alerts), schema={"event_id": pl.String, "kind": pl.String})


def _figures(later: pl.DataFrame, alerts: pl.DataFrame) -> dict[str, Any]:
    """`later` has each payment's `window`, and its `rank` by LightGBM."""
    alert = pl.col("event_id").is_in(alerts["event_id"].implode())
    rates = later.group_by("window", maintain_order=True).agg(rate=alert.mean() / AlertBudget().rate)["rate"]
    shares = later.select(
        fraud_share=pl.col("label").filter(alert).mean(),
        lightgbm_fraud_share=pl.col("label").filter(pl.col("rank") <= alert.sum()).mean(),
    )
    kinds = {"novel": int((alerts["kind"] == "novel").sum())} if "kind" in alerts else {}
    return {
        "over_budget": rates.round(2).to_list(),
        "alerts": len(alerts),
        **kinds,
        **shares.select(pl.all().round(3)).row(0, named=True),
    }


def _go_live(first: pl.DataFrame, later: pl.DataFrame, seed: int, kafka: bool, folder: Path) -> dict[str, Any]:
    first.write_parquet(folder / "first.parquet")
    later.write_parquet(folder / "confirmed.parquet")
    later.with_columns(label=pl.lit(None, pl.Int64)).write_parquet(folder / "later.parquet")
    shell = Shell(folder, {})
    shell.crad("init first.parquet")
    shell.crad(f"fit first.parquet --seed {seed} --out model.crad")
    alerts = {"no more labels": _scored(shell, "later"), "all fraud confirmed": _scored(shell, "confirmed")}
    if kafka:
        alerts["through Kafka"] = _streamed(folder, len(later))

    seen, unseen = tree_matrices(first.drop("card_id", "label"), later.drop("card_id", "label"))
    trees = LIGHTGBM(num_leaves=4, n_estimators=300).fit(seen, first["label"].eq_missing(1).to_numpy())
    day = (pl.col("time").dt.date() - pl.col("time").dt.date().min()).dt.total_days()
    rank = pl.Series(trees.booster_.predict(unseen)).rank("ordinal", descending=True)
    return {
        name: _figures(later.with_columns(window=day // _WINDOW_DAYS, rank=rank), each) for name, each in alerts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--first-day", type=int, default=1)
    parser.add_argument("--labels", type=int, default=100, help="how many frauds of the first days are known")
    parser.add_argument("--kafka", action="store_true")
    parser.add_argument("--json", type=Path, help="where to write the figures")
    args = parser.parse_args()
    if not (source := Path(os.environ.get("PAYMENTS", ""))).is_file():
        parser.error("set PAYMENTS to the Parquet file of payments")
    payments = pl.read_parquet(source).drop(r"^V\d{3}$")
    day = (pl.col("time").dt.date() - pl.col("time").dt.date().min()).dt.total_days() + 1 - args.first_day
    first = payments.filter(day.is_between(0, _TRAINING_DAYS, closed="left"))
    later = payments.filter(day.is_between(_TRAINING_DAYS, _TRAINING_DAYS + _LIVE_DAYS, closed="left"))
    figures = {}
    for seed in map(int, args.seeds.split(",")):
        with tempfile.TemporaryDirectory() as folder:
            figures[seed] = _go_live(_with_few_labels(first, args.labels, seed), later, seed, args.kafka, Path(folder))
        for name, each in figures[seed].items():
            print(f"seed {seed}, {name}: {each}", flush=True)
    if args.json:
        args.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
