"""Times a contender on a backlog, and checks that it did all the work."""

import sys
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.stream.arena import Arena, Run
from benchmarks.stream.traffic import Traffic, number_of
from scripts.independent_client import IndependentClient
from scripts.processes import children, cpu_seconds, megabytes
from worker.feature_log.records import read_log

_IDLE_CPU_SHARE, _SETTLING_SECONDS = 0.1, 0.6
_SENT_AT_ONCE = 500_000


@dataclass(frozen=True)
class Backlog:
    traffic: Traffic
    topic: str
    count: int


@dataclass(frozen=True)
class Throughput:
    events_per_cpu_second: float
    events_per_wall_second: float
    start_up_cpu_seconds: float
    peak_megabytes: float


def fill(arena: Arena, traffic: Traffic, events: int) -> Backlog:
    case, topic = traffic.case, arena.name("backlog")
    count = round(events * case.scale)
    arena.client.create(topic, case.partitions)
    options = {"compression_type": case.codec, "batch_num_messages": case.batch_events, "linger_ms": 500}
    for start in range(0, count, step := round(_SENT_AT_ONCE * case.scale)):
        arena.client.send(topic, traffic.records(range(count)[start : start + step]), **options)
    return Backlog(traffic, topic, count)


def measure(arena: Arena, contender: str, backlog: Backlog) -> Throughput:
    with arena.start(contender, backlog.traffic, backlog.topic, arena.prepare(backlog.traffic)) as run:
        start_up, scoring = cpu_spent(arena.client, run, backlog.topic, backlog.count)
        memory = sum(megabytes(each, peak=True) for each in (run.process.pid, *children(run.process.pid)))
    seconds = _check(arena, run, backlog)
    arena.client.admin.delete_topics([f"{run.name}.scored"])
    return Throughput(backlog.count / scoring, backlog.count / seconds, start_up, memory)


def cpu_spent(client: IndependentClient, run: Run, topic: str, count: int) -> tuple[float, float]:
    """Before its first write to the feature log; and then until all is committed, and the trainer too is idle."""
    run.wait_until(client.end_watcher(f"{run.name}.scored"), pause=0.01)
    start_up = cpu_seconds(pid := run.process.pid)
    run.wait_until(lambda: client.committed(run.name, topic) >= count, pause=0.25)
    used = cpu_seconds(pid)
    while run.worker and (busy := _cpu_in_a_while(pid)) > _IDLE_CPU_SHARE * _SETTLING_SECONDS:
        used += busy
    return start_up, used - start_up


def _cpu_in_a_while(pid: int) -> float:
    before = cpu_seconds(pid)
    time.sleep(_SETTLING_SECONDS)
    return cpu_seconds(pid) - before


def _check(arena: Arena, run: Run, backlog: Backlog) -> float:
    """Gives the seconds from the feature log's first record to its last."""
    client, traffic, numbers = arena.client, backlog.traffic, np.arange(backlog.count)
    logged: list[int] = []
    times = []
    for record in client.each(f"{run.name}.scored"):
        logged += map(number_of, read_log(record.value() or b"").rows().ids.tolist())
        times.append(record.timestamp()[1])
    alerts = [number_of(alert["event_id"]) for alert in client.json(f"{run.name}.alerts")]
    refused = [number_of(record.key() or b"") for record in client.each(f"{run.name}.dead-letters")]
    for what, found, wanted in (
        ("alerts", alerts, traffic.alerts),
        ("dead letters", refused, traffic.bad),
        ("feature log", logged, ~traffic.bad),
    ):
        if sorted(found) != traffic.among(wanted, numbers):
            sys.exit(f"{run.contender} did not write the expected {what}")
    return (max(times) - min(times)) / 1000
