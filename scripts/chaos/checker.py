"""Accounts for every offset of the input topic. It reads the documented formats with none of crad's own code."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from scripts.chaos.traffic import BAD_KEY
from scripts.independent_client import IndependentClient

Place = tuple[int, int]

_LABELS = ("fraud", "legit", "low_risk")


@dataclass(frozen=True)
class Account:
    """`problems` and `repeats` count by kind, and leave out what is zero."""

    totals: dict[str, int]
    problems: dict[str, int]
    repeats: dict[str, int]


def labels_in(redis: Any, prefix: str) -> dict[str, str]:
    return {each.decode(): name for name in _LABELS for each in redis.zrange(f"{prefix}:v1:labels:{name}", 0, -1)}


def account(client: IndependentClient, topics: Any, sent: Mapping[str, str], stored: Mapping[str, str]) -> Account:
    """`sent` and `stored` are labels by event id. Only committed transactions are read."""
    events: dict[Place, str] = {}
    bad: dict[Place, bytes] = {}
    tombstones = 0
    for record in client.each(topics.input):
        place, key, value = (record.partition() or 0, record.offset() or 0), record.key() or b"", record.value()
        if value is None:
            tombstones += 1
        elif key == BAD_KEY:
            bad[place] = value
        else:
            events[place] = msgspec.json.decode(value)["event_id"]

    rows: Counter[Place] = Counter()
    quiet, misnamed = set(), 0
    for record in client.each(topics.scored):
        columns = msgspec.msgpack.decode(record.value() or b"")["events"]
        wanted = (columns[name] for name in ("partition", "offset", "event_id", "kind"))
        for partition, offset, event_id, kind in zip(*(np.frombuffer(b, t).tolist() for t, b in wanted), strict=True):
            rows[partition, offset] += 1
            misnamed += events.get((partition, offset)) != event_id.decode()
            if not kind:  # A replay may meet a newer model. An alert is owed only if every scoring raised one.
                quiet.add((partition, offset))

    alerts: Counter[Place] = Counter()
    for record in client.each(topics.alerts):
        alert = json.loads(record.value() or b"")
        alerts[place := (alert["source"]["partition"], alert["source"]["offset"])] += 1
        misnamed += alert["alert_id"] != hashlib.sha256(events.get(place, "").encode()).hexdigest()[:32]

    letters: Counter[Place] = Counter()
    for record in client.each(topics.dead_letters):
        headers: dict[str, Any] = dict(record.headers() or ())
        letters[place := (int(headers["crad.source.partition"]), int(headers["crad.source.offset"]))] += 1
        misnamed += bad.get(place) != record.value()

    problems = {
        "events never scored": len(events.keys() - rows.keys()),
        "bad records with no dead letter": len(bad.keys() - letters.keys()),
        "alerts lost": len(rows.keys() - quiet - alerts.keys()),
        "outputs that do not match their source": misnamed,
        "labels lost or out of date": len(sent.items() - stored.items()),
    }
    totals = {"events": len(events), "bad records": len(bad), "tombstones": tombstones}
    repeats = {"log rows": rows, "alerts": alerts, "dead letters": letters}
    return Account(
        totals | {"alerts": len(alerts), "labels": len(sent)},
        {name: count for name, count in problems.items() if count},
        {name: extra for name, seen in repeats.items() if (extra := seen.total() - len(seen))},
    )
