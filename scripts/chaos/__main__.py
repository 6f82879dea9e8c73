"""Three workers on a three-broker cluster and Redis, with traffic, feedback, refits and faults; then the check.

    python -m scripts.chaos [--seed N] [--events N] [--faults N] [--delivery exactly_once] [--unkeyed] [--hasty]

The seed decides the traffic and the faults, though not where in a worker's work each one falls. It exits with 1 if
anything was lost, or a behaviour feature was wrong. Needs Linux, Java, Maven and redis-server.
"""

import argparse
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import redis
from pydantic import SecretStr

from crad_models import dump_model
from crad_models.archive import unpack
from scripts.chaos.behaviour import wrong_values
from scripts.chaos.checker import account, labels_in
from scripts.chaos.cluster import ChaosCluster
from scripts.chaos.traffic import LABEL_DELAY_SECONDS, Traffic
from scripts.independent_client import IndependentClient
from scripts.kafka_broker import kafka_cluster
from worker.behaviour.state.seed import store_seed
from worker.demo.cards import Cards, with_behaviour
from worker.demo.process import key_variable, server_variables
from worker.demo.servers import LOOPBACK
from worker.demo.traffic import OLD_KINDS, labelled_history
from worker.errors import CradError
from worker.files.table import Table
from worker.offline.fitting import TrainingData
from worker.registry.store import ModelStore
from worker.settings import RedisSettings, Settings
from worker.stream.topics import prepare_topics

_WORKERS, _BROKERS, _PARTITIONS = 3, 3, 6
_SETTLING_SECONDS = 300
_HISTORY_EVENTS, _CALM_EVENTS = 60_000, 5000
# With no key, a fault can hold an event back while its card's next one gets through. Only those two then differ from
# the file. An event that was counted twice, or never, would spoil all that its card does later.
_OVERTAKEN_SHARE = 0.002
_BUSY = {
    "CRAD_REFIT__EVERY_HOURS": "0.004",
    "CRAD_REFIT__PAUSE_MINUTES": "0",
    "CRAD_REFIT__AFTER_LABELS": "0",
    "CRAD_REFIT__SAMPLE_EVENTS": "30000",
    "CRAD_BEHAVIOUR__SNAPSHOT_MINUTES": "0.25",
    "CRAD_KAFKA__SESSION_TIMEOUT_SECONDS": "8",
}


def _settings() -> Settings:
    settings = with_behaviour(Settings(device="cpu"))
    frauds = {"frauds_of": ("card_id",), "label_delay": f"{LABEL_DELAY_SECONDS}s"}
    return settings.model_copy(update={"behaviour": settings.behaviour.model_copy(update=frauds)})


def _schedule(names: list[str], count: int, rng: random.Random) -> list[str]:
    """Every kind once, in a random order, and then again."""
    return [name for _ in range(0, count, len(names)) for name in rng.sample(names, len(names))][:count]


def run(args: argparse.Namespace, stack: ExitStack) -> bool:
    rng, settings, cards = random.Random(args.seed), _settings(), Cards(args.seed)
    history = Table.of(Path("history"), labelled_history(_HISTORY_EVENTS, np.random.default_rng(0), OLD_KINDS, cards))
    model = dump_model(TrainingData.read(history, settings).fit(settings, 0, lambda done: None))
    schema = unpack(model).description.event_schema
    brokers = stack.enter_context(kafka_cluster(_BROKERS))
    cluster = ChaosCluster(stack, brokers, rng, "scripts.chaos.hasty_worker" if args.hasty else "worker")
    url = f"redis://{LOOPBACK}:{cluster.redis_port}/0"
    settings = settings.model_copy(update={"kafka": brokers[0].settings, "redis": RedisSettings(url=SecretStr(url))})
    client = IndependentClient(settings.kafka.bootstrap_servers)
    topics, store = settings.topics, ModelStore(settings.redis)
    client.create(topics.input, _PARTITIONS, replicas=_BROKERS)
    prepare_topics(settings)
    store_seed(settings, schema, history)
    store.publish(unpack(model).version, model)
    chosen = {"CRAD_DELIVERY": args.delivery} | key_variable(settings)
    cluster.start_workers(_WORKERS, server_variables(settings.kafka, url) | _BUSY | chosen)
    cluster.workers[0].wait_until(cluster.workers[0].ready, 300, pause=0.5)

    traffic = Traffic(settings.kafka.bootstrap_servers, topics, args.seed, cards=cards, keyed=not args.unkeyed)
    faults, start = cluster.faults(), time.monotonic()
    schedule = _schedule(list(faults), args.faults, rng)
    with ThreadPoolExecutor(1) as sender:
        for number, name in enumerate(schedule, start=1):
            share = args.events * number // len(schedule) - args.events * (number - 1) // len(schedule)
            sending = sender.submit(traffic.send, share, share / args.pace)
            time.sleep(rng.uniform(1, 4))
            print(f"{time.monotonic() - start:4.0f} s  fault {number}: {name}", flush=True)
            faults[name]()
            sending.result()

    cache, sent, last = redis.Redis.from_url(url), traffic.sent, cluster.workers[-1]

    def all_committed() -> bool:
        return client.committed(settings.kafka.group_id, topics.input) == sent.records

    with suppress(CradError):  # The account below says what is missing.
        last.wait_until(all_committed, _SETTLING_SECONDS, 1)
        last.wait_until(
            lambda: labels_in(cache, settings.redis.prefix) == sent.labels, 20 if args.hasty else _SETTLING_SECONDS, 1
        )
        time.sleep(10)  # Scorers look for new labels once a second.
        traffic.send(_CALM_EVENTS, _CALM_EVENTS, verdicts=False)
        last.wait_until(all_committed, _SETTLING_SECONDS, 1)
        last.wait_until(
            lambda: not any(map(client.in_transaction, (topics.alerts, topics.dead_letters, topics.scored))), 120, 1
        )
    found = account(client, topics, sent.labels, labels_in(cache, settings.redis.prefix))
    catalogue = store.catalogue()
    during, after, checked = wrong_values(client, topics, schema, history, sent.labels, _CALM_EVENTS * 9 // 10)
    wrong = after + (0 if args.unkeyed and during <= _OVERTAKEN_SHARE * checked else during)
    others = {
        "log rows with wrong behaviour features": wrong,
        "records that the checker did not see": sent.records
        - sum(found.totals[each] for each in ("events", "bad records", "tombstones")),
        "runs with no alert to check": int(not found.totals["alerts"]),
        "records that the brokers never took": len(sent.failures),
        "workers that ended by themselves": sum(each.process.poll() is not None for each in cluster.workers),
        "tracebacks": sum(each.log().count("Traceback") for each in cluster.workers + cluster.departed),
        "serving models lost": int(store.description() is None),
        "repeats": sum(found.repeats.values()) if args.delivery == "exactly_once" else 0,
    }
    problems = found.problems | {name: count for name, count in others.items() if count}
    print(f"faults: {dict(Counter(schedule))}\nrefits: {dict(Counter(each.outcome for each in catalogue.refits))}")
    print(f"behaviour features: {checked - during - after} of {checked} log rows equal the file's")
    print(f"sent: {found.totals}\nrepeated: {found.repeats or 'nothing'}\nproblems: {problems or 'none'}")
    if args.logs:
        args.logs.write_text("\n\n".join(each.log() for each in cluster.departed + cluster.workers))
    return not problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--events", type=int, default=1_010_000, help="records, of which 0.2%% are bad")
    parser.add_argument("--faults", type=int, default=35)
    parser.add_argument("--pace", type=float, default=15, help="the least seconds from one fault to the next")
    parser.add_argument("--delivery", choices=["at_least_once", "exactly_once"], default="at_least_once")
    parser.add_argument("--unkeyed", action="store_true", help="send the events with no key")
    parser.add_argument("--hasty", action="store_true", help="use workers that commit too early; the run must fail")
    parser.add_argument("--logs", type=Path, help="where to write the workers' logs")
    with ExitStack() as stack:
        sound = run(parser.parse_args(), stack)
    sys.exit(not sound)


main()
