"""The time from sending an event until the broker has its alert, at a steady rate."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
from confluent_kafka import Producer

from benchmarks.stream.arena import CRAD, Arena, Run
from benchmarks.stream.traffic import Traffic, number_of
from scripts.processes import cpu_seconds

_ALERTS_A_SECOND = 100
_WARMING_SECONDS = 2
_TICK_SECONDS = 0.001
_LABELS = 250


@dataclass(frozen=True)
class Latency:
    p50_ms: float
    p99_ms: float
    alerts: int
    cpu_share: float


@dataclass
class _Stream:
    """At any rate it holds about 100 alerts a second, so that a short run has enough of them for a 99th percentile."""

    arena: Arena
    traffic: Traffic
    topic: str
    rate: int
    sent_at: dict[int, float] = field(default_factory=dict)
    sent: int = 0

    def __post_init__(self) -> None:
        self._producer = Producer(self.arena.client.options | {"linger.ms": 0, "socket.nagle.disable": True})
        rng, alerts = np.random.default_rng(0), self.traffic.alerts
        loud = rng.random(len(alerts)) < _ALERTS_A_SECOND / self.rate
        self._rows = np.where(loud, *(rng.choice(np.flatnonzero(each), len(loud)) for each in (alerts, ~alerts)))

    def number(self, turn: int) -> int:
        return turn * self.traffic.distinct + int(self._rows[turn % len(self._rows)])

    def send_while(self, condition: Callable[[float], bool]) -> None:
        start, first = time.monotonic(), self.sent
        while condition(elapsed := time.monotonic() - start):
            numbers = list(map(self.number, range(self.sent, due := max(self.sent, first + int(elapsed * self.rate)))))
            now = time.time()
            for number, (key, value) in zip(numbers, self.traffic.records(numbers), strict=True):
                self._producer.produce(self.topic, value, key)
                if self.traffic.alerts[number % self.traffic.distinct]:
                    self.sent_at[number] = now
            self.sent = due
            self._producer.poll(0)
            time.sleep(_TICK_SECONDS)
        self._producer.flush()

    def timed(self, run: Run, condition: Callable[[float], bool]) -> Latency:
        self.sent_at.clear()
        began, used = time.monotonic(), cpu_seconds(run.process.pid)
        self.send_while(condition)
        share = (cpu_seconds(run.process.pid) - used) / (time.monotonic() - began)
        self.settle(run)
        records = self.arena.client.each(f"{run.name}.alerts")
        arrivals = {number_of(json.loads(each.value() or b"")["event_id"]): each.timestamp()[1] for each in records}
        if not self.sent_at.keys() <= arrivals.keys():
            sys.exit(f"{run.contender} missed alerts")
        # The broker's clock drops the fraction of a millisecond.
        waits = [arrivals[number] + 0.5 - 1000 * at for number, at in self.sent_at.items()]
        p50, p99 = np.percentile(waits, [50, 99]).tolist()
        return Latency(p50, p99, len(waits), share)

    def settle(self, run: Run) -> None:
        run.wait_until(lambda: self.arena.client.committed(run.name, self.topic) >= self.sent, pause=0.25)


@contextmanager
def _running(arena: Arena, contender: str, traffic: Traffic) -> Iterator[tuple[Run, _Stream]]:
    arena.client.create(topic := arena.name("live"), traffic.case.partitions)
    stream = _Stream(arena, traffic, topic, rate=1000)
    with arena.start(contender, traffic, topic, arena.prepare(traffic), live=True) as run:
        stream.send_while(lambda elapsed: elapsed < 0.1)
        stream.settle(run)
        yield run, stream


def _at_rate(run: Run, stream: _Stream, rate: int) -> _Stream:
    faster = _Stream(stream.arena, stream.traffic, stream.topic, rate, sent=stream.sent)
    faster.send_while(lambda elapsed: elapsed < _WARMING_SECONDS)
    return faster


def at_rates(arena: Arena, contender: str, traffic: Traffic, rates: list[int], seconds: float) -> dict[int, Latency]:
    found = {}
    with _running(arena, contender, traffic) as (run, stream):
        for rate in rates:
            stream = _at_rate(run, stream, rate)
            found[rate] = stream.timed(run, lambda elapsed: elapsed < seconds)
    return found


def during_refit(arena: Arena, traffic: Traffic, rate: int, seconds: float) -> Latency:
    """Verdicts make the worker's own trainer start a refit, which must outlast the run."""
    with _running(arena, CRAD, traffic) as (run, stream):
        worker, stream = run.worker, _at_rate(run, stream, rate)
        assert worker
        ids = traffic.records(map(stream.number, range(_LABELS)))
        verdicts = (
            {"event_id": key.decode(), "label": "fraud" if number_of(key) in stream.sent_at else "legit"}
            for key, _ in ids
        )
        arena.client.send(f"{run.name}.feedback", ((None, json.dumps(each).encode()) for each in verdicts))
        run.wait_until(lambda: worker.metrics()["crad_refit_running"])
        found = stream.timed(run, lambda elapsed: elapsed < seconds)
        if not worker.metrics()["crad_refit_running"]:
            sys.exit(f"the refit ended before the run did:\n{worker.log()}")
    return found


def shares(arena: Arena, traffic: Traffic, rate: int, seconds: float) -> list[float]:
    """How much of a stream each of two workers in one group scores."""
    with (
        _running(arena, CRAD, traffic) as (first, stream),
        arena.start(CRAD, traffic, stream.topic, first.name) as second,
    ):

        def scored() -> np.ndarray:
            stream.settle(first)
            workers = (run.worker for run in (first, second) if run.worker)
            return np.array([worker.metrics()["crad_events_scored_total"] for worker in workers])

        assert second.worker
        second.wait_until(second.worker.ready)
        stream = _at_rate(first, stream, rate)
        before = scored()
        stream.send_while(lambda elapsed: elapsed < seconds)
        counts = scored() - before
    return [float(each) for each in counts / counts.sum()]
