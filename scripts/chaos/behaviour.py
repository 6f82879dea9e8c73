"""Holds the behaviour features in the feature log to those that the same events give as one file."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from crad_models import Schema
from scripts.chaos.traffic import BAD_KEY
from scripts.independent_client import IndependentClient
from worker.behaviour.files import read_features
from worker.feature_log.records import read_log
from worker.files.table import Table
from worker.settings import TopicSettings


def wrong_values(
    client: IndependentClient,
    topics: TopicSettings,
    schema: Schema,
    history: Table,
    labels: Mapping[str, str],
    calm: int,
) -> tuple[int, int, int]:
    """How many rows of the log differ before the last `calm` events and among them, and how many were checked.

    Confirmed frauds are checked in the calm events only: before those, labels were still on their way.
    """
    if not schema.behaviour:
        return 0, 0, 0
    lines = (each.value() or b"" for each in client.each(topics.input) if each.key() != BAD_KEY)
    events = pl.read_ndjson(io.BytesIO(b"\n".join(lines)), infer_schema_length=10_000).sort("time")
    events = events.with_columns(label=pl.col("event_id").replace_strict(dict(labels), default=None))
    names, always = schema.behaviour.names, len(schema.behaviour.activity_columns)
    expected = read_features(Table.of(Path(topics.input), events), schema, history).numbers[:, -len(names) :]
    places = {each.encode(): row for row, each in enumerate(events["event_id"])}

    during = after = checked = 0
    for record in client.each(topics.scored):
        logged = read_log(record.value() or b"").rows()
        rows = np.array([places[each] for each in logged.ids.tolist()])
        differs = ~np.isclose(np.column_stack([logged.features[name] for name in names]), expected[rows], rtol=1e-5)
        early = rows < len(events) - calm
        differs[early, always:] = False
        wrong = differs.any(axis=1)
        during, after, checked = during + int(wrong[early].sum()), after + int(wrong[~early].sum()), checked + len(rows)
    return during, after, checked
