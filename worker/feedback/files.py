"""A file of verdicts, such as a list of chargebacks, as feedback messages."""

from datetime import UTC, datetime
from typing import get_args

import polars as pl

from crad_models import Label
from worker.errors import CradError
from worker.feedback.message import LONGEST_ANALYST, Feedback, VerdictSource
from worker.feedback.reading import CLOCK_SLACK
from worker.files.cells import is_label, read_ids, read_labels, read_times, texts
from worker.files.number_text import words
from worker.files.table import Table
from worker.schema_discovery.key_columns import find_label
from worker.schema_discovery.roles import ColumnRole, guess_role
from worker.settings import EventSettings


def read_verdicts(
    table: Table, settings: EventSettings, source: VerdictSource | None, analyst: str | None
) -> list[Feedback]:
    """Rows with no label are passed over. `source` and `analyst` serve where a row has none of its own."""
    id_field = table.find(settings.id_field) or table.find("event_id")
    if not id_field:
        raise CradError(
            f"{table.path} has no `{settings.id_field}` column; its columns are {', '.join(table.frame.columns[:20])}"
        )
    ids = read_ids(table, id_field).cast(pl.String).fill_null("")
    labels = _labels(table, settings, source)
    table.refuse(table.frame[id_field], (ids == "") & (labels != Label.UNLABELLED), "a verdict needs its event's id")
    analysts = _optional(table, "analyst", analyst).alias("analyst")
    table.refuse(analysts, analysts.str.len_chars() > LONGEST_ANALYST, f"a name has at most {LONGEST_ANALYST} letters")
    columns = ids, labels, _sources(table, source), analysts
    times = (_times(table, name, settings.time_zone) for name in ("labelled_at", "event_time"))
    return [
        Feedback(event_id, Label(label).name.lower(), *rest)  # type: ignore[arg-type]
        for event_id, label, *rest in zip(*columns, *times, strict=True)
        if label != Label.UNLABELLED
    ]


def _labels(table: Table, settings: EventSettings, source: VerdictSource | None) -> pl.Series:
    if label_field := find_label(table, settings) or table.find("label"):
        return pl.Series(read_labels(table, label_field))
    for column in table.frame:
        if guess_role(column) is ColumnRole.LABEL_LIKE and is_label(column).any():
            raise CradError(f"{table.path}: if `{column.name}` holds the verdicts, name it `label`; if not, remove it")
    if source == "chargeback" or (_sources(table, None) == "chargeback").fill_null(False).all():
        return pl.repeat(int(Label.FRAUD), len(table), eager=True)
    raise CradError(
        f"{table.path} has no `{settings.label_field}` column; if every row is a chargeback, add --source chargeback"
    )


def _optional(table: Table, name: str, default: str | None) -> pl.Series:
    if column := table.find(name):
        return texts(table, table.frame[column]).replace("", default)
    return pl.repeat(default, len(table), dtype=pl.String, eager=True)


def _sources(table: Table, default: VerdictSource | None) -> pl.Series:
    sources = words(_optional(table, "source", default)).alias("source")
    table.refuse(sources, ~sources.is_in(get_args(VerdictSource)).fill_null(True), "a source is analyst or chargeback")
    return sources


def _times(table: Table, name: str, zone: str) -> pl.Series:
    if not (column := table.find(name)):
        return pl.repeat(None, len(table), eager=True)
    milliseconds = pl.Series(read_times(table, name, zone)).fill_nan(None).cast(pl.Int64)
    times = milliseconds.cast(pl.Datetime("ms", "UTC"))
    if name == "labelled_at":
        ahead = times > datetime.now(UTC) + CLOCK_SLACK
        table.refuse(table.frame[column], ahead, "a verdict cannot be from the future; check events.date_order")
    return times.dt.to_string("iso:strict")
