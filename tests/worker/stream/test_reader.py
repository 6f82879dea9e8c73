import time
from contextlib import closing

import pytest

from scripts.independent_client import IndependentClient
from scripts.kafka_broker import kafka_cluster
from worker.stream.reader import TopicReader

QUICK_TO_NOTICE = {"broker.session.timeout.ms": "3000", "broker.heartbeat.interval.ms": "300"}


@pytest.mark.usefixtures("broker")  # It skips the test where Apache Kafka cannot run.
def test_a_reader_finds_the_new_leader_once_a_killed_broker_is_back(monkeypatch):
    """It is idle meanwhile, so its next request reaches a broker that is up, but no longer leads."""

    def leader():
        return client.admin.list_topics(timeout=60).topics["events"].partitions[0].leader

    monkeypatch.setattr("worker.stream.reader._METADATA_AGE_MS", 10**9)
    with kafka_cluster(2, overrides=QUICK_TO_NOTICE) as brokers:
        client = IndependentClient(brokers[0].settings.bootstrap_servers)
        while len(client.admin.list_topics(timeout=60).brokers) < len(brokers):
            time.sleep(0.1)
        client.create("events", replicas=2)
        client.send("events", [(None, b"before")])
        with closing(TopicReader(brokers[0].settings, "events")) as reader:
            assert [each.value for each in reader.everything()] == [b"before"]
            brokers[killed := leader()].kill()
            brokers[killed].start()
            while leader() in (killed, -1) or not client.in_sync():
                time.sleep(0.1)
            client.send("events", [(None, b"after")])
            assert [each.value for each in reader.everything()] == [b"before", b"after"]
