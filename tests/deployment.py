"""Topics, a group and Redis keys that belong to one test."""

import json
import uuid

import numpy as np
import redis

from scripts.independent_client import IndependentClient
from worker.demo.process import server_variables, worker_process
from worker.feature_log.records import read_log
from worker.settings import load_settings


def as_records(payments):
    rows = payments.drop("truth", "kind", strict=False).iter_rows(named=True)
    return [(row["event_id"].encode(), json.dumps(row).encode()) for row in rows]


class Deployment:
    """Its variables are also set in this process, so commands that the test runs reach the same servers."""

    def __init__(self, kafka, redis_url, monkeypatch):
        self.name = name = f"test-{uuid.uuid4().hex[:8]}"
        self.variables = server_variables(kafka, redis_url) | {
            "CRAD_KAFKA__GROUP_ID": name,
            "CRAD_REDIS__PREFIX": name,
            **{
                f"CRAD_TOPICS__{each.upper()}": f"{name}.{each}"
                for each in ("input", "alerts", "dead_letters", "scored", "feedback")
            },
        }
        for variable, value in self.variables.items():
            monkeypatch.setenv(variable, value)
        self.settings = load_settings()
        self.topics = self.settings.topics
        self.client = IndependentClient(kafka.bootstrap_servers)

    def create_input(self, partitions=4, configs=None):
        if self.settings.kafka.api_version:  # The embedded broker creates a topic when asked about it.
            self.client.admin.list_topics(self.topics.input, timeout=10)
        else:
            self.client.create(self.topics.input, partitions, configs)

    def worker(self, *arguments, **variables):
        return worker_process(self.variables | variables, *arguments)

    def send(self, records, **options):
        self.client.send(self.topics.input, records, **options)

    def committed(self):
        return self.client.committed(self.name, self.topics.input)

    def redis(self):
        return redis.Redis.from_url(self.settings.redis.url.get_secret_value())

    def wipe_redis(self):
        """Only its own keys: other tests share the server."""
        self.redis().delete(*self.redis().keys(f"{self.name}:*"))

    def alerts(self):
        return self.client.json(self.topics.alerts)

    def logged(self, column):
        """One column of the feature log."""
        batches = [read_log(record.value()) for record in self.client.read(self.topics.scored)]
        return np.concatenate([(batch.events | batch.features)[column].array() for batch in batches])

    def logged_ids(self):
        return [each.decode() for each in self.logged("event_id")]
