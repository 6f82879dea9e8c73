"""Asks about a consumer group without joining it."""

from contextlib import closing

from kafka import KafkaAdminClient
from kafka.errors import GroupAuthorizationFailedError, KafkaError, UnknownTopicOrPartitionError

from worker.settings import KafkaSettings
from worker.stream.clients import TIMEOUT_MS, connect, unreachable
from worker.stream.topics import describe_topic


def has_groups(admin: KafkaAdminClient) -> bool:
    """False for a new cluster, in which asking about any group would fail, and create this topic."""
    return bool(describe_topic(admin, "__consumer_offsets")["error_code"] != UnknownTopicOrPartitionError.errno)


def has_members(settings: KafkaSettings, group: str) -> bool:
    """False too if Kafka does not let crad see the group."""
    with closing(connect(KafkaAdminClient, settings, request_timeout_ms=TIMEOUT_MS)) as admin:
        try:
            return has_groups(admin) and bool(admin.describe_groups([group])[group]["members"])
        except GroupAuthorizationFailedError:
            return False
        except KafkaError as error:
            raise unreachable(settings) from error
