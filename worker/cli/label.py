from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import cast

import msgspec

from worker.cli.output import console
from worker.errors import CradError
from worker.feedback.message import Feedback, VerdictSource
from worker.feedback.store import LABELS, LabelStore
from worker.feedback.verdict import Verdict
from worker.ownership import Ownership
from worker.settings import Settings, load_settings
from worker.storage.connection import Storage
from worker.text import counted, shown
lazy from worker.feedback.files import read_verdicts
lazy from worker.feedback.outranked import find_outranked
lazy from worker.files.reader import read_table
lazy from worker.stream.producer import ReliableProducer, send_paced
lazy from worker.stream.topics import prepare_topics

_NAMES = {"1": "fraud", "0": "legit", "low-risk": "low_risk"}
_MOST_LISTED = 20


def label(config: Path | None, subject: str, verdict: str | None, source: str | None, analyst: str | None) -> None:
    settings = load_settings(config)
    if verdict is None:
        messages = _from_file(Path(subject), settings, cast(VerdictSource | None, source), analyst)
    else:
        messages = [_one(subject, verdict, source, analyst)]
    topic = settings.topics.feedback
    prepare_topics(settings, only=topic)
    Ownership(settings).check()
    winners, unchecked = find_outranked(settings, messages)
    messages = [each for each in messages if str(each.event_id) not in winners]
    if not messages:
        raise CradError(f"nothing was sent, as {_outranked(winners, from_file=verdict is None)}")
    with closing(ReliableProducer(settings.kafka)) as producer:
        send_paced(producer, (each.message(topic) for each in messages))
    counts = ", ".join(f"{count:,} {name}" for name in LABELS if (count := sum(m.label == name for m in messages)))
    console.print(f"Sent {counted(len(messages), 'verdict')} to {topic}: {counts}.")
    if winners:
        console.print(f"The others were not sent, as {_outranked(winners, from_file=True)}")
    if unchecked:
        console.print(f"Could not check whether a chargeback outranks this: {unchecked[0]}.")


def labels(config: Path | None, unmatched: bool) -> None:
    settings = load_settings(config)
    Ownership(settings).check_redis()
    store = LabelStore(Storage(settings.redis))
    if unmatched:
        for each in store.verdicts("unmatched"):
            facts = {"event_id": each.event_id, "label": each.label, "source": each.source, "since": each.changed_at}
            console.print(msgspec.json.encode(facts).decode())
        return
    counts = store.counts()
    console.print(f"Labels: {', '.join(f'{counts[name]:,} {name}' for name in LABELS)}.")
    console.print(f"{counts['new']:,} verdicts are being looked up, and {counts['unmatched']:,} match no scored event.")


def _one(event_id: str, verdict: str, source: str | None, analyst: str | None) -> Feedback:
    word = verdict.strip().lower()
    if (name := _NAMES.get(word, word)) not in LABELS:
        raise CradError(f"{verdict!r} is no label; use fraud, legit or low_risk")
    try:
        return msgspec.convert({"event_id": event_id, "label": name, "source": source, "analyst": analyst}, Feedback)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise CradError(f"this verdict cannot be sent: {error}") from error


def _from_file(path: Path, settings: Settings, source: VerdictSource | None, analyst: str | None) -> list[Feedback]:
    if not path.exists():
        raise CradError(f"there is no file {path}; to label one event, give its id and fraud, legit or low_risk")
    messages = read_verdicts(read_table(path, settings.events.date_order), settings.events, source, analyst)
    if not messages:
        raise CradError(f"{path} has no row with a label")
    return messages


def _outranked(winners: dict[str, Verdict], from_file: bool) -> str:
    lines = [f"{counted(len(winners), 'event')} would keep another label:"]
    for each in islice(winners.values(), _MOST_LISTED):
        why = "a chargeback" if each.source == "chargeback" else "a later verdict"
        lines.append(f"  {shown(each.event_id)} stays {each.label}, by {why} of {each.labelled_at:%F %T %Z}")
    if len(winners) > _MOST_LISTED:
        lines.append(f"  and {len(winners) - _MOST_LISTED:,} more")
    lines.append("A chargeback outranks an analyst, and otherwise the later `labelled_at` wins.")
    if any(each.source == "chargeback" for each in winners.values()):
        how = "those rows with `chargeback` in the column `source`" if from_file else "it with --source chargeback"
        lines.append(f"To overrule a chargeback, as when its dispute was reversed, send {how}.")
    return "\n".join(lines)
