"""The processes of a chaos run, and the faults that can befall them."""

import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from threading import Event

from scripts.chaos.redis_tap import RedisTap
from scripts.independent_client import IndependentClient
from scripts.kafka_broker import Broker
from scripts.processes import children
from worker.demo.process import WorkerProcess, worker_process
from worker.demo.servers import LOOPBACK, child, free_port, wait_for_port

_REFIT_SECONDS = 400


class ChaosCluster:
    """Each fault heals itself before it returns, though the workers may not have recovered by then."""

    def __init__(self, stack: ExitStack, brokers: list[Broker], rng: random.Random, module: str) -> None:
        self._stack = stack
        self._brokers = brokers
        self._rng = rng
        self._module = module
        self._folder = stack.enter_context(tempfile.TemporaryDirectory())
        self.redis_port = free_port()
        self._start_redis()
        self.tap = stack.enter_context(RedisTap(self.redis_port))
        self.workers: list[WorkerProcess] = []
        self.departed: list[WorkerProcess] = []

    def start_workers(self, count: int, variables: Mapping[str, str]) -> None:
        self._variables = {**variables, "CRAD_REDIS__URL": f"redis://{LOOPBACK}:{self.tap.server_address[1]}/0"}
        for _ in range(count):
            self._join()

    def faults(self) -> dict[str, Callable[[], None]]:
        return {
            "worker killed": self._kill_worker,
            "worker paused": self._pause_worker,
            "worker leaves": self._replace_worker,
            "worker joins": self._add_worker,
            "broker killed": self._kill_broker,
            "Redis killed": self._kill_redis,
            "trainer killed while publishing": self._kill_publisher,
        }

    def _join(self) -> None:
        self.workers.append(self._stack.enter_context(worker_process(self._variables, module=self._module)))

    def _take(self) -> WorkerProcess:
        """One that is up, since a fault during its imports would prove nothing."""
        worker = self._rng.choice(self.workers)
        worker.wait_until(lambda: "scoring with model" in worker.log(), 300, pause=0.5)
        if worker.process.poll() is not None:
            raise RuntimeError(f"a worker ended by itself:\n{worker.log()}")
        self.workers.remove(worker)
        self.departed.append(worker)
        return worker

    def _kill_worker(self) -> None:
        self._take().process.kill()
        self._join()

    def _pause_worker(self) -> None:
        """With its trainer, and often for longer than the group and the lease wait."""
        worker = self._take()
        self.workers.append(self.departed.pop())
        family = [worker.process.pid, *_descendants(worker.process.pid)]
        _signal(family, signal.SIGSTOP)
        time.sleep(self._rng.uniform(3, 20))
        _signal(family, signal.SIGCONT)

    def _replace_worker(self) -> None:
        self._take().stop()
        self._join()

    def _add_worker(self) -> None:
        self._join()
        newest = self.workers[-1]
        newest.wait_until(newest.ready, 300, pause=0.5)
        self._take().stop()

    def _kill_broker(self) -> None:
        broker = self._rng.choice(self._brokers)
        broker.kill()
        time.sleep(self._rng.uniform(2, 12))
        broker.start()
        client = IndependentClient(broker.settings.bootstrap_servers)
        while not client.in_sync():  # With two of three copies gone, Kafka itself promises nothing.
            time.sleep(1)

    def _kill_redis(self) -> None:
        """It comes back empty, or from a snapshot that is up to 20 s old."""
        self._redis.kill()
        self._redis.wait()
        time.sleep(self._rng.uniform(1, 6))
        self._start_redis(fresh=self._rng.random() < 0.5)

    def _kill_publisher(self) -> None:
        sprung = Event()

        def trap() -> None:
            _signal([pid for worker in self.workers for pid in _descendants(worker.process.pid)], signal.SIGKILL)
            sprung.set()

        self.tap.let_through, self.tap.trap = self._rng.random() < 0.5, trap
        if not sprung.wait(_REFIT_SECONDS):
            raise TimeoutError("no refit came to publish")

    def _start_redis(self, fresh: bool = True) -> None:
        self._snapshot: str = f"{free_port()}.rdb" if fresh else self._snapshot
        options = ["--bind", LOOPBACK, "--port", str(self.redis_port), "--save", "20 1", "--dbfilename", self._snapshot]
        self._redis = self._stack.enter_context(
            child(["redis-server", *options], cwd=self._folder, stdout=subprocess.DEVNULL)
        )
        if not wait_for_port(self._redis, self.redis_port, seconds=30):
            raise TimeoutError("redis-server did not start")


def _descendants(pid: int) -> list[int]:
    return [each for found in children(pid) for each in (found, *_descendants(found))]


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
