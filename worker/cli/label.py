import hashlib
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import cast

import msgspec
from msgspec.structs import replace

from worker.cli.output import console
from worker.errors import CradError
from worker.feedback.message import Feedback, VerdictSource
from worker.feedback.store import LABELS, LabelStore
from worker.feedback.verdict import Verdict
from worker.ownership import Ownership
from worker.settings import Settings, load_settings
from worker.storage.connection import Storage
from worker.text import counted, shown
lazy from worker.feedback.export import labels_table
lazy from worker.feedback.files import read_verdicts
lazy from worker.feedback.outranked import count_undone, find_outranked
lazy from worker.files.reader import read_table
lazy from worker.files.writer import check_output, table_writer
lazy from worker.registry.store import NO_MODEL, ModelStore
lazy from worker.stream.producer import ReliableProducer, send_paced
lazy from worker.stream.topics import prepare_topics

_NAMES = {"1": "fraud", "0": "legit", "low-risk": "low_risk"}
_MOST_LISTED = 20


def label(
    config: Path | None, subject: str, verdict: str | None, source: str | None, analyst: str | None, undo: bool
) -> None:
    settings = load_settings(config)
    if verdict is None:
        messages = _from_file(Path(subject), settings, cast(VerdictSource | None, source), analyst)
    else:
        messages = [_one(subject, verdict, source, analyst)]
    topic = settings.topics.feedback
    prepare_topics(settings, only=topic)
    Ownership(settings).check()
    batch = _batch_name(messages)
    messages = [replace(each, batch=batch, undo=undo) for each in messages]
    if undo:
        _take_back(settings, messages)
        return
    winners, unchecked = find_outranked(settings, messages)
    messages = [each for each in messages if str(each.event_id) not in winners]
    if not messages:
        raise CradError(f"nothing was sent, as {_outranked(winners, from_file=verdict is None)}")
    _send(settings, messages)
    counts = ", ".join(f"{count:,} {name}" for name in LABELS if (count := sum(m.label == name for m in messages)))
    console.print(f"Sent {counted(len(messages), 'verdict')} to {topic}: {counts}.")
    if winners:
        console.print(f"The others were not sent, as {_outranked(winners, from_file=True)}")
    if unchecked:
        console.print(f"Could not check whether a chargeback outranks this: {unchecked[0]}.")


def _batch_name(messages: list[Feedback]) -> str:
    """The same verdicts give the same name, so the file that sent them can take them back."""
    origins = sorted({(str(each.event_id), each.label, each.source or "analyst") for each in messages})
    return hashlib.sha256(msgspec.json.encode(origins)).hexdigest()[:12]


def _take_back(settings: Settings, messages: list[Feedback]) -> None:
    if not (count := count_undone(settings, messages)):
        raise CradError("there are no such verdicts to take back; give the same file or label, and the same --source")
    _send(settings, messages)
    console.print(f"Took back {counted(count, 'verdict')}. Earlier verdicts on those events stand again.")
    console.print("If a refit has learned from them, run `crad models rollback`.")


def _send(settings: Settings, messages: list[Feedback]) -> None:
    with closing(ReliableProducer(settings.kafka)) as producer:
        send_paced(producer, (each.message(settings.topics.feedback) for each in messages))


def labels(config: Path | None, unmatched: bool, out: Path | None) -> None:
    settings = load_settings(config)
    Ownership(settings).check_redis()
    store = LabelStore(Storage(settings.redis))
    if out and unmatched:
        raise CradError("give --out or --unmatched, not both: unmatched verdicts have no values to write")
    if out:
        _export(settings, store, out)
        return
    if unmatched:
        for each in store.verdicts("unmatched"):
            facts = {"event_id": each.event_id, "label": each.label, "source": each.source, "since": each.changed_at}
            console.print(msgspec.json.encode(facts).decode())
        return
    counts = store.counts()
    console.print(f"Labels: {', '.join(f'{counts[name]:,} {name}' for name in LABELS)}.")
    console.print(f"{counts['new']:,} verdicts are being looked up, and {counts['unmatched']:,} match no scored event.")


def _export(settings: Settings, store: LabelStore, out: Path) -> None:
    check_output(out)
    with table_writer(out) as write:
        if not (serving := ModelStore(settings.redis).description()):
            raise CradError(NO_MODEL)
        if not (verdicts := store.labels()):
            raise CradError("there are no labels to write; `crad labels` counts those that are on their way")
        write(labels_table(verdicts, serving.event_schema, settings.events.label_field))
    console.print(f"Wrote {counted(len(verdicts), 'label')} to {shown(out)}.")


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
