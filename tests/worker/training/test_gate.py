"""The gate on made-up scores. Ordinary traffic scores from 0 to 1, evenly, so 0.995 is the cut-off."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from worker.training.gate import Gate
from worker.training.hold_out import FraudGroups, GroupScores, HoldOutScores

RATE, HIT, NEAR, MISS = 0.005, 2.0, 0.99, 0.5


def graded(scores, cutoff=1 - RATE):
    scores = np.asarray(scores, np.float32)
    return GroupScores(scores, scores > cutoff)


def runs(*pairs):
    return [score for count, score in pairs for _ in range(count)]


def trial(fraud, seed, cleared=(), wave=0, cutoff=1 - RATE, knows_fraud=True):
    traffic = np.random.default_rng(seed).permutation(np.linspace(0, 1, 40_000))
    recent = [*traffic[:8000], *[HIT] * wave]
    return HoldOutScores(*(graded(each, cutoff) for each in (traffic, recent, fraud, cleared)), knows_fraud)


def rule(champion, challenger, alerted=0, missed=0, examples=0):
    """The fraud is, in order: held out and alerted on, held out and missed, from the training file."""
    kind = np.repeat([0, 1, 2], [alerted, missed, examples])
    return Gate(champion, challenger, FraudGroups(kind < 2, kind == 1, kind == 2), RATE).rule()


def test_a_challenger_that_finds_missed_fraud_wins_though_it_catches_fewer_labels():
    champion = trial(runs((200, HIT), (14, MISS)), 0)
    challenger = trial(runs((180, HIT), (20, NEAR), (13, HIT), (1, MISS)), 1)
    assert challenger.fraud.alert.sum() < champion.fraud.alert.sum()
    decision = rule(champion, challenger, alerted=200, missed=14)
    assert decision.outcome == "passed"
    figures = {each.name: (each.of, each.champion, each.challenger) for each in decision.figures}
    assert figures["held-out fraud that was missed"] == (14, 0, pytest.approx(13 / 14))
    assert figures["held-out fraud that had alerted"] == (200, 1, 0.9)


def test_the_same_loss_with_nothing_found_is_refused():
    champion, challenger = trial(runs((200, HIT), (14, MISS)), 0), trial(runs((180, HIT), (20, NEAR), (14, MISS)), 1)
    assert rule(champion, challenger, alerted=200, missed=14)[:2] == (
        "refused",
        "it is worse: it catches less of the known fraud at the same alert rate",
    )


def test_a_collapsed_model_is_refused_though_rounding_noise_ranks_perfectly():
    sound = trial(runs((50, HIT)), 1)
    flat = HoldOutScores(*(replace(each, score=3 + 1e-5 * each.score) for each in list(vars(sound).values())[:4]), True)
    assert roc_auc_score(runs((40_000, 0), (50, 1)), [*flat.calm.score, *flat.fraud.score]) > 0.99
    decision = rule(trial(runs((50, MISS)), 0), flat, missed=50)
    assert (decision.outcome, "collapsed" in decision.reason) == ("refused", True)


@pytest.mark.parametrize(
    ("challenger", "words"),
    [
        (trial(runs((49, HIT), (1, np.nan)), 1), "not finite"),
        (trial(runs((49, HIT), (1, np.inf)), 1), "not finite"),
        (trial(runs((50, HIT)), 1, cutoff=0.98), "2.000% of calm traffic"),
        (trial(runs((50, HIT)), 1, cutoff=0.9995), "0.050% of calm traffic"),
    ],
)
@pytest.mark.parametrize("knows_fraud", [True, False])
def test_a_broken_model_is_refused_however_much_it_catches(challenger, words, knows_fraud):
    decision = rule(trial(runs((50, MISS)), 0, knows_fraud=knows_fraud), challenger, missed=50)
    assert (decision.outcome, words in decision.reason) == ("refused", True)


@pytest.mark.parametrize(("found", "outcome"), [(HIT, "passed"), (MISS, "refused")])
def test_a_flood_of_recent_alerts_passes_only_if_labels_show_it_to_be_fraud(found, outcome):
    champion, challenger = trial(runs((20, MISS)), 0), trial(runs((20, found)), 1, wave=800)
    assert rule(champion, challenger, missed=20).outcome == outcome


@pytest.mark.parametrize(("knows_fraud", "outcome"), [(True, "kept"), (False, "passed")])
@pytest.mark.parametrize("missed", [0, 4])
def test_with_too_little_evidence_only_a_champion_that_knows_no_fraud_is_replaced(knows_fraud, outcome, missed):
    champion = trial(runs((missed, MISS)), 0, knows_fraud=knows_fraud)
    assert rule(champion, trial(runs((missed, HIT)), 1), missed=missed).outcome == outcome


def test_many_new_labels_cannot_outvote_the_fraud_that_was_known_before():
    champion, challenger = trial(runs((500, MISS), (40, HIT)), 0), trial(runs((500, HIT), (30, MISS), (10, HIT)), 1)
    decision = rule(champion, challenger, missed=500, examples=40)
    assert (decision.outcome, "may be wrong" in decision.reason) == ("refused", True)


def test_random_events_labelled_fraud_are_no_reason_to_change():
    noise = np.random.default_rng(2).random(20_000)
    champion, challenger = trial([*[MISS] * len(noise), *[HIT] * 40], 0), trial([*noise, *[HIT] * 40], 1)
    assert challenger.fraud.alert.sum() > 2 * champion.fraud.alert.sum()
    assert rule(champion, challenger, missed=len(noise), examples=40).outcome == "kept"


@pytest.mark.parametrize(("cleared", "outcome"), [(MISS, "passed"), (HIT, "kept")])
def test_verdicts_on_the_champions_alerts_alone_can_improve_it(cleared, outcome):
    champion, challenger = trial(runs((30, HIT)), 0, runs((30, HIT))), trial(runs((30, HIT)), 1, runs((30, cleared)))
    assert rule(champion, challenger, alerted=30).outcome == outcome


@pytest.mark.parametrize(("cleared", "outcome"), [(200, "passed"), (0, "refused")])
def test_a_champion_over_budget_is_recalibrated_only_if_its_extra_alerts_are_false(cleared, outcome):
    fraud, false = runs((20, HIT), (20, NEAR)), runs((cleared, NEAR))
    assert rule(trial(fraud, 0, false, cutoff=0.95), trial(fraud, 1, false), alerted=40).outcome == outcome


def test_noise_labels_do_not_replace_a_champion_that_knows_no_fraud():
    noise = np.random.default_rng(2).random((2, 75))
    decision = rule(trial(noise[0], 0, knows_fraud=False), trial(noise[1], 1), missed=75)
    assert (decision.outcome, "no better than chance" in decision.reason) == ("kept", True)


@pytest.mark.parametrize(("cutoff", "outcome"), [(1.5, "passed"), (1 - RATE, "refused")])
def test_a_silent_champion_is_not_protected_by_fraud_that_is_no_longer_there(cutoff, outcome):
    champion = trial(runs((40, MISS), (100, HIT)), 0, cutoff=cutoff)
    challenger = trial(runs((10, HIT), (30, NEAR), (100, MISS)), 1)
    assert rule(champion, challenger, missed=40, examples=100).outcome == outcome
