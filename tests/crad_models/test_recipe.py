import numpy as np
import pytest
import torch

from crad_models import Label
from crad_models.encoding import Encoder
from crad_models.profiles import profile_number
from crad_models.recipe.codes import out_of_fold_log_lifts
from crad_models.recipe.distillation import soft_gad_loss, synthetic_rows
from crad_models.recipe.evidence import foretells_fraud
from crad_models.recipe.metric import column_weights
from crad_models.recipe.neighbours import are_inliers, log_ratio_and_distance


def labelled(fraud):
    return np.where(fraud, Label.FRAUD, Label.UNLABELLED).astype(np.int8)


def test_the_soft_loss_is_gads_two_terms_weighted_by_the_odds():
    loss = soft_gad_loss(torch.tensor([7.92, 0.49]), odds=torch.tensor([4.0, 0.5]))
    assert loss.item() == pytest.approx(((2 + 1 / 2) + (1 + 1)) / 2)


def test_a_training_row_is_scored_like_a_new_one_not_as_its_own_neighbour():
    torch.manual_seed(0)
    ordinary, fraud = torch.randn(600, 8), torch.randn(300, 8) + 2

    def ratio(rows):
        return log_ratio_and_distance(rows, ordinary, fraud)[:, 0].mean().item()

    new_ordinary, new_fraud = (ratio(torch.randn(600, 8) + shift) for shift in (0, 2))
    assert new_fraud > new_ordinary + 1
    assert ratio(ordinary) == pytest.approx(new_ordinary, abs=0.06)
    assert ratio(fraud) == pytest.approx(new_fraud, abs=0.06)


def test_the_column_on_which_fraud_differs_weighs_most():
    torch.manual_seed(0)
    profile = profile_number(np.zeros(1, np.float32), labelled([False]), ramps=1)
    ordinary, fraud = torch.randn(500, 4), torch.randn(50, 4) + torch.tensor([0, 3, 0, 0])
    weights = column_weights(ordinary, fraud, Encoder([profile] * 4, [], torch.device("cpu")))
    assert weights[1] > 3 * weights[[0, 2, 3]].max()


def test_with_no_fraud_known_a_far_cluster_is_set_aside_though_it_is_tight():
    torch.manual_seed(0)
    rows = torch.randn(1000, 3)
    rows[::25] = rows[::25] / 100 + 8
    kept = rows[are_inliers(rows)]
    assert len(kept) == 850
    assert kept.max() < 5


def test_synthetic_rows_keep_each_fields_inputs_together():
    torch.manual_seed(0)
    made = synthetic_rows(torch.zeros(5, 3), torch.ones(5, 3), field_of_input=torch.tensor([0, 1, 0]), count=1000)
    assert len(made) == 1000
    assert torch.equal(made[:, 0], made[:, 2])
    assert (made[:, 0] != made[:, 1]).any()


def test_a_values_lift_in_training_leaves_out_the_fraud_of_its_own_stretch_of_time():
    row = np.arange(10_000)
    places, position = row % 100, row / len(row)
    burst, steady = (places == 1) & (position < 0.2), (places == 2) & (row % 500 == 2)
    lifts = out_of_fold_log_lifts(places, labelled(burst | steady), position)
    assert lifts[burst].max() <= 0
    assert lifts[steady].min() > 2


def test_a_feature_foretells_fraud_only_if_it_does_within_each_group():
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=20_000)
    labels, values = labelled(rng.random(20_000) < 0.05 * groups), groups + rng.normal(size=20_000)
    assert foretells_fraud(values, labels)
    assert not foretells_fraud(values, labels, groups)
