"""Checks what came out of the worker against what went in, and against the truth."""

import msgspec
import polars as pl

from crad_models import Model
from worker.demo.stream import Outcome
from worker.demo.traffic import Traffic
from worker.files.scoring import score_table


class KindResult(msgspec.Struct):
    truth: str
    kind: str
    events: int
    alerts: int


class Summary(msgspec.Struct):
    """Shares run from 0 to 1. Precision leaves out alerts on unlabelled events."""

    events_sent: int
    events_scored: int
    dead_letters: int
    events_per_second: float
    alerts: int
    alert_rate: float
    precision: float | None
    recall: float | None
    kinds: list[KindResult]
    checks: dict[str, bool]


def summarise(traffic: Traffic, model: Model, outcome: Outcome) -> Summary:
    alerted = {alert.event_id for alert in outcome.alerts}
    truth = traffic.truth.with_columns(alert=pl.col("event_id").is_in(list(alerted)))
    kinds = truth.group_by("truth", "kind").agg(events=pl.len(), alerts=pl.col("alert").sum()).sort("truth", "kind")
    fraud, judged = truth.filter(truth="fraud"), truth.filter("alert", pl.col("truth") != "unlabelled")
    caught = int(fraud["alert"].sum())

    offline = score_table(model.detector, traffic.live)
    scorable = offline.drop_nulls("score")["event_id"]
    refusable = len(traffic.broken) + len(offline) - len(scorable)
    return Summary(
        events_sent=len(traffic.live),
        events_scored=outcome.scored,
        dead_letters=outcome.dead_letters,
        events_per_second=round(outcome.events_per_second),
        alerts=len(alerted),
        alert_rate=len(alerted) / max(1, outcome.scored),
        precision=caught / len(judged) if len(judged) else None,
        recall=caught / len(fraud) if len(fraud) else None,
        kinds=[KindResult(*row) for row in kinds.iter_rows()],
        checks={
            "every event is in the feature log": set(scorable) == set(map(bytes.decode, outcome.scored_ids)),
            "every unreadable record is a dead letter": outcome.dead_letters == refusable,
            "the alerts are those that `crad score` marks": alerted == set(offline.filter("alert")["event_id"]),
            "the worker drained and exited on SIGTERM": outcome.exit_status == 0,
        },
    )
