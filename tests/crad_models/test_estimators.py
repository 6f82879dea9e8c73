"""The habits that `Gad` and `CrGan` share."""

import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from crad_models import CrGan, Gad, Label, ModelError
from crad_models.selection import auprc, auroc

GAD = Gad(widths=(8, 4), pretraining_steps=3, steps=6, steps_per_epoch=4, random_state=0)
CRGAN = CrGan(hidden=8, latent=2, steps=6, steps_per_epoch=4, random_state=0)


def sample(seed):
    rows = np.random.default_rng(seed).normal(size=(120, 3))
    rows[:20] += 1
    return rows, np.arange(120) < 20


X, FRAUD = sample(0)


@pytest.fixture(params=[GAD, CRGAN], ids=["gad", "crgan"])
def estimator(request):
    return clone(request.param)


def scores(estimator, rows=X, labels=FRAUD):
    return estimator.fit(rows, labels).decision_function(X)


def test_a_seed_decides_the_fit_and_leaves_the_callers_randomness_alone(estimator):
    state = torch.get_rng_state()
    first, again, other, free, free_again = (
        scores(estimator.set_params(random_state=seed)).tolist() for seed in (1, np.int64(1), 2, None, None)
    )
    assert first == again != other
    assert free != free_again
    assert torch.equal(state, torch.get_rng_state())


def test_a_clone_is_unfitted_and_a_pickle_scores_alike(estimator):
    expected = scores(estimator)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).decision_function(X), expected)
    assert clone(estimator).get_params() == estimator.get_params()
    with pytest.raises(ModelError, match="not fitted"):
        clone(estimator).decision_function(X)


def test_it_works_in_a_pipeline_and_a_grid_search(estimator):
    search = GridSearchCV(
        make_pipeline(StandardScaler(), estimator),
        {f"{type(estimator).__name__.lower()}__steps": np.array([1, 3])},
        scoring=lambda model, rows, truth: roc_auc_score(truth, model.decision_function(rows)),
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(X, FRAUD)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.decision_function(X).shape == (120,)


def test_the_repr_shows_what_was_set():
    assert repr(Gad(variant="con", eta=2)) == "Gad(variant='con', eta=2)"


def test_rows_and_labels_may_come_in_any_usual_form(estimator):
    expected = scores(estimator)
    for rows, labels in [
        (X.tolist(), ["fraud" if fraud else None for fraud in FRAUD]),
        (torch.tensor(X, requires_grad=True), np.where(FRAUD, Label.FRAUD, Label.UNLABELLED)),
        (np.asfortranarray(X), ["fraud" if fraud else np.nan for fraud in FRAUD]),
    ]:
        np.testing.assert_array_equal(scores(estimator, rows, labels), expected)
    assert estimator.decision_function(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("rows", "labels", "message"),
    [
        (X[:, 0], None, "reshape"),
        ([["a", "b"]], None, "table of numbers"),
        ([[0, 1], [2, np.nan]], None, r"X\[1, 1\] is missing"),
        ([[0, 1e39], [2, 3]], None, r"X\[0, 1\]"),
        (X, FRAUD[:5], "each of the 120 rows"),
        (X, FRAUD.astype(int), "pass `y == 1`"),
        (X, ["Fraud"] * 120, "y holds 'Fraud'"),
        (X, ["fraud"] * 120, "only 0 rows are unlabelled"),
        (X * 1e30, FRAUD, "diverged"),
    ],
)
def test_bad_data_is_declined_with_the_mend(estimator, rows, labels, message):
    with pytest.raises(ModelError, match=message):
        estimator.fit(rows, labels)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"steps": 0}, "steps=0 cannot be used: it should be greater than 0"),
        ({"steps": "5"}, "steps='5'"),
        ({"learning_rate": np.nan}, "learning_rate=nan"),
        ({"epochs": 3}, "no parameter 'epochs'"),
        ({"device": "gpu"}, "device='gpu'"),
    ],
)
def test_a_bad_parameter_is_named(estimator, parameters, message):
    with pytest.raises(ModelError, match=message):
        estimator.set_params(**parameters).fit(X, FRAUD)


def test_rows_of_another_width_and_a_one_sided_validation_split_are_declined(estimator):
    with pytest.raises(ModelError, match="X has 2 features, and the training rows have 3"):
        estimator.fit(X, FRAUD).decision_function(X[:, :2])
    with pytest.raises(ModelError, match="0 rows to catch"):
        estimator.fit(X, FRAUD, validation=(X[20:], FRAUD[20:]))


def test_the_epoch_that_ranks_the_validation_split_best_is_kept(estimator):
    rows, truth = sample(1)
    metric = average_precision_score if isinstance(estimator, Gad) else roc_auc_score
    estimator.set_params(steps=40, learning_rate=0.02)
    histories = []
    for wanted in (truth, ~truth):  # Training cannot help both, so one of them peaks before the end.
        history = estimator.fit(X, FRAUD, validation=(rows, wanted)).validation_scores_
        assert metric(wanted, estimator.decision_function(rows)) == pytest.approx(max(history), abs=1e-3)
        histories.append(history)
    assert len(histories[0]) == 10
    assert any(max(history) > history[-1] + 0.005 for history in histories)


def test_the_validation_metrics_agree_with_scikit_learn_on_ties():
    truth, values = torch.arange(200) < 30, torch.tensor(np.random.default_rng(0).integers(8, size=200))
    assert auroc(values[~truth], values[truth]) == pytest.approx(roc_auc_score(truth, values))
    assert auprc(values[~truth], values[truth]) == pytest.approx(average_precision_score(truth, values))


def own(inputs, outputs):
    layers = nn.Unflatten(1, (1, inputs)), nn.Conv1d(1, 2, 1), nn.BatchNorm1d(2), nn.Dropout(), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(2 * inputs, outputs))


@pytest.mark.parametrize(
    ("template", "name", "shape"),
    [
        (GAD, "network", (3, 5)),
        (CRGAN, "encoder", (3, 5)),
        (CRGAN, "generator", (2, 3)),
        (CRGAN, "discriminator", (5, 1)),
        (CRGAN, "pair_discriminator", (6, 1)),
    ],
)
def test_a_copy_of_the_callers_network_is_trained(template, name, shape):
    network = own(*shape)
    before = deepcopy(network.state_dict())
    fitted = replace(template, **{name: network}).fit(X, FRAUD)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert not torch.equal(getattr(fitted, f"{name}_")[-1].weight.cpu(), network[-1].weight)
    np.testing.assert_allclose(fitted.decision_function(X[:1]), fitted.decision_function(X)[:1], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (replace(GAD, network=nn.Linear(7, 2)), r"network must take one tensor of shape \(rows, 3\)"),
        (replace(GAD, network=nn.Identity()), "no weights"),
        (replace(GAD, decoder=nn.Linear(4, 9)), r"decoder must give a tensor of shape \(rows, 3\)"),
        (replace(CRGAN, discriminator=nn.Linear(5, 2)), r"discriminator must give a tensor of shape \(rows, 1\)"),
    ],
)
def test_a_network_that_does_not_fit_the_rows_is_named(broken, message):
    with pytest.raises(ModelError, match=message):
        broken.fit(X, FRAUD)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_it_trains_on_a_gpu_where_there_is_one(estimator):
    assert np.isfinite(estimator.fit(X, FRAUD, validation=sample(1)).decision_function(X)).all()
    assert estimator.device_.type == "cuda"
