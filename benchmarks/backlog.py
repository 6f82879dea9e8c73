"""Events per CPU second on a backlog in real Apache Kafka: `crad run` beside a plain kafka-python + pydantic loop.

    python -m benchmarks.backlog [--train FILE --events FILE] [--count N] [--rounds N]

With no files it uses simulated card payments. The events are repeated, with fresh ids, up to the count. Each
contender reads a short topic and then the backlog; the difference in CPU time leaves out starting and stopping.
Needs Linux, Java and Maven.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import SecretStr

from crad_models import Model, dump_model, load_model
from scripts.kafka_broker import apache_kafka
from scripts.outsider import Outsider
from scripts.processes import cpu_seconds
from worker.demo.process import server_variables, worker_process
from worker.demo.servers import child, embedded_redis
from worker.demo.traffic import simulated
from worker.files.as_events import as_events
from worker.files.fitting import TrainingData
from worker.files.reader import read_table
from worker.files.scoring import score_table
from worker.files.table import Table
from worker.registry.store import ModelStore
from worker.settings import EventSettings, KafkaSettings, RedisSettings, Settings

_SHORT = 1000
_PARTITIONS = 4
Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Backlog:
    topic: str
    count: int
    alerts: set[str]


@dataclass(frozen=True)
class Bench:
    kafka: KafkaSettings
    redis_url: str
    model_file: Path

    @contextmanager
    def worker(self, topic: str, group: str, delivery: str = "at_least_once") -> Iterator[Process]:
        names = {"CRAD_TOPICS__INPUT": topic, "CRAD_TOPICS__ALERTS": f"{group}.alerts", "CRAD_KAFKA__GROUP_ID": group}
        names |= {"CRAD_TOPICS__SCORED": f"{group}.scored", "CRAD_DELIVERY": delivery}
        with worker_process(server_variables(self.kafka, self.redis_url) | names | {"CRAD_DEVICE": "cpu"}) as worker:
            yield worker.process

    def plain_loop(self, topic: str, group: str) -> AbstractContextManager[Process]:
        arguments = [self.kafka.bootstrap_servers, topic, group, str(self.model_file)]
        return child([sys.executable, "-m", "benchmarks.plain_loop", *arguments])


def load(outsider: Outsider, topic: str, table: Table, count: int, model: Model) -> Backlog:
    table = table.take(pl.Series(np.arange(count) % len(table)))
    ids = pl.format("event-{}", pl.int_range(count)).alias(model.detector.schema.id_field or "event_id")
    table = Table.of(table.path, table.frame.with_columns(ids))
    outsider.create(topic, _PARTITIONS)
    outsider.send(topic, ((message.key, message.value) for message in as_events(table, EventSettings(), topic)))
    return Backlog(topic, count, set(score_table(model.detector, table).filter("alert")["event_id"]))


def measure(outsider: Outsider, start: AbstractContextManager[Process], backlog: Backlog, group: str) -> float:
    """CPU seconds from the process's start until the whole backlog is committed."""
    outsider.create(f"{group}.alerts", _PARTITIONS)
    with start as process:
        while outsider.committed(group, backlog.topic) < backlog.count:
            if process.poll() is not None:
                sys.exit(f"{group} ended early")
            time.sleep(0.1)
        used = cpu_seconds(process.pid)
    if {alert["event_id"] for alert in outsider.json(f"{group}.alerts")} != backlog.alerts:
        sys.exit(f"{group} did not raise the alerts that `crad score` marks")
    return used


def compare(bench: Bench, outsider: Outsider, short: Backlog, long: Backlog, rounds: int) -> None:
    contenders: dict[str, Callable[[str, str], AbstractContextManager[Process]]] = {
        "crad": bench.worker,
        "exactly-once": partial(bench.worker, delivery="exactly_once"),
        "plain": bench.plain_loop,
    }
    steady: dict[str, list[float]] = {name: [] for name in contenders}
    whole: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(rounds):
        for name, start in contenders.items():
            groups = ((backlog, f"{name}-{turn}-{backlog.topic}") for backlog in (short, long))
            fixed, total = (measure(outsider, start(each.topic, group), each, group) for each, group in groups)
            steady[name].append((long.count - short.count) / (total - fixed))
            whole[name].append(long.count / total)
            print(f"round {turn + 1}: {name:<12} {total:6.2f} CPU s, of which {fixed:.2f} to start", flush=True)
    for title, rates in (("once started", steady), ("with start-up", whole)):
        medians = {name: statistics.median(rates[name]) for name in contenders}
        figures = (f"{name} {rate:,.0f} ({rate / medians['plain']:.2f}x)" for name, rate in medians.items())
        print(f"events per CPU second, {title}: {', '.join(figures)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--train", type=Path, help="labelled events to fit on")
    parser.add_argument("--events", type=Path, help="events to stream")
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    if bool(args.train) != bool(args.events):
        parser.error("--train and --events go together")
    traffic = simulated(seed=0)
    train, events = (
        (read_table(args.train), read_table(args.events)) if args.train else (traffic.history, traffic.before.events)
    )
    settings = Settings(device="cpu")
    data = dump_model(TrainingData.read(train, settings).fit(settings, 0, lambda done: None))
    model = load_model(data, "cpu")

    with apache_kafka() as broker, embedded_redis() as redis_url, tempfile.TemporaryDirectory() as folder:
        bench = Bench(broker.settings, redis_url, Path(folder, "model.crad"))
        bench.model_file.write_bytes(data)
        ModelStore(RedisSettings(url=SecretStr(redis_url))).publish(model.version, data)
        outsider = Outsider(broker.settings.bootstrap_servers)
        short, long = load(outsider, "short", events, _SHORT, model), load(outsider, "long", events, args.count, model)
        print(f"{long.count:,} events of {len(model.detector.schema.fields)} fields; {len(long.alerts):,} alerts")
        compare(bench, outsider, short, long, args.rounds)


if __name__ == "__main__":
    main()
