import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.optim.optimizer import register_optimizer_step_pre_hook

from crad_models import Gad, ModelError
from crad_models.gad import centre, compact_loss, is_easy, marginal_rows, objective, target_loss
from crad_models.networks import forward, perceptron, squared_norm

C, A = torch.tensor([1.0, 0.0]), torch.tensor([3.0, 0.0])
POOL = torch.tensor([[1.0, 1.0], [3.0, 1.0]])  # 1 and 5 from c, squared
AUXILIARY = torch.tensor([[3.0, 0.0]])  # 4 from c
TARGETS = torch.tensor([[5.0, 0.0], [1.0, -1.0]])  # 16 from c and 4 from a; 1 from c


def test_compact_loss_weighs_the_auxiliary_set_by_eta():
    assert compact_loss(POOL, AUXILIARY, C, eta=10) == 1 + 5 + 10 * 4


def test_only_easy_targets_are_pushed_from_the_second_centre():
    assert is_easy(TARGETS, C, A).tolist() == [True, False]
    assert target_loss(TARGETS, C, A).item() == pytest.approx(1 / 16 + 1 / 4 + 1, rel=1e-5)


def test_objective_divides_by_all_rows():
    assert objective(POOL, AUXILIARY, TARGETS, C, A, eta=10).item() == pytest.approx((46 + 1.3125) / 5, rel=1e-5)


@pytest.mark.parametrize("mixup", [0.0, 0.5])
def test_mixup_shows_the_network_targets_between_the_labelled_ones(mixup):
    seen = []
    network = perceptron(1, 2)
    network.register_forward_pre_hook(lambda _, rows: seen.append(rows[0]))
    model = Gad(network=network, pretraining_steps=0, steps=5, target_mixup=mixup, random_state=0)
    model.fit([[0.0]] * 8 + [[10.0], [20.0]], [None] * 8 + ["fraud"] * 2)
    assert ((torch.cat(seen) - 15).abs() < 4).any() == bool(mixup)


def test_a_target_as_far_out_as_the_second_centre_is_easy():
    assert is_easy(torch.tensor([[1.0, 2.0], [1.0, 1.99]]), C, A).tolist() == [True, False]


def test_with_one_centre_targets_are_pushed_from_c_alone():
    assert target_loss(TARGETS, C, None).item() == pytest.approx(1 / 16 + 1, rel=1e-5)


def test_the_centre_is_the_mean_kept_off_zero():
    embedded = torch.tensor([[1.0, 0.04, -0.1, -3.0], [2.0, 0.0, 0.0, 1.0]])
    assert centre(embedded).tolist() == pytest.approx([1.5, 0.1, -0.1, -1])


@pytest.mark.parametrize(("share", "expected"), [(0.5, [20, 40]), (0, [20])])
def test_marginal_rows_are_the_farthest(share, expected):
    pool = torch.tensor([[10.0], [20.0], [30.0], [40.0]])
    assert marginal_rows(pool, torch.tensor([1.0, 9.0, 2.0, 5.0]), share).flatten().tolist() == expected


NORMAL, FRAUD, LOW_RISK = (0, 0, 0, 0), (2, 2, 0, 0), (0, 0, 4, 4)


def cloud(count, middle, seed=0):
    return (np.random.default_rng(seed).normal(size=(count, 4)) * 0.3 + middle).astype(np.float32)


X = np.concatenate([cloud(1000, NORMAL), cloud(20, FRAUD), cloud(20, LOW_RISK)])
Y = [None] * 1000 + ["fraud"] * 20 + ["low_risk"] * 20


def quick(**parameters):
    return Gad(**{"widths": (32, 16), "pretraining_steps": 20, "steps": 20, "random_state": 0} | parameters)


def test_low_risk_labels_let_that_kind_pass_and_con_catches_it():
    normal, fraud, low_risk = (cloud(200, middle, seed=1) for middle in (NORMAL, FRAUD, LOW_RISK))
    f_partial, s_partial, con = (
        quick(variant=variant, steps=200, learning_rate=3e-3).fit(X, Y).decision_function
        for variant in ("f-partial", "s-partial", "con")
    )

    def low_risk_alerts(score):
        return (score(low_risk) > np.quantile(score(fraud), 0.05)).mean()

    assert all(score(fraud).min() > np.quantile(score(normal), 0.99) for score in (f_partial, s_partial, con))
    assert low_risk_alerts(f_partial) == 0
    assert low_risk_alerts(con) > 0.95
    assert np.median(f_partial(low_risk)) < np.median(s_partial(low_risk)) / 5


@pytest.mark.parametrize(("rows", "variant"), [(1040, "f-partial"), (1020, "s-partial")])
def test_auto_takes_the_variant_from_the_labels(rows, variant):
    auto = quick().fit(X[:rows], Y[:rows])
    assert auto.variant_ == variant
    np.testing.assert_array_equal(auto.decision_function(X), quick(variant=variant).fit(X, Y).decision_function(X))


@pytest.mark.parametrize(("variant", "rows", "missing"), [("f-partial", 1020, "low_risk"), ("con", 1000, "fraud")])
def test_a_variant_without_its_labels_is_declined(variant, rows, missing):
    with pytest.raises(ModelError, match=f"{variant} needs rows labelled {missing}"):
        quick(variant=variant).fit(X[:rows], Y[:rows])


def test_the_second_centre_acts_in_training_and_the_score_is_the_distance_to_c():
    dual, single = (quick(dual_centre=dual, variant="s-partial").fit(X, Y) for dual in (True, False))
    assert torch.equal(dual.c_, single.c_)
    assert not np.array_equal(dual.decision_function(X), single.decision_function(X))
    distances = np.square(dual.transform(X) - dual.c_.cpu().numpy()).sum(axis=1)
    np.testing.assert_allclose(dual.decision_function(X), distances, rtol=1e-5)


def test_with_no_labels_it_ranks_outliers_first():
    assert roc_auc_score(np.arange(1040) >= 1000, quick().fit(X[:1000]).decision_function(X)) > 0.95


def test_the_folded_network_gives_the_same_scores():
    gad = quick(device="cpu").fit(X, Y)
    folded = squared_norm(forward(gad.folded(), torch.from_numpy(X)))
    np.testing.assert_allclose(folded, gad.decision_function(X), rtol=1e-3, atol=1e-4)


def test_a_callers_network_is_not_folded_as_if_it_were_ours():
    with pytest.raises(ModelError, match="only the default network"):
        quick(network=perceptron(4, 3)).fit(X, Y).folded()


@pytest.mark.parametrize(("decay", "expected"), [(True, [0.1, 0.075, 0.025]), (False, [0.1, 0.1, 0.1])])
def test_the_learning_rate_decays_unless_told_not_to(decay, expected):
    rates = []
    with register_optimizer_step_pre_hook(lambda optimiser, *_: rates.append(optimiser.param_groups[0]["lr"])):
        quick(pretraining_steps=0, steps=3, learning_rate=0.1, cosine_decay=decay).fit(X, Y)
    assert rates == pytest.approx(expected)
