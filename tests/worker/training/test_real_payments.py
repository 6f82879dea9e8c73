"""Refits on the real payments that PAYMENTS names. FIRST_DAY and SEED choose other days and labels."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.recipes import BRIEF
from tests.scored import joined, refitted, scored_rows
from worker.files.table import Table
from worker.offline.fitting import TrainingData
from worker.settings import Settings

pytestmark = pytest.mark.xdist_group("real payments")

RATE, SEED, FIRST_DAY = 0.005, int(os.environ.get("SEED", 0)), int(os.environ.get("FIRST_DAY", 0))
SETTINGS = Settings(
    device="cpu",
    behaviour={"entity": "card_id", "amount": "TransactionAmt", "frauds_of": ["card_id"], "label_delay": "7d"},
)


@pytest.fixture(scope="module")
def days():
    """Gives the payments of some days, with `truth` in place of their labels."""
    if not (path := Path(os.environ.get("PAYMENTS", ""))).is_file():
        pytest.skip("PAYMENTS names no file of real payments")
    payments = pl.read_parquet(path).drop(r"^V\d{3}$").rename({"label": "truth"})
    day = (pl.col("time") - pl.col("time").min()).dt.total_days() - FIRST_DAY
    return lambda start, stop: payments.filter(day.is_between(start, stop, closed="left"))


@pytest.fixture(scope="module")
def champion(days):
    first = days(0, 20)
    known = np.random.default_rng(SEED).permutation(np.flatnonzero(first["truth"]))[:100]
    labelled = first.with_columns(label=pl.when(pl.int_range(pl.len()).is_in(known.tolist())).then(1)).drop("truth")
    return TrainingData.read(Table.of(Path("first"), labelled), SETTINGS).fit(SETTINGS, SEED, lambda done: None, BRIEF)


def scored(detector, days, payments):
    return scored_rows(detector, payments, days(0, 100).filter(pl.col("time") < payments["time"][0]))


def feedback(rows, payments):
    """A verdict on every alert, and 60% of the fraud charged back."""
    fraud, alert = payments["truth"].to_numpy() == 1, rows.facts["kind"] > 0
    reported = fraud & (alert | (np.random.default_rng(SEED).random(len(rows)) < 0.6))
    return joined(rows, np.flatnonzero(reported), "fraud") + joined(rows, np.flatnonzero(alert & ~fraud), "legit")


def refit(champion, days, payments, older=()):
    rows = scored(champion, days, payments)
    return refitted(champion, rows, [*older, *feedback(rows, payments)], BRIEF, SEED)


def alerts(detector, days, payments):
    return payments.with_columns(alert=scored(detector, days, payments).facts["kind"] > 0)


def test_ten_days_of_chargebacks_give_a_better_model(days, champion):
    trial, later = refit(champion, days, days(20, 30)), days(30, 40)
    before, now = (
        later["truth"].to_numpy()[np.argsort(-scored(each, days, later).facts["score"])[: len(later) // 33]].sum()
        for each in (champion, trial.challenger)
    )
    assert trial.decision.outcome == "passed", trial.decision
    assert now > before
    assert 0.5 * RATE < alerts(trial.challenger, days, later)["alert"].mean() < 2 * RATE


def test_two_days_of_traffic_and_older_labels_that_lack_a_field_give_no_flood(days, champion):
    older = feedback(scored(champion, days, days(20, 33)), days(20, 33))
    for each in older:
        del each.values["C1"]
    challenger = refit(champion, days, days(33, 35), older).challenger
    daily = alerts(challenger, days, days(35, 42)).group_by(pl.col("time").dt.date()).agg(pl.col("alert").mean())
    assert daily["alert"].max() < 5 * RATE
    assert daily["alert"].mean() < 3 * RATE


def test_amounts_that_were_a_hundred_times_too_large_for_two_days_teach_nothing(days, champion):
    faulty = days(23, 25).with_columns(pl.col("TransactionAmt") * 100)
    challenger = refit(champion, days, pl.concat([days(20, 23), faulty, days(25, 30)])).challenger
    before, now = (each.description.numbers[0].usual_range for each in (champion, challenger))
    assert now == pytest.approx(before, rel=0.5)
    assert alerts(challenger, days, days(30, 40))["alert"].mean() < 2 * RATE


def test_a_new_kind_of_fraud_four_times_the_budget_is_learned(days, champion):
    def attacked(payments):
        new = pl.lit(pl.Series(np.random.default_rng(SEED).random(len(payments)) < 4 * RATE))
        changes = {"TransactionAmt": 77.77, "card5": 111, "truth": 1}
        return payments.with_columns(
            new=new, **{name: pl.when(new).then(value).otherwise(name) for name, value in changes.items()}
        )

    trial = refit(champion, days, attacked(days(20, 30)))
    later = alerts(trial.challenger, days, attacked(days(30, 40))).filter("alert")
    assert trial.decision.outcome == "passed", trial.decision
    assert later["new"].sum() > 20
    assert later["truth"].mean() > 0.75


@pytest.mark.parametrize("wrong", ["random", "one region"])
def test_a_burst_of_wrong_labels_replaces_no_model(days, champion, wrong):
    """Every alert is cleared, and 300 other payments are called fraud."""
    rows = scored(champion, days, payments := days(20, 30))
    chosen = np.random.default_rng(SEED).random(len(rows)) + (
        payments["addr1"].eq_missing(330).to_numpy() & (wrong != "random")
    )
    alert = rows.facts["kind"] > 0
    verdicts = joined(rows, np.argsort(-chosen * ~alert)[:300], "fraud") + joined(rows, np.flatnonzero(alert), "legit")
    trial = refitted(champion, rows, verdicts, BRIEF, SEED)
    assert trial.decision.outcome != "passed"
