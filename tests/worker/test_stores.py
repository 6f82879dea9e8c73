"""What crad keeps in Kafka and Redis outlives a neighbour's settings, a deletion and a failover."""

import json
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL

import polars as pl
import pytest
import redis
from confluent_kafka.admin import AclBinding, AclBindingFilter, ConfigResource, ConfigSource

from crad_models import Detector, dump_model, load_model
from tests.conftest import lacking
from tests.deployment import as_records
from worker.demo.servers import LOOPBACK, child, free_port, wait_for_port
from worker.feedback.verdict import read_verdict
from worker.ownership import OWNER_KEY
from worker.training.catch_up import catch_up

SCORER, TRAINER = ("--role", "scorer"), ("--role", "trainer")
REFUSAL = "belongs to another deployment"


@pytest.fixture
def published(real, crad, model_file):
    real.create_input(2)
    assert crad("models", "publish", model_file).status == 0
    return real


@pytest.fixture(scope="module")
def other_model(model, tmp_path_factory):
    schema = model.detector.schema.model_copy(update={"time_zone": "Europe/Oslo"})
    described = model.detector.description.model_copy(update={"event_schema": schema})
    path = tmp_path_factory.mktemp("other") / "other.crad"
    path.write_bytes(dump_model(Detector(described, model.detector.networks)))
    return path


def send_frauds(deployment, events):
    """Each brings its event, so it needs no scorer."""
    verdicts = ({"event_id": key.decode(), "label": "fraud", "event": json.loads(it)} for key, it in as_records(events))
    deployment.client.send(deployment.topics.feedback, ((None, json.dumps(each).encode()) for each in verdicts))


def labels_in_kafka(deployment):
    records = deployment.client.read(deployment.topics.labels)
    return {read_verdict(each.value()).event_id for each in records if each.key() != OWNER_KEY}


def own_configs(deployment, topic):
    (answer,) = deployment.client.admin.describe_configs([ConfigResource("topic", topic)]).values()
    entries = answer.result().values()
    return {each.name: each.value for each in entries if each.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value}


@contextmanager
def denied(deployment, topic, operation):
    """The cluster's own right to create any topic goes too, for as long as the block lasts."""
    admin, everyone = deployment.client.admin, ("LITERAL", "User:ANONYMOUS", "*")
    rules = [("TOPIC", topic, *everyone, "ALL", "ALLOW"), ("TOPIC", topic, *everyone, operation, "DENY")]
    if operation == "CREATE":
        rules += [("BROKER", "kafka-cluster", *everyone, *each) for each in (("ALL", "ALLOW"), ("CREATE", "DENY"))]
    for rule in rules:
        (made,) = admin.create_acls([AclBinding(*rule)]).values()
        made.result()
    try:
        yield
    finally:
        for rule in reversed(rules):
            (removed,) = admin.delete_acls([AclBindingFilter(*rule)]).values()
            removed.result()


def test_a_second_deployment_is_refused_each_store_until_it_is_the_first_one_renamed(
    published, crad, model, other_model, payments, monkeypatch
):
    first, second = published, f"{published.name}.second"
    first.client.create(second)
    renamed = {"CRAD_TOPICS__INPUT": second, "CRAD_KAFKA__GROUP_ID": second}
    own = {"CRAD_REDIS__PREFIX": second, "CRAD_TOPICS__SCORED": f"{second}.s", "CRAD_TOPICS__FEEDBACK": f"{second}.f"}
    stores = dict(zip(own, (f"prefix {first.name}", first.topics.models, first.topics.labels), strict=True))

    def as_second(*command, **variables):
        with monkeypatch.context() as patch:
            for name, value in (renamed | variables).items():
                patch.setenv(name, value)
            return crad(*command)

    with first.worker() as worker:
        worker.wait_until(worker.ready)
        send_frauds(first, payments[:5])
        worker.wait_until(lambda: "5 fraud" in crad("labels").out)
        for shared, store in stores.items():
            others = {name: value for name, value in own.items() if name != shared}
            assert f"{store} {REFUSAL}" in as_second("models", "publish", other_model, **others).error
            assert f"{store} {REFUSAL}" in as_second("doctor", **others).out
        for command in (["label", "an-id", "fraud"], ["labels"], ["refit"], ["models", "rollback"]):
            assert REFUSAL in as_second(*command).error
        assert "stop its workers first" in as_second("adopt").error
        assert worker.stop() == 0

    first.wipe_redis()
    with first.worker(**renamed) as refused:
        assert refused.process.wait() == 1
        assert f"{REFUSAL}, which reads {first.topics.input} as the group {first.name}" in refused.log()
    assert first.redis().keys(f"{first.name}:*") == []

    assert as_second("adopt").status == 0
    assert REFUSAL in crad("models", "list").error
    with first.worker(*TRAINER, **renamed) as worker:
        worker.wait_until(lambda: "5 fraud" in as_second("labels").out)
        assert [each.split()[0] for each in as_second("models", "list").out.splitlines()] == [model.version]
        assert crad("adopt").status == 0  # A trainer is no member of the group.
        assert (worker.process.wait(), REFUSAL in worker.log()) == (1, True)


def test_lasting_topics_ask_only_for_compaction_and_none_is_left_to_expire(real, crad):
    topics = real.topics
    real.create_input(1)
    real.client.create(topics.labels, configs={"max.message.bytes": "900000"})
    with denied(real, topics.labels, "ALTER_CONFIGS"):
        error = crad("refit").error
    assert f"{topics.labels} deletes old records" in error
    assert f"--topic {topics.labels} --add-config cleanup.policy=compact" in error
    assert "no model is serving" in crad("refit").error
    assert own_configs(real, topics.labels) == {"cleanup.policy": "compact", "max.message.bytes": "900000"}
    assert own_configs(real, topics.models) == {"cleanup.policy": "compact"}


def test_labels_and_models_outlive_their_topics(published, crad, model, payments):
    topics = published.topics
    with published.worker(*TRAINER) as worker:
        worker.wait_until(lambda: published.client.partitions(topics.labels))
        send_frauds(published, payments[:20])
        worker.wait_until(lambda: "20 fraud" in crad("labels").out)
        published.client.delete(topics.labels)
        published.client.delete(topics.models)
        send_frauds(published, payments[20:120])
        worker.wait_until(lambda: "120 fraud" in crad("labels").out)
        worker.wait_until(lambda: len({each.key() for each in published.client.read(topics.labels)}) == 120 + 1)
        assert labels_in_kafka(published) == set(payments["event_id"][:120])
        assert f"{topics.labels} lacked 20 labels" in worker.log()
        published.wipe_redis()
        worker.wait_until(lambda: "120 fraud" in crad("labels").out)
        assert f"{model.version} " in crad("models", "list").out


def test_a_labels_topic_that_was_replaced_while_no_worker_ran_is_read_from_its_start(published, crad, payments):
    """The new topic is longer than Redis's place in the old one, so offsets alone would not tell."""
    topic = published.topics.labels
    crad("refit")  # It creates the topics, and collects feedback before it finds that it has no traffic.
    send_frauds(published, payments[:100])
    catch_up(published.settings)
    copy = [(each.key(), each.value()) for each in published.client.read(topic)]
    for events in (payments[100:120], None):
        published.client.delete(topic)
        published.client.create(topic)
        if events is None:
            published.client.send(topic, copy)
        else:
            published.wipe_redis()
            send_frauds(published, events)
        crad("refit")
    assert "120 fraud" in crad("labels").out
    assert labels_in_kafka(published) == set(payments["event_id"][:120])


def test_each_lost_key_is_noticed_and_restored(published, crad, payments):
    client = published.redis()

    def contents():
        keys = [key for key in client.keys(f"{published.name}:*") if b":leases:" not in key]
        readers = {b"string": client.get, b"hash": client.hgetall, b"zset": lambda key: client.zrange(key, 0, -1)}
        return {key: readers.get(client.type(key), str)(key) for key in keys}

    with published.worker(*TRAINER) as worker:
        worker.wait_until(lambda: published.client.partitions(published.topics.labels))
        send_frauds(published, payments[:300])
        assert crad("label", "never-scored", "legit").status == 0
        worker.wait_until(lambda: "300 fraud" in (out := crad("labels").out) and "1 match no" in out)
        whole = contents()
        assert len(whole) == 10
        for key in whole:
            client.delete(key)
            worker.wait_until(lambda: contents() == whole)
        for words in ("Redis has lost labels", "Redis had lost the models", "the keys in Redis had no owner"):
            assert words in worker.log()
        assert worker.stop() == 0
    client.delete(f"{published.name}:v1:labels:fraud")
    assert "Redis has lost labels" in crad("labels").error
    assert "Redis has lost labels" in crad("doctor").out


def test_workers_follow_the_address_of_redis_to_its_new_primary(real, crad, model_file, other_model, monkeypatch):
    """A link to a socket stands for the name in DNS. The old primary stays up, and gets no more updates."""
    if not shutil.which("redis-server"):
        lacking("redis-server is not on PATH")
    with ExitStack() as stack:
        ports = old, new = free_port(), free_port()
        for port in ports:
            options = "--bind", LOOPBACK, "--port", str(port), "--unixsocket", f"{port}.sock", "--save", ""
            assert wait_for_port(stack.enter_context(child(["redis-server", *options], stdout=DEVNULL)), port, 10)
        (address := Path("redis").absolute()).symlink_to(f"{old}.sock")
        monkeypatch.setenv("CRAD_REDIS__URL", url := f"unix://{address}")
        real.create_input(1)
        crad("models", "publish", model_file)
        worker = stack.enter_context(real.worker(CRAD_REDIS__URL=url))
        worker.wait_until(lambda: worker.ready() and worker.metrics()["crad_trainer_leader"])

        primary, successor = (stack.enter_context(redis.Redis(LOOPBACK, port)) for port in ports)
        for key in primary.keys():
            if b":leases:" not in key:
                successor.restore(key, 0, primary.dump(key))
        Path("next").symlink_to(f"{new}.sock")
        Path("next").replace(address)
        primary.replicaof(LOOPBACK, free_port())

        monkeypatch.setenv("CRAD_REDIS__URL", f"redis://{LOOPBACK}:{new}")
        crad("label", "never-scored", "fraud")
        crad("models", "publish", other_model)
        worker.wait_until(lambda: "1 match no" in crad("labels").out)
        worker.wait_until(lambda: f"scoring with model {load_model(other_model.read_bytes()).version}" in worker.log())


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_deleted_topics_are_created_again_and_no_later_alert_is_lost(published, crad, payments, delivery):
    topics, records = published.topics, as_records(payments[:4000])
    with published.worker(*SCORER, CRAD_DELIVERY=delivery) as worker:
        published.send(records[:2000])
        worker.wait_until(lambda: published.committed() == 2000)
        with denied(published, topics.alerts, "CREATE"):
            published.client.delete(topics.alerts)
            worker.wait_until(lambda: f"--create --topic {topics.alerts}" in worker.get("/readyz")[1])
            assert worker.get("/readyz")[0] == 503
            assert f"not ready: the topic {topics.alerts} was deleted" in worker.get("/healthz")[1]
            doctor = crad("doctor")
            assert (doctor.status, f"Kafka now lacks {topics.alerts}" in doctor.out) == (1, True)
            published.send(records[2000:3000])
        for topic in (topics.scored, topics.resent):
            published.client.delete(topic)
        published.send(records[3000:])
        worker.wait_until(lambda: published.committed() == 4000 and worker.ready())
        assert worker.metrics()["crad_topic_deletions_total"] == 3
        assert f"ERROR the topic {topics.alerts} was deleted" in worker.log()
    assert own_configs(published, topics.alerts)["retention.ms"] == str(30 * 86_400_000)
    payments[2000:4000].drop("truth", "kind").write_parquet("later.parquet")
    crad("models", "export", "--out", "model.crad")
    crad("score", "model.crad", "later.parquet", "--out", "scores.parquet")
    wanted = set(pl.read_parquet("scores.parquet").filter("alert")["event_id"])
    assert {each["event_id"] for each in published.alerts()} == wanted != set()
