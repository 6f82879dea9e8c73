"""Floors that a sound recipe clears with room to spare. The benchmarks measure by how much."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

from crad_models import AlertBudget, Features, Label, Schema, dump_model, fit_detector, load_model
from tests.recipes import BRIEF, QUICK

BUDGET = AlertBudget().rate


def few_labels(fraud, count, seed):
    labels = np.full(len(fraud), Label.UNLABELLED, np.int8)
    labels[np.random.default_rng(seed).choice(np.flatnonzero(fraud), count, replace=False)] = Label.FRAUD
    return labels


def fitted(numbers, labels, **options):
    schema = Schema(numbers=tuple(f"x{field}" for field in range(numbers.shape[1])))
    return fit_detector(schema, Features(numbers), labels, **{"recipe": BRIEF} | options)


def boosted(numbers, labels, fresh):
    trees = LGBMClassifier(num_leaves=4, n_estimators=300, learning_rate=0.03, reg_lambda=5, n_jobs=1, verbose=-1)
    return trees.fit(numbers, labels == Label.FRAUD).booster_.predict(fresh)


def more_fraud_than_the_budget(count, seed):
    """3% is fraud, and only its far end is sure."""
    rng = np.random.default_rng(seed)
    numbers, fraud = rng.standard_t(5, size=(count, 12)), rng.random(count) < 0.03
    numbers[fraud, :3] += rng.exponential(3, size=(fraud.sum(), 1))
    return numbers, fraud


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_with_more_fraud_than_the_budget_alerts_are_within_it_and_mostly_fraud(seed):
    (numbers, fraud), (fresh, truth) = more_fraud_than_the_budget(40_000, seed), more_fraud_than_the_budget(60_000, 9)
    detector = fitted(numbers, few_labels(fraud, 100, seed), times=np.arange(40_000.0), seed=seed)
    alert = detector.score(Features(fresh)).alert
    assert 0.5 * BUDGET < alert.mean() < 1.5 * BUDGET
    assert truth[alert].mean() > 0.8


def test_the_ranking_does_not_depend_on_the_budget():
    numbers, fraud = more_fraud_than_the_budget(8000, 0)
    small, large = (
        fitted(numbers, few_labels(fraud, 60, 0), budget=AlertBudget(rate=rate), recipe=QUICK).score(Features(numbers))
        for rate in (0.001, 0.05)
    )
    assert np.array_equal(small.score, large.score)
    assert 10 * small.alert.sum() < large.alert.sum()


def test_on_handwritten_digits_it_beats_boosted_trees():
    numbers, digits = load_digits(return_X_y=True)
    odd, seen = digits == 8, np.arange(len(digits)) % 2 == 0
    seen &= ~odd | (np.cumsum(odd & seen) <= 20)
    labels = few_labels(odd[seen], 10, 0)
    ours = fitted(numbers[seen], labels).score(Features(numbers[~seen])).score
    theirs = boosted(numbers[seen], labels, numbers[~seen])
    assert average_precision_score(odd[~seen], ours) > max(0.8, average_precision_score(odd[~seen], theirs))


def test_on_later_card_payments_it_is_level_with_boosted_trees():
    source = Path(os.environ.get("DATA_DIR", ""), "ulb.parquet")
    if not source.exists():
        pytest.skip("needs ulb.parquet in the folder that DATA_DIR names")
    payments = pl.read_parquet(source)
    numbers, fraud = payments.select(r"^V\d+$", "Amount").to_numpy(), payments["label"].to_numpy() == 1
    cut = len(payments) * 3 // 5
    labels = few_labels(fraud[:cut], 30, 0)
    ours = fitted(numbers[:cut], labels).score(Features(numbers[cut:])).score
    theirs = boosted(numbers[:cut], labels, numbers[cut:])
    assert average_precision_score(fraud[cut:], ours) > max(0.8, average_precision_score(fraud[cut:], theirs) - 0.01)


@pytest.mark.parametrize("spelled_as", ["category", "number"])
def test_a_field_with_thousands_of_values_tells_the_risky_ones(spelled_as):
    def payments(seed):
        rng = np.random.default_rng(seed)
        merchants, noise = rng.integers(3000, size=60_000), rng.normal(size=(60_000, 2))
        fraud = rng.random(60_000) < np.where(merchants % 50 == 7, 0.5, 0.002)
        if spelled_as == "number":
            return Features(np.column_stack([noise, merchants])), fraud
        return Features(noise, (np.char.add(b"m", merchants.astype(np.bytes_)),)), fraud

    (features, fraud), (fresh, truth) = payments(0), payments(1)
    numbers, categories = (("a", "b", "merchant"), ()) if spelled_as == "number" else (("a", "b"), ("merchant",))
    schema = Schema(numbers=numbers, categories=categories)
    detector = fit_detector(schema, features, few_labels(fraud, fraud.sum(), 0), recipe=QUICK)
    scores = load_model(dump_model(detector)).detector.score(fresh)
    assert average_precision_score(truth, scores.score) > 0.35  # By chance, 0.012; at best, 0.43.
    reasons = detector.explain(fresh[scores.kind == 1][:50], np.ones(50, np.int8))
    assert all(first.field == "merchant" and first.lift > 3 for first, *_ in reasons)
