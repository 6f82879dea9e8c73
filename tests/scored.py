"""Payments as the feature log and the label store would hold them."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from worker.behaviour.files import read_features
from worker.feature_log.records import Rows, by_name
from worker.feedback.verdict import Verdict, event_parts
from worker.files.cells import read_times
from worker.files.table import Table
from worker.training.challenger import train_challenger
from worker.training.dataset import RefitDataset

NOW = datetime.now(UTC)


def numbered_rows(numbers, **features):
    count = len(numbers)
    facts = {"timestamp": np.asarray(numbers), "score": np.zeros(count, "<f4"), "kind": np.zeros(count, np.int8)}
    ids = np.strings.add(b"event-", np.asarray(numbers).astype(np.bytes_))
    return Rows(
        facts | {"event_id": ids, "time": np.asarray(numbers, float)},
        features or {"amount": np.asarray(numbers, "<f4")},
    )


def scored_rows(detector, payments, history=None):
    """Payments with no time of their own come a second apart."""
    table, schema = Table.of(Path("payments"), payments), detector.schema
    features = read_features(table, schema, None if history is None else Table.of(Path("history"), history))
    scores = detector.score(features)
    times = read_times(table, schema.time_field) if schema.time_field else 1000.0 * np.arange(len(payments))
    facts = {
        "event_id": payments["event_id"].to_numpy().astype(np.bytes_),
        "timestamp": times.astype(int),
        "time": times,
    }
    return Rows(facts | {"score": scores.score, "kind": scores.kind}, by_name(schema, features))


def verdict(event_id="a", label="fraud", source="analyst", labelled_at=NOW, **others):
    return Verdict(event_id, label, source, None, labelled_at, **{"event_time": None, "changed_at": NOW} | others)


def joined(rows, places, label):
    return [verdict(rows.ids[row].decode(), label, stage="joined", **event_parts(rows, row)) for row in places]


def refitted(champion, rows, verdicts, recipe, seed=0):
    dataset, budget = RefitDataset.of(champion.schema, rows, verdicts), champion.description.calibration.budget
    return train_challenger(champion, dataset, budget, seed, lambda done: None, recipe)
