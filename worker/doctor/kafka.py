"""Whether Kafka answers and lets crad in, and how far the scorers' group has come."""

from contextlib import closing
from typing import NamedTuple

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, RetriableError

from worker.doctor.findings import Findings
from worker.doctor.topics import TopicLayout, check_topics
from worker.doctor.traffic import InputTraffic, observe
from worker.settings import Settings
from worker.stream.clients import TIMEOUT_MS, connect, unreachable
from worker.stream.groups import has_groups
from worker.stream.reader import TopicReader
from worker.text import counted


class Cluster(NamedTuple):
    layout: TopicLayout
    traffic: InputTraffic


def check_kafka(section: Findings, of_topics: Findings, settings: Settings) -> Cluster | None:
    """None if the input topic cannot be read."""
    kafka = settings.kafka
    with section.caught(), closing(connect(KafkaAdminClient, kafka, request_timeout_ms=TIMEOUT_MS)) as admin:
        try:
            brokers = len(admin.describe_cluster()["brokers"])
            login = f", and accepts the {kafka.sasl_mechanism} login" if kafka.sasl_mechanism else ""
            section.ok(f"{kafka.bootstrap_servers} answers over {kafka.protocol}{login}: {counted(brokers, 'broker')}")
            with of_topics.caught():
                cluster = Cluster(check_topics(of_topics, admin, settings, brokers), observe(admin, settings))
                with section.caught():
                    _check_group(section, admin, settings, cluster.traffic.extent)
                return cluster
        except RetriableError:
            section.fail(f"{unreachable(kafka)}; if it is up, check that its advertised.listeners can be reached")
        except KafkaError as error:
            section.fail(f"Kafka refuses a request ({type(error).__name__}); check crad's rights and kafka.api_version")
    if not of_topics.findings:
        of_topics.skip("they need Kafka")
    return None


def _check_group(section: Findings, admin: KafkaAdminClient, settings: Settings, extent: dict[int, range]) -> None:
    group, committed = settings.kafka.group_id, {}
    if has_groups(admin):
        with closing(TopicReader(settings.kafka, settings.topics.input, group)) as reader:
            committed = reader.committed()
    waiting = sum(len(range(max(span.start, committed.get(each, 0)), span.stop)) for each, span in extent.items())
    if not committed:
        section.ok(f"the group {group} is new, so scoring will start at the oldest of {counted(waiting, 'offset')}")
    elif missed := sum(len(range(offset, extent[each].start)) for each, offset in committed.items() if each in extent):
        section.warn(
            f"retention removed {counted(missed, 'offset')} before the group {group} scored them; "
            "start more scorers, or lengthen the input's retention"
        )
    else:
        section.ok(f"the group {group} is {counted(waiting, 'offset')} behind")
