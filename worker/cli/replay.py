import re
from contextlib import closing, suppress
from pathlib import Path

from crad_models import Schema
from worker.cli.output import console
from worker.errors import CradError, UnavailableError
from worker.files.reader import read_table
from worker.offline.as_events import as_events
from worker.registry.store import ModelStore
from worker.settings import TOPIC_PATTERN, Settings, load_settings
from worker.stream.producer import ReliableProducer, send_paced


def replay(config: Path | None, file: Path, topic: str, key: str | None, rate: float | None) -> None:
    settings = load_settings(config)
    if not re.fullmatch(TOPIC_PATTERN, topic):
        raise CradError(f"{topic!r} is no topic name: use letters, digits, '.', '_' and '-'")
    table = read_table(file, settings.events.date_order)
    events = as_events(table, settings.events, topic, key, _serving_schema(settings))
    with closing(ReliableProducer(settings.kafka, create_topics=True)) as producer:
        send_paced(producer, events, rate)
    console.print(f"Sent {producer.sent:,} events to {topic}.")


def _serving_schema(settings: Settings) -> Schema | None:
    with suppress(UnavailableError):
        if description := ModelStore(settings.redis).description():
            return description.event_schema
    console.print("No serving model is at hand, so the columns' types are guessed from the file.")
    return None
