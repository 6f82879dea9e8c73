import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest

from tests.scored import NOW, scored_rows
from worker.registry.catalogue import Catalogue, ModelEntry, RefitRecord
from worker.settings import RefitSettings
from worker.training.drift import Drift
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
    assert trigger(RefitSettings(**settings), catalogue, labels, drift, NOW) == due


def test_a_refit_that_failed_is_tried_again_after_the_pause():
    failed = RefitRecord(NOW - HOUR / 2, "drift", "failed", "", "a")
    catalogue = Catalogue(models=[ModelEntry("a", "file", NOW - 9 * HOUR)], served=["a"], refits=[failed])
    assert [trigger(RefitSettings(), catalogue, 0, 0.3, now) for now in (NOW, NOW + HOUR)] == [None, "drift"]
    assert last_fit(catalogue) < failed.started_at


def test_drift_names_the_fields_that_moved_and_fades(model, payments):
    drift, steady = Drift(model.detector.description), scored_rows(model.detector, payments)
    drift.observe(steady[:999], NOW)
    assert drift.indices() == ({}, 0)
    drift.observe(steady, NOW)
    assert drift.indices().largest < 0.05

    moved = payments.with_columns(pl.col("amount") * 5, country=pl.lit("ABROAD"), hour=None)
    drift.observe(scored_rows(model.detector, moved), NOW + 48 * HOUR)
    fields, score = drift.indices()
    assert {name for name, index in fields.items() if index > 0.25} == {"amount", "country", "hour"}
    assert score > 0.25
    drift.observe(steady, NOW + 200 * HOUR)
    assert drift.indices().largest < 0.05


def test_the_trainer_that_always_runs_does_not_import_torch():
    check = "import sys, worker.training.trainer; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
