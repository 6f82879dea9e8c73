"""Simulated payments as the feature log and the label store would hold them."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from worker.behaviour.files import read_features
from worker.feature_log.records import Rows, by_name
from worker.feedback.reading import values_at
from worker.feedback.verdict import Verdict
from worker.files.table import Table

NOW = datetime.now(UTC)


def numbered_rows(numbers, **features):
    count = len(numbers)
    facts = {"timestamp": np.asarray(numbers), "score": np.zeros(count, "<f4"), "kind": np.zeros(count, np.int8)}
    ids = np.strings.add(b"event-", np.asarray(numbers).astype(np.bytes_))
    return Rows(facts | {"event_id": ids}, features or {"amount": np.asarray(numbers, "<f4")})


def scored_rows(detector, payments):
    features = read_features(Table.of(Path("payments"), payments), detector.schema)
    scores = detector.score(features)
    facts = {"event_id": payments["event_id"].to_numpy().astype(np.bytes_), "timestamp": np.arange(len(payments))}
    return Rows(facts | {"score": scores.score, "kind": scores.kind}, by_name(detector.schema, features))


def verdict(event_id="a", label="fraud", source="analyst", labelled_at=NOW, **others):
    return Verdict(event_id, label, source, None, labelled_at, None, **{"changed_at": NOW} | others)


def joined(rows, places, label):
    return [
        verdict(
            rows.ids[row].decode(),
            label,
            stage="joined",
            values=values_at(rows.features, row),
            alerted=bool(rows.facts["kind"][row]),
        )
        for row in places
    ]
