import re
from contextlib import closing
from pathlib import Path

from worker.cli.output import console
from worker.errors import CradError
from worker.files.as_events import as_events
from worker.files.reader import read_table
from worker.settings import TOPIC_PATTERN, load_settings
from worker.stream.outbox import Outbox
from worker.stream.replay import send_all


def replay(config: Path | None, file: Path, topic: str, key: str | None, rate: float | None) -> None:
    settings = load_settings(config)
    if not re.fullmatch(TOPIC_PATTERN, topic):
        raise CradError(f"{topic!r} is no topic name: use letters, digits, '.', '_' and '-'")
    events = as_events(read_table(file), settings.events, topic, key)
    with closing(Outbox(settings.kafka, create_topics=True)) as outbox:
        send_all(outbox, events, rate)
    console.print(f"Sent {outbox.sent:,} events to {topic}.")
