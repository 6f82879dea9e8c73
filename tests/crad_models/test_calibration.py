import numpy as np
import pytest

from crad_models import AlertBudget, AlertKind
from crad_models.calibration import calibrate

NO_FRAUD = np.zeros(0, np.float32)


def test_the_budget_is_split_between_target_and_novel_alerts():
    score, novelty = np.random.default_rng(0).lognormal(size=(2, 100_000)).astype(np.float32)
    kinds = calibrate(score, novelty, AlertBudget(rate=0.01, novel_share=0.2), NO_FRAUD).kinds(score, novelty)
    assert (kinds == AlertKind.TARGET).sum() == pytest.approx(800, abs=2)
    assert (kinds == AlertKind.NOVEL).sum() == pytest.approx(200, abs=2)


def test_risk_is_the_percentile():
    score = np.arange(10_001, dtype=np.float32)
    risk = calibrate(score, score, AlertBudget(), NO_FRAUD).risk(np.array([-5, 2500, 9990, 1e30], np.float32))
    np.testing.assert_allclose(risk, [0, 0.25, 0.999, 1], atol=1e-4)


def test_tied_scores_do_not_flood_the_alert_topic_even_with_rounding_noise():
    score = np.repeat(np.array([1, 2], np.float32), 500)
    calibration = calibrate(score, score, AlertBudget(), NO_FRAUD)
    assert not calibration.kinds(score * 1.000001, score * 1.000001).any()


def test_no_share_for_novelty_means_no_novel_alerts():
    score = np.arange(1000, dtype=np.float32)
    assert not calibrate(score, score, AlertBudget(novel_share=0), NO_FRAUD).kinds(score[:1], np.float32([1e9])).any()


def test_known_fraud_that_overflows_the_budget_leaves_the_novel_share_alone():
    score = np.arange(10_000, dtype=np.float32)
    kinds = calibrate(score, score, AlertBudget(rate=0.01), of_fraud=np.float32([9700])).kinds(score, score)
    assert np.flatnonzero(kinds == AlertKind.NOVEL).tolist() == list(range(9691, 9701))
    assert (kinds == AlertKind.TARGET).sum() == 90


def test_a_small_tie_at_the_top_alerts_even_beyond_the_budget():
    score = np.repeat(np.float32([1, 9]), [4950, 50])
    calibration = calibrate(score, score, AlertBudget(), of_fraud=score[-50:])
    assert calibration.alert_rate == np.mean(calibration.kinds(score, score) == AlertKind.TARGET) == 0.01


def test_neither_a_burst_nor_a_lull_sets_the_cut_off():
    score = np.random.default_rng(0).random(60_000).astype(np.float32)
    score[5000:5500] += 1
    score[-10_000:] /= 2
    calibration = calibrate(score, score, AlertBudget(novel_share=0), NO_FRAUD, times=np.arange(60_000.0))
    assert calibration.score_cutoff == pytest.approx(0.995, abs=0.001)
