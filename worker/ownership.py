"""Keeps two deployments from sharing stores. A deployment is known by its input topic and its group.

The owner is recorded in Redis and in two compacted topics: the models topic speaks for all that are named after
`topics.scored`, and the labels topic for feedback. Only workers claim stores, so settings may change until one runs.
"""

import logging
from contextlib import closing, suppress

import msgspec

from worker.errors import CradError
from worker.events.records import Message
from worker.settings import Settings
from worker.storage.connection import Storage
from worker.versioning import NewerError, Versioned, read_stored
lazy from worker.stream.producer import ReliableProducer
lazy from worker.stream.reader import MissingTopicError, TopicReader, newest_first, skip_damaged

log = logging.getLogger(__name__)

OWNER_KEY = b"\xffowner"
"""Of the owner's record in a topic. It is not UTF-8, so it is no event's id."""


class OwnerError(CradError):
    """A store belongs to another deployment."""


class Owner(Versioned):
    """`group` is None where all that is known is whose models a topic holds."""

    input: str
    group: str | None

    def __str__(self) -> str:
        return f"reads {self.input}" + (f" as the group {self.group}" if self.group else "")


def read_owner(data: bytes) -> Owner:
    return read_stored(data, Owner, "the record of a store's owner", msgspec.json)


class Ownership:
    """Each check raises OwnerError if it finds another owner."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._storage = Storage(settings.redis)
        self._key = self._storage.key("owner")
        self._topics = settings.topics.models, settings.topics.labels
        self.own = Owner(settings.topics.input, settings.kafka.group_id)

    def check(self) -> None:
        """For commands. Redis decides if it knows. A store that cannot be read may be one that they do not need."""
        for check in (self.check_redis, self.check_topics):
            try:
                if check():
                    return
            except OwnerError, NewerError:
                raise
            except CradError:
                continue

    def check_redis(self) -> bool:
        """Says whether the keys have an owner."""
        return self.require(f"the Redis prefix {self._settings.redis.prefix}", self.of_redis())

    def check_topics(self) -> bool:
        """Says whether either has an owner."""
        claimed = [self.require(f"the topic {topic}", self.of_topic(topic)) for topic in self._topics]
        return any(claimed)

    def require(self, store: str, owner: Owner | None) -> bool:
        if owner and owner != self.own:
            raise OwnerError(
                f"{store} belongs to another deployment, which {owner}; this one {self.own}. Give this one its own "
                "redis.prefix and topics (alerts, dead_letters, scored and feedback). Or, if you have renamed the "
                "input topic or the group, stop the workers and run `crad adopt`"
            )
        return bool(owner)

    def claim(self) -> None:
        """Nothing is claimed unless all can be. A topic's record is written anew, which keeps it quick to find."""
        claimed = self.check_redis()
        self.check_topics()
        if not claimed:
            self.claim_redis()
        self._write_topics()

    def claim_redis(self) -> None:
        with self._storage.client() as client:
            if client.set(self._key, msgspec.json.encode(self.own), nx=True):
                log.info("the keys in Redis had no owner, and now belong to the deployment that %s", self.own)
        self.check_redis()

    def take_over(self) -> None:
        with self._storage.client() as client:
            client.set(self._key, msgspec.json.encode(self.own))
        self._write_topics()

    def of_redis(self) -> Owner | None:
        with self._storage.client() as client:
            found = client.get(self._key)
        return read_owner(found) if found else None

    def of_topic(self, topic: str) -> Owner | None:
        """A models topic that has no such record still names an input topic in each key."""
        inputs: list[str] = []
        with closing(TopicReader(self._settings.kafka, topic)) as reader, suppress(MissingTopicError):
            for spans in newest_first(reader.extent()):
                records = [each for each in reader.records(spans) if each.key and each.value][::-1]
                for owner in skip_damaged((each for each in records if each.key == OWNER_KEY), read_owner):
                    return owner
                if topic == self._settings.topics.models:
                    inputs += [each.key.split()[0].decode() for each in records if each.key.count(b" ") == 3]
        return Owner(inputs[0], None) if inputs and self.own.input not in inputs else None

    def _write_topics(self) -> None:
        with closing(ReliableProducer(self._settings.kafka)) as producer:
            producer.deliver(Message(topic, OWNER_KEY, msgspec.json.encode(self.own)) for topic in self._topics)
