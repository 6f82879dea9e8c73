"""Tells what the trainer will make of verdicts, given those that it has on the same events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import batched
from typing import NamedTuple

import msgspec

from worker.errors import CradError, UnavailableError
from worker.events.paths import UNREADABLE_JSON
from worker.feature_log.reader import trainer_group
from worker.feedback.message import Feedback
from worker.feedback.reading import as_verdict
from worker.feedback.store import LabelStore
from worker.feedback.verdict import Verdict, merge_verdicts, read_verdict
from worker.settings import Settings
from worker.storage.connection import Storage
from worker.stream.client_group import ClientGroup
from worker.stream.reader import TopicReader, skip_damaged

_PAGE = 2000
_TRIES = 5

_decode = msgspec.json.Decoder(Feedback).decode


class Outranked(NamedTuple):
    """`winners` has the earlier verdict that stands, for each event that will not get the label that it is given.

    `unchecked` says why some earlier verdicts could not be looked at.
    """

    winners: dict[str, Verdict]
    unchecked: list[str]


def find_outranked(settings: Settings, messages: Sequence[Feedback]) -> Outranked:
    """Call it before they are sent."""
    (earlier, unchecked), now = _earlier(settings, messages), datetime.now(UTC)
    given = _standing(as_verdict(each, 0, now) for each in messages if str(each.event_id) in earlier)
    lost = (each for each, it in given.items() if it.rank < earlier[each].rank and it.label != earlier[each].label)
    return Outranked({each: earlier[each] for each in lost}, unchecked)


def count_undone(settings: Settings, messages: Sequence[Feedback]) -> int:
    """How many verdicts these would take back. Raises if that cannot be told."""
    (earlier, unchecked), now = _earlier(settings, messages), datetime.now(UTC)
    if unchecked:
        raise CradError(unchecked[0])
    pairs = ((earlier.get(str(each.event_id)), as_verdict(each, 0, now)) for each in messages)
    return sum(merge_verdicts(known, heard) is not known for known, heard in pairs)


def _earlier(settings: Settings, messages: Sequence[Feedback]) -> tuple[dict[str, Verdict], list[str]]:
    """Verdicts are read in the order that they travel, so none slips by."""
    ids = {str(each.event_id) for each in messages}
    waiting: list[Verdict] = []
    stored: dict[str, Verdict | None] = {}
    unchecked, trainer_ran = [], False
    with ClientGroup(settings.kafka) as clients:
        try:
            feedback = clients.reader(settings.topics.feedback, trainer_group(settings))
            trainer_ran = bool(committed := feedback.committed())
            waiting = list(_waiting(feedback, feedback.since(committed), ids))
        except CradError as error:
            unchecked.append(str(error))
        try:
            store = LabelStore(Storage(settings.redis))
            position = store.position()
            for page in batched(ids, _PAGE, strict=False):
                stored |= _from_redis(store, page)
            if trainer_ran:  # Redis lags behind this topic while it is restored.
                labels = clients.reader(settings.topics.labels)
                stored |= _from_labels(labels, labels.since(position), ids)
        except CradError as error:
            unchecked.append(str(error))
    return _standing([*filter(None, stored.values()), *waiting]), unchecked


def _standing(verdicts: Iterable[Verdict]) -> dict[str, Verdict]:
    standing: dict[str, Verdict | None] = {}
    for each in verdicts:
        standing[each.event_id] = merge_verdicts(standing.get(each.event_id), each)
    return {event_id: each for event_id, each in standing.items() if each}


def _waiting(feedback: TopicReader, spans: dict[int, range], ids: Collection[str]) -> Iterator[Verdict]:
    now = datetime.now(UTC)
    for record in feedback.records(spans):
        with suppress(*UNREADABLE_JSON):
            if str((message := _decode(record.value or b"")).event_id) in ids:
                yield as_verdict(message, record.timestamp, now)


def _from_redis(store: LabelStore, ids: Sequence[str]) -> dict[str, Verdict]:
    for _ in range(_TRIES):
        position = store.position()
        with suppress(UnavailableError):
            return store.get(ids, position)
    raise UnavailableError("the labels in Redis kept changing while they were read")


def _from_labels(labels: TopicReader, spans: dict[int, range], ids: Collection[str]) -> dict[str, Verdict | None]:
    """None stands for a verdict that has expired."""
    latest = {key: each for each in labels.records(spans) if (key := (each.key or b"").decode(errors="replace")) in ids}
    return {key: next(skip_damaged([each], read_verdict), None) if each.value else None for key, each in latest.items()}
