"""A worker's memory on a large backlog, behind a slow alert topic, and over a soak with refits.

    python -m benchmarks.memory backlog|slow|soak [--events N] [--minutes N] [--delivery exactly_once]

It prints resident memory in ten steps of the run. Needs Linux, Java and Maven.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
from pydantic import SecretStr

from crad_models import dump_model
from crad_models.archive import unpack
from scripts.chaos.traffic import Traffic
from scripts.independent_client import IndependentClient
from scripts.kafka_broker import apache_kafka
from scripts.processes import children, megabytes
from worker.demo.process import WorkerProcess, server_variables, worker_process
from worker.demo.servers import embedded_redis
from worker.demo.simulator import KINDS, simulate
from worker.demo.traffic import simulated
from worker.offline.fitting import TrainingData
from worker.registry.store import ModelStore
from worker.settings import RedisSettings, Settings

_DISTINCT = 200_000
_SOAK_RATE = 2000
_SLOW_SECONDS = 480
_SLOW_BYTES_A_SECOND = 100_000


def watch(worker: WorkerProcess, done: Callable[[], bool]) -> None:
    """Gives the most that each process held in each tenth of the run."""
    worker.wait_until(lambda: children(worker.process.pid) and worker.metrics()["crad_model_info"], 300, pause=0.5)
    samples = []
    while not done():
        scored = worker.metrics()["crad_events_scored_total"]
        samples.append([scored, *map(megabytes, (worker.process.pid, children(worker.process.pid)[0]))])
        time.sleep(1)
    for name, row in zip(("scored", "scorer MB", "trainer MB"), np.array(samples).T, strict=True):
        print(f"{name:<10}", *(f"{part.max():>10,.0f}" for part in np.array_split(row, min(10, len(row)))), flush=True)


def load(client: IndependentClient, topic: str, events: int, fraud_only: bool) -> None:
    kinds = {name: kind for name, kind in KINDS.items() if kind.truth == "fraud" or not fraud_only}
    lines = simulate(_DISTINCT, np.random.default_rng(0), "", kinds).drop("event_id", "truth", "kind").write_ndjson()
    rests = [line[1:] for line in lines.encode().splitlines()]
    for start in range(0, events, _DISTINCT):
        numbered = zip(range(start, events), rests, strict=False)
        client.send(topic, ((None, b'{"event_id":"%d",%b' % each) for each in numbered), compression_type="lz4")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=["backlog", "slow", "soak"])
    parser.add_argument("--events", type=int, default=10_000_000, help="of the backlog")
    parser.add_argument("--minutes", type=float, default=20, help="of the soak")
    parser.add_argument("--delivery", default="at_least_once")
    args, settings = parser.parse_args(), Settings(device="cpu")
    data = dump_model(TrainingData.read(simulated(0).history, settings).fit(settings, 0, lambda done: None))

    with apache_kafka() as broker, embedded_redis() as url, ExitStack() as stack:
        client, topics = IndependentClient(broker.settings.bootstrap_servers), settings.topics
        store = ModelStore(RedisSettings(url=SecretStr(url)))
        store.publish(unpack(data).version, data)
        client.create(topics.input, 4)
        variables = server_variables(broker.settings, url) | {"CRAD_DELIVERY": args.delivery}
        if args.case == "backlog":
            load(client, topics.input, args.events, fraud_only=False)
            worker = stack.enter_context(worker_process(variables))
            watch(worker, lambda: client.committed(settings.kafka.group_id, topics.input) == args.events)
        elif args.case == "slow":
            load(client, topics.input, 1_000_000, fraud_only=True)
            broker.limit_writes("crad", _SLOW_BYTES_A_SECOND)
            worker, end = stack.enter_context(worker_process(variables)), time.monotonic() + _SLOW_SECONDS
            watch(worker, lambda: time.monotonic() > end)
            print(f"committed: {client.committed(settings.kafka.group_id, topics.input):,}")
        else:
            often = {"CRAD_REFIT__EVERY_HOURS": "0.04", "CRAD_REFIT__PAUSE_MINUTES": "2"}
            worker = stack.enter_context(worker_process(variables | often))
            worker.wait_until(worker.ready, 300, pause=0.5)
            traffic = Traffic(broker.settings.bootstrap_servers, topics, seed=0)
            sending = stack.enter_context(ThreadPoolExecutor(1)).submit(
                traffic.send, round(60 * args.minutes * _SOAK_RATE), _SOAK_RATE
            )
            watch(worker, sending.done)
            print(f"refits: {dict(Counter(each.outcome for each in store.catalogue().refits))}")


if __name__ == "__main__":
    main()
