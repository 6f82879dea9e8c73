"""Checks what came out of the worker against what went in, and against the truth."""

from typing import NamedTuple

import msgspec
import polars as pl

from crad_models import Model
from worker.demo.subscriber import Received
from worker.demo.traffic import NEW_KIND, DemoEvents
from worker.files.table import Table
from worker.offline.scoring import score_table
from worker.registry.catalogue import RefitRecord


class Phase(NamedTuple):
    """A stretch of traffic, the model that was serving, and what came of it. `earlier` are the events before it."""

    batch: DemoEvents
    model: Model
    outcome: Received
    earlier: list[Table]


class KindResult(msgspec.Struct):
    truth: str
    kind: str
    events_before: int
    alerts_before: int
    events_after: int
    alerts_after: int


class Summary(msgspec.Struct):
    """Shares run from 0 to 1. Before and after are of the feedback. Precision leaves out unlabelled events."""

    events_sent: int
    events_scored: int
    dead_letters: int
    events_per_second: float
    alerts: int
    alert_rate: float
    precision: float | None
    recall: float | None
    verdicts: int
    refit: RefitRecord | None
    alert_rate_before: float | None
    alert_rate_after: float | None
    new_kind_recall_before: float | None
    new_kind_recall_after: float | None
    kinds: list[KindResult]
    checks: dict[str, bool]


def summarise(before: Phase, after: Phase, verdicts: int, refit: RefitRecord | None, exit_status: int) -> Summary:
    phases, alert, late = (before, after), pl.col("alert"), pl.col("late")
    truth = pl.concat(
        phase.batch.truth.with_columns(alert=pl.col("event_id").is_in(list(phase.outcome.alerted)), late=phase is after)
        for phase in phases
    )
    kinds = truth.group_by("truth", "kind").agg(
        events_before=(~late).sum(),
        alerts_before=(alert & ~late).sum(),
        events_after=late.sum(),
        alerts_after=(alert & late).sum(),
    )

    def share(of: pl.Expr, *among: pl.Expr) -> float | None:
        found: float | None = truth.filter(*among).select(of.mean()).item()
        return found

    fraud, new = pl.col("truth") == "fraud", pl.col("kind") == NEW_KIND
    scored, alerts = sum(phase.outcome.scored for phase in phases), int(truth["alert"].sum())
    first, second = map(_checks, phases)
    return Summary(
        events_sent=len(truth),
        events_scored=scored,
        dead_letters=sum(phase.outcome.dead_letters for phase in phases),
        events_per_second=round(before.outcome.events_per_second),
        alerts=alerts,
        alert_rate=alerts / max(1, scored),
        precision=share(fraud, alert, pl.col("truth") != "unlabelled"),
        recall=share(alert, fraud),
        verdicts=verdicts,
        refit=refit,
        alert_rate_before=share(alert, ~late),
        alert_rate_after=share(alert, late),
        new_kind_recall_before=share(alert, new, ~late),
        new_kind_recall_after=share(alert, new, late),
        kinds=[KindResult(**row) for row in kinds.sort("truth", "kind").iter_rows(named=True)],
        checks={check: first[check] and second[check] for check in first}
        | {"the worker stopped cleanly on SIGTERM": exit_status == 0},
    )


def _checks(phase: Phase) -> dict[str, bool]:
    batch, model, outcome, earlier = phase
    history = None
    if model.detector.schema.behaviour:
        history = Table.of(batch.events.path, pl.concat((each.frame for each in earlier), how="diagonal"))
    offline = score_table(model.detector, batch.events, history=history)
    scorable = offline.drop_nulls("score")["event_id"]
    refusable = len(batch.broken) + len(offline) - len(scorable)
    return {
        "every event is scored in the feature log": set(scorable) == set(map(bytes.decode, outcome.scored_ids)),
        "every unreadable record is a dead letter": outcome.dead_letters == refusable,
        "`crad score` marks the same alerts in a file": outcome.alerted == set(offline.filter("alert")["event_id"]),
    }
