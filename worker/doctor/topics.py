"""Whether the topics are there, open to crad, and keep their records as they should."""

from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, TopicAuthorizationFailedError

from worker.doctor.findings import Findings, duration
from worker.events.times import DAY_MS
from worker.ownership import Ownership
from worker.settings import SMALLEST_MESSAGE_LIMIT, Settings
from worker.stream.topics import Topic, TopicConfig, describe_topic, hides_config, read_config, wanted_topics
from worker.text import counted


class TopicLayout(NamedTuple):
    """`days` has how long each topic keeps records, as it is or will be made; None means for good."""

    partitions: int
    replicas: dict[str, int]
    days: dict[str, float | None]
    existing: set[str]


def check_topics(section: Findings, admin: KafkaAdminClient, settings: Settings, brokers: int) -> TopicLayout:
    """Raises CradError if the input topic cannot be used, since the others take their shape from it."""
    wanted, name = wanted_topics(admin, settings), settings.topics.input
    found, config = describe_topic(admin, name), read_config(admin, name)
    _check_input(section, name, found, config, brokers)
    layout = TopicLayout(len(found["partitions"]), {}, {name: _days(config, None)}, {name})
    missing, unknown, limits = [], [], {}
    for topic in wanted:
        found = describe_topic(admin, topic.name)
        layout.replicas[topic.name], layout.days[topic.name] = topic.replicas, topic.days
        if found["error_code"] == TopicAuthorizationFailedError.errno:
            (section.warn if topic.optional else section.fail)(
                f"Kafka does not let crad see {topic.name}; grant it Read, Write, Describe and DescribeConfigs"
            )
        elif not found["partitions"]:
            missing += [] if topic.optional else [topic]
        else:
            before, config = len(section.findings), read_config(admin, topic.name)
            layout.existing.add(topic.name)
            layout.replicas[topic.name], layout.days[topic.name] = _replicas(found), _days(config, topic.days)
            _check_access(section, topic.name, found, {"READ", "WRITE"})
            if topic.days is None and hides_config(found):
                section.fail(f"Kafka does not let crad see if {topic.name} deletes old records; grant DescribeConfigs")
            if _replicas(found) < topic.replicas:
                section.warn(f"{topic.name} has fewer replicas than the input's {topic.replicas}; reassign it to more")
            if not config:
                unknown.append(topic.name)
                continue
            limits[topic.name] = config.max_message_bytes
            _check_config(section, topic, config, settings)
            if len(section.findings) == before:
                section.ok(f"{topic.name}: {_shape(found)}, {_keeping(config)}")
    has_run = False
    with section.caught():
        has_run = Ownership(settings).check_topics()
    if missing:
        _check_creation(section, admin, missing, settings.kafka.bootstrap_servers, has_run)
    if unknown:
        section.warn(f"cannot read the retention and size limit of {', '.join(unknown)}; grant crad DescribeConfigs")
    if limits:
        _check_size(section, limits, settings.kafka.max_message_bytes)
    return layout


def _keeping(config: TopicConfig) -> str:
    if config.keeps_ms is not None:
        return f"keeps {duration(config.keeps_ms / 1000)}"
    return "compacted" if config.compacted else "no time limit"


def _days(config: TopicConfig | None, otherwise: float | None) -> float | None:
    if not config:
        return otherwise
    return None if config.keeps_ms is None else config.keeps_ms / DAY_MS


def _replicas(found: dict[str, Any]) -> int:
    return len(found["partitions"][0]["replica_nodes"])


def _shape(found: dict[str, Any]) -> str:
    return f"{counted(len(found['partitions']), 'partition')}, {counted(_replicas(found), 'replica')}"


def _check_input(section: Findings, name: str, found: dict[str, Any], config: TopicConfig | None, brokers: int) -> None:
    scorers = counted(len(found["partitions"]), "scorer")
    keeping = f", {_keeping(config)}" if config else ""
    section.ok(f"{name}: {_shape(found)}{keeping}; it has work for up to {scorers}")
    _check_access(section, name, found, {"READ"})
    if _replicas(found) == 1 < brokers:
        section.warn(f"{name} has one replica, and crad's topics copy that; make them yourself with more")
    if config and config.compacted:
        section.warn(f"{name} is compacted, so a scorer that lags misses events; give it cleanup.policy=delete")


def _check_access(section: Findings, name: str, found: dict[str, Any], needed: set[str]) -> None:
    allowed = found.get("authorized_operations")  # Brokers before 2.3 do not say.
    if allowed and (lacking := needed - set(allowed)):
        section.fail(f"Kafka does not let crad use {name}; grant it {' and '.join(sorted(lacking)).title()}")
    if leaderless := [each for each in found["partitions"] if each["leader_id"] < 0]:
        section.fail(f"{name} has {counted(len(leaderless), 'partition')} with no leader; bring its brokers back")


def _check_config(section: Findings, topic: Topic, config: TopicConfig, settings: Settings) -> None:
    mend = f"run:\n{topic.alter_command(settings.kafka.bootstrap_servers)}"
    has_card_numbers = topic.name in (settings.topics.dead_letters, settings.topics.resent)
    if topic.days is None:
        if config.expires:
            section.fail(f"{topic.name} deletes old records, but holds the only lasting copy of them; {mend}")
        elif not config.compacted:
            section.warn(f"{topic.name} is not compacted, so it grows for ever; {mend}")
    elif config.compacted:
        section.fail(f"{topic.name} is compacted, so it refuses records with no key and drops others; {mend}")
    elif config.keeps_ms is not None and config.keeps_ms < topic.retention_ms:
        section.warn(
            f"{topic.name} {_keeping(config)}, but the settings ask for {duration(topic.days * 86_400)}; {mend}"
        )
    elif has_card_numbers and (config.keeps_ms is None or config.keeps_ms > topic.retention_ms):
        section.warn(f"{topic.name} may hold card numbers, and keeps them over {duration(topic.days * 86_400)}; {mend}")
    elif config.keeps_bytes is not None:
        section.warn(f"{topic.name} keeps only {config.keeps_bytes:,} bytes a partition, however new; {mend}")


def _check_creation(
    section: Findings, admin: KafkaAdminClient, missing: list[Topic], servers: str, has_run: bool
) -> None:
    layouts = {each.name: each.layout for each in missing}
    names = ", ".join(layouts)
    try:
        admin.create_topics(layouts, validate_only=True)
    except KafkaError as error:
        commands = "\n".join(each.command(servers) for each in missing)
        why = f"Kafka does not let crad create its topics ({type(error).__name__})"
        if has_run:
            section.fail(f"workers have run, but Kafka now lacks {names}, and {why}; run:\n{commands}")
        else:
            section.warn(f"{why}, so the worker will stop, or get the broker's default retention; run:\n{commands}")
    else:
        if has_run:
            section.warn(f"workers have run, but Kafka now lacks {names}; a worker will create that, empty")
        else:
            section.ok(f"the worker will create {names}")


def _check_size(section: Findings, limits: dict[str, int], wanted: int) -> None:
    name = min(limits, key=limits.__getitem__)
    if limits[name] < SMALLEST_MESSAGE_LIMIT:
        section.fail(f"{name} takes no message over {limits[name]:,} bytes; raise its max.message.bytes to {wanted}")
    elif limits[name] < wanted:
        section.ok(f"messages are kept within {limits[name]:,} bytes, which is the limit of {name}")
    else:
        section.ok(f"each takes messages of {wanted:,} bytes, which is kafka.max_message_bytes")
