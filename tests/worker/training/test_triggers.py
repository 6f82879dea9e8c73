import subprocess
import sys
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.scored import NOW, scored_rows
from worker.registry.catalogue import Catalogue, ModelEntry, RefitRecord
from worker.settings import RefitSettings
from worker.training.drift import Drift, Indices
from worker.training.triggers import last_fit, trigger

HOUR = timedelta(hours=1)


@pytest.mark.parametrize(
    ("model_age", "last_refit", "labels", "drift", "settings", "due"),
    [
        (2, None, 199, 0.2, {}, None),
        (0, None, 200, 0, {}, "new labels"),
        (9, (0.5, "schedule"), 999, 9, {}, None),
        (2, None, 0, 0.3, {}, "drift"),
        (0.5, None, 0, 0.3, {}, None),
        (9, (2, "drift"), 0, 0.3, {}, None),
        (25, None, 0, 0, {}, "schedule"),
        (99, (23, "new labels"), 0, 0, {}, None),
        (99, None, 999, 9, {"every_hours": 0, "after_labels": 0, "on_drift": 0}, None),
    ],
)
def test_what_starts_a_refit(model_age, last_refit, labels, drift, settings, due):
    refits = [RefitRecord(NOW - last_refit[0] * HOUR, last_refit[1], "kept", "", "a")] if last_refit else []
    catalogue = Catalogue(models=[ModelEntry("a", "file", NOW - model_age * HOUR)], served=["a"], refits=refits)
    assert trigger(RefitSettings(**settings), catalogue, labels, Indices({}, drift), NOW) == due


def test_a_refit_that_failed_is_tried_again_after_the_pause():
    failed = RefitRecord(NOW - HOUR / 2, "drift", "failed", "", "a")
    catalogue = Catalogue(models=[ModelEntry("a", "file", NOW - 9 * HOUR)], served=["a"], refits=[failed])
    assert [trigger(RefitSettings(), catalogue, 0, Indices({}, 0.3), now) for now in (NOW, NOW + HOUR)] == [
        None,
        "drift",
    ]
    assert last_fit(catalogue) < failed.started_at


def test_drift_names_the_fields_that_moved_and_fades_by_the_events_own_time(model, payments):
    def observe(some, hours):
        rows = scored_rows(model.detector, some)
        rows.facts["time"] = np.full(len(rows), hours * 3_600_000.0)
        drift.observe(rows)
        return drift.indices()

    drift = Drift(model.detector.description)
    assert observe(payments[:999], 0)[:2] == ({}, 0)
    assert observe(payments, 0).largest < 0.05

    fields, score, alerts = observe(
        payments.with_columns(pl.col("amount") * 5, country=pl.lit("ABROAD"), hour=None), 48
    )
    assert {name for name, index in fields.items() if index > 0.25} == {"amount", "country", "hour"}
    assert score > 0.25
    assert alerts > 2
    steady = observe(payments, 200)
    assert steady.largest < 0.05
    assert steady.alerts == pytest.approx(1, abs=0.4)


def test_a_flood_of_alerts_starts_a_refit_though_no_field_has_drifted():
    catalogue = Catalogue(models=[ModelEntry("a", "file", NOW - 2 * HOUR)], served=["a"])
    assert trigger(RefitSettings(), catalogue, 0, Indices({}, 0.05, alerts=4), NOW) == "drift"


def test_the_trainer_that_always_runs_does_not_import_torch():
    check = "import sys, worker.training.trainer; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
