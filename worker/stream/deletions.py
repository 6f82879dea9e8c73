"""Notices when one of crad's topics is deleted, even if it has been created again since."""

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, UnknownTopicOrPartitionError

from worker.settings import Settings
from worker.stream.clients import TIMEOUT_MS, connect, unreachable


class DeletionWatch:
    """It watches each topic from when it first sees it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.kafka
        self._names = [name for name in settings.topics.names if name != settings.topics.input]
        self._admin: KafkaAdminClient | None = None
        self._ids: dict[str, object] = {}

    def deleted(self) -> list[str]:
        """Since the last call."""
        self._admin = self._admin or connect(KafkaAdminClient, self._settings, request_timeout_ms=TIMEOUT_MS)
        try:
            topics = self._admin.describe_topics(self._names)
        except KafkaError as error:
            self.close()
            raise unreachable(self._settings) from error
        before = dict(self._ids)
        for topic in topics:
            if topic["partitions"]:
                self._ids[topic["name"]] = topic.get("topic_id")
            elif topic["error_code"] == UnknownTopicOrPartitionError.errno:
                self._ids.pop(topic["name"], None)
        return sorted(name for name, _ in before.items() - self._ids.items())

    def close(self) -> None:
        if self._admin:
            self._admin.close()
        self._admin = None
