"""Time and peak memory of each command, and of `decision_function`, on a small input and on a large one.

    python -m benchmarks.interfaces [--small ROWS] [--large ROWS]

Files hold simulated card payments of ten fields. A usual one has 100,000, and a list of verdicts is a tenth as
long. Each command runs once, as a process of its own, so its figures include starting. Needs Linux, Java and Maven.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import crad_models
from benchmarks.shell import Shell, Usage
from scripts.independent_client import IndependentClient
from scripts.kafka_broker import apache_kafka
from scripts.markdown import header, row
from scripts.processes import megabytes
from worker.demo.process import server_variables
from worker.demo.servers import embedded_redis
from worker.demo.traffic import labelled_history

_WIDTH = 30
_CALLS_ON_ONE_ROW = 1000


def write_files(folder: Path, rows: int) -> None:
    events = labelled_history(rows, np.random.default_rng(0))
    events.write_csv(folder / "events.csv")
    events.write_parquet(folder / "events.parquet")
    events.write_ndjson(folder / "events.jsonl")
    events.head(rows // 10).select("event_id", pl.col("label").fill_null("legit")).write_csv(folder / "verdicts.csv")


def commands(shell: Shell, rows: int) -> Iterator[tuple[str, int, Usage]]:
    write_files(shell.folder, rows)
    yield "`crad fit`, CSV", rows, shell.crad("fit events.csv --out model.crad --publish")
    for name, suffix in (("CSV", "csv"), ("Parquet", "parquet"), ("JSON Lines", "jsonl")):
        yield f"`crad score`, {name}", rows, shell.crad(f"score model.crad events.{suffix} --out scores.{suffix}")
    yield "`crad evaluate --report`, CSV", rows, shell.crad("evaluate model.crad events.csv --report report.html")
    yield "`crad replay`, CSV", rows, shell.crad("replay events.csv --topic transactions")
    yield "`crad label`, CSV", rows // 10, shell.crad("label verdicts.csv")


def decision_function(estimator: str, rows: int) -> Usage:
    """The time of one call, and the memory of the whole process. How long it trained does not change either."""
    table = np.random.default_rng(0).normal(size=(max(rows, 1000), _WIDTH))
    model = getattr(crad_models, estimator)(steps=10, random_state=0, device="cpu")
    model.fit(table[:1000], table[:1000, 0] > 2)
    calls = max(1, _CALLS_ON_ONE_ROW // rows)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(calls):
        model.decision_function(table[:rows])
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return Usage(wall / calls, cpu / calls, megabytes(os.getpid(), peak=True))


def show(name: str, rows: int | None, usage: Usage) -> None:
    seconds = (np.format_float_positional(each, 3, fractional=False, trim="-") for each in usage[:2])
    print(row(name, f"{rows:,}" if rows else "", *seconds, f"{usage.megabytes:,.0f}"), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", type=int, default=10_000)
    parser.add_argument("--large", type=int, default=1_000_000)
    args = parser.parse_args()

    print(header("Interface", "Rows", "Wall s", "CPU s", "Peak MB", figures=True))
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for estimator in ("Gad", "CrGan"):
            for rows in (1, args.large):
                usage = fresh.submit(decision_function, estimator, rows).result()
                show(f"`{estimator}.decision_function`, {_WIDTH} columns", rows, usage)

    with apache_kafka() as broker, embedded_redis() as redis_url, tempfile.TemporaryDirectory() as folder:
        IndependentClient(broker.settings.bootstrap_servers).create("transactions", 4)
        shell = Shell(Path(folder), server_variables(broker.settings, redis_url) | {"CRAD_DEVICE": "cpu"})
        show("`crad --help`", None, shell.crad("--help"))
        shell.crad("label warm-up legit")  # Else one of the timed runs would also create the topic.
        for rows in (args.small, args.large):
            for result in commands(shell, rows):
                show(*result)


if __name__ == "__main__":
    main()
