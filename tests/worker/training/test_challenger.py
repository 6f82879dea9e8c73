from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from crad_models import AlertBudget, Label, Schema
from crad_models.examples import Examples
from tests.scored import NOW, joined, numbered_rows, scored_rows, verdict
from worker.demo.simulator import KINDS, RELAY_ATTACK, simulate
from worker.demo.traffic import OLD_KINDS
from worker.feature_log.id_hash import hash_ids, is_held_out
from worker.settings import AlertSettings
from worker.training.challenger import outside_surges, train_challenger
from worker.training.dataset import RefitDataset
from worker.training.refit import refit_budget

EARLIER = NOW - timedelta(days=1)


def no_examples(numbers):
    return Examples(labels=(), numbers=(b"",) * numbers, categories=())


def test_a_refit_during_a_wave_does_not_make_it_the_new_normal(model):
    """A fifth of the window is a wave, in which a tenth of the events are fraud: half known, half of a new kind."""
    rng, champion = np.random.default_rng(5), model.detector
    wave_kinds = {"old": KINDS["cloned card"], "new": RELAY_ATTACK}

    def wave(count, prefix):
        fraud = [simulate(count // 20, rng, prefix + name, {name: kind}) for name, kind in wave_kinds.items()]
        return pl.concat([simulate(count - count // 10, rng, prefix, OLD_KINDS), *fraud])[rng.permutation(count)]

    payments = pl.concat([simulate(32_000, rng, "calm", OLD_KINDS), wave(8000, "wave")])
    rows = scored_rows(champion, payments)
    reported = np.flatnonzero((payments["truth"] == "fraud").to_numpy() & (rng.random(len(rows)) < 0.2))
    dataset = RefitDataset(
        champion.schema, rows, joined(rows, reported, "fraud"), champion.description.examples, EARLIER
    )
    challenger, decision = train_challenger(champion, dataset, AlertBudget(), 0, lambda done: None)

    later = wave(8000, "later")
    later = later.with_columns(alert=scored_rows(challenger, later).facts["kind"] > 0)
    assert decision.outcome == "passed"
    assert min(later.filter(kind=name)["alert"].mean() for name in wave_kinds) > 0.8
    assert later.filter(kind="ordinary")["alert"].mean() < 0.005
    assert challenger.description.examples == champion.description.examples


@pytest.mark.parametrize(("surge", "calm_share"), [(0, 1), (0.1, 0.9), (0.4, 0.6), (0.7, 1)])
def test_a_surge_is_a_wave_until_it_fills_half_the_window(surge, calm_share):
    rng = np.random.default_rng(0)
    score, late = rng.random(100_000), np.arange(100_000) >= 100_000 * (1 - surge)
    found = outside_surges(score + (late & (rng.random(100_000) < 0.05)), 0.005)
    assert found.mean() == pytest.approx(calm_share, abs=0.02)
    assert found[~late].all()


def test_held_out_events_are_never_taught_and_no_event_is_taught_twice():
    rows = numbered_rows(range(2000))
    verdicts = joined(rows, range(100), "fraud") + joined(numbered_rows(range(5000, 5100)), range(100), "legit")
    dataset = RefitDataset(Schema(numbers=("amount",)), rows, verdicts, no_examples(1), EARLIER)
    features, labels, traffic = dataset.training_set(np.arange(2000) < 1500)

    numbers = np.array([*range(1500), *range(5000, 5100)])
    held_out, taught = is_held_out(hash_ids(numbered_rows(numbers).ids)), features.numbers[:, 0]
    assert sorted(taught) == list(numbers[~held_out])
    assert sorted(dataset.held_out.features.numbers[:, 0]) == [n for n in numbers[held_out] if not 100 <= n < 5000]
    assert ((labels == Label.FRAUD) == (taught < 100)).all()
    assert (traffic == (taught < 5000)).all()


def test_labels_from_an_older_schema_serve_without_the_new_field_giving_them_away():
    values = np.random.default_rng(0).normal(size=(3, 2000)).astype("<f4")
    rows = numbered_rows(range(2000), a=values[0], b=values[1], added=values[2])
    older = [verdict(f"old-{n}", stage="joined", values={"a": 7.0, "b": 8.0, "dropped": 1.0}) for n in range(400)]
    alien = [verdict(f"alien-{n}", stage="joined", values={"a": 7.0, "b": "text"}) for n in range(400)]
    dataset = RefitDataset(Schema(numbers=("a", "b", "added")), rows, older + alien, no_examples(3), EARLIER)
    features, labels, _ = dataset.training_set(np.ones(2000, bool))
    fraud = features.numbers[labels == Label.FRAUD]
    assert len(fraud) + len(dataset.held_out.labels) == 400
    assert (fraud[:, :2] == [7, 8]).all()
    assert (fraud[:, 2].mean(), fraud[:, 2].std()) == pytest.approx((0, 1), abs=0.2)


def test_a_refit_keeps_the_champions_budget_unless_the_settings_state_one(model):
    calibration = model.detector.description.calibration.model_copy(update={"budget": AlertBudget(rate=0.02)})
    champion = model.detector.description.model_copy(update={"calibration": calibration})
    assert refit_budget(AlertSettings(), champion).rate == 0.02
    assert refit_budget(AlertSettings(rate=0.005), champion).rate == 0.005
