import math

import numpy as np
import pytest
import torch

from crad_models.blends import blends, jittered
from crad_models.distillation import second_centre_loss, soft_gad_loss
from crad_models.encoding import Encoder
from crad_models.features import Features
from crad_models.forest import Forest
from crad_models.levelling import fraud_stretch, levelled, sure_level
from crad_models.metric import Metric, learned_metric
from crad_models.neighbours import Neighbours, without_outliers
from crad_models.profiles import profile_number


def test_the_soft_loss_is_gads_two_terms_weighted_by_the_odds():
    loss = soft_gad_loss(torch.tensor([7.92, 0.49]), odds=torch.tensor([4.0, 0.5]))
    assert loss.item() == pytest.approx(((2 + 1 / 2) + (1 + 1)) / 2)


def test_the_second_centre_pushes_only_the_easy_targets():
    offsets, a = torch.tensor([[2.0, 2], [2, 1]]), torch.tensor([2.0, 0])
    loss = second_centre_loss(offsets, odds=torch.tensor([50.0, 3]), a=a)
    assert loss.item() == pytest.approx((1 / (4 / 50 + 0.12) + 0) / 2)


def test_a_training_row_is_graded_like_a_new_one_not_as_its_own_neighbour():
    torch.manual_seed(0)
    ordinary, fraud = torch.randn(600, 8), torch.randn(300, 8) + 2
    neighbours = Neighbours(ordinary, fraud, Metric.of_columns(torch.ones(8)))

    def ratio(rows, **own):
        return neighbours.log_distance_and_ratio(rows, **own)[1].mean().item()

    new_ordinary, new_fraud = (ratio(torch.randn(600, 8) + shift) for shift in (0, 2))
    assert new_fraud > new_ordinary + 1
    assert ratio(ordinary, are_ordinary=True) == pytest.approx(new_ordinary, abs=0.06)
    assert ratio(fraud, are_fraud=True) == pytest.approx(new_fraud, abs=0.06)


def test_the_forest_finds_a_threshold_among_noise():
    torch.manual_seed(0)
    rows, fresh = torch.rand(2000, 6), torch.rand(1000, 6)
    shares = Forest(rows[rows[:, 3] < 0.9], rows[rows[:, 3] >= 0.9], trees=16).fraud_share(fresh)
    assert shares[fresh[:, 3] > 0.92].min() > 0.7
    assert shares[fresh[:, 3] < 0.88].max() < 0.3


def test_the_forest_does_not_grade_a_row_by_its_own_label():
    torch.manual_seed(0)
    ordinary, fraud = torch.randn(700, 4), torch.randn(200, 4)
    forest = Forest(ordinary, fraud, trees=32)
    fresh = forest.fraud_share(torch.randn(1000, 4)).mean().item()
    assert forest.fraud_share(fraud).mean() > fresh + 0.1
    assert forest.fraud_share(fraud, are_fraud=True).mean().item() == pytest.approx(fresh, abs=0.03)
    assert forest.fraud_share(ordinary, are_ordinary=True).mean().item() == pytest.approx(fresh, abs=0.03)


def test_the_metric_stretches_the_direction_that_a_score_relies_on():
    torch.manual_seed(0)
    encoder = Encoder([profile_number(np.zeros(1, np.float32), np.ones(1, bool))] * 4, [], torch.device("cpu"))
    ordinary, fraud = torch.randn(500, 4), torch.randn(50, 4)
    metric = learned_metric(lambda rows: rows @ torch.tensor([1, -1, 0.1, 0]), torch.ones(4), ordinary, fraud, encoder)
    along, across, aside = metric(torch.tensor([[1.0, -1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1]])).norm(dim=1)
    assert along > 1.2 * across > 3 * aside


def test_with_no_fraud_known_a_far_cluster_is_set_aside_though_it_is_tight():
    torch.manual_seed(0)
    rows = torch.randn(1000, 3)
    rows[::25] = rows[::25] / 100 + 8
    kept, outliers = without_outliers(rows, Metric.of_columns(torch.ones(3)))
    assert (len(kept), len(outliers)) == (850, 150)
    assert kept.max() < 5


def test_blends_keep_each_fields_columns_together():
    torch.manual_seed(0)
    made = blends(torch.zeros(5, 3), torch.ones(5, 3), field_of_column=torch.tensor([0, 1, 0]), count=1000)
    assert len(made) == 1000
    assert torch.equal(made[:, 0], made[:, 2])
    assert (made[:, 0] != made[:, 1]).any()


def test_a_jittered_row_is_encoded_as_an_event_with_its_numbers_would_be():
    torch.manual_seed(0)
    numbers = np.random.default_rng(0).lognormal(size=(300, 2))
    encoder = Encoder([profile_number(column, np.ones(300, bool)) for column in numbers.T], [], torch.device("cpu"))
    rows = encoder(Features(numbers))
    torch.testing.assert_close(encoder.with_numbers(rows.flip(0), rows[:, :2]), rows, atol=1e-4, rtol=0)
    assert (jittered(rows, rows, encoder)[:, :2] < rows[:, :2].min()).any()


def test_the_stretch_of_fraud_ends_soon_after_the_known_fraud_does():
    known = (torch.arange(10_000) % 4 == 3) & (torch.arange(10_000) < 400)
    assert 400 <= fraud_stretch(known) < 500
    assert fraud_stretch(torch.arange(10_000) < 2) == 0


def test_the_top_is_levelled_only_if_sure_fraud_overflows_the_budget():
    traffic, fraud = torch.cat([torch.linspace(5, 15, 300), torch.zeros(9600)]), torch.linspace(5, 15, 100)
    assert 5 < sure_level(traffic, fraud, alert_rate=0.005) < 10
    assert sure_level(traffic, fraud, alert_rate=0.02) is None
    assert sure_level(traffic[::10], fraud[::10], alert_rate=0.01) is None
    assert levelled(torch.tensor([1, 6, 8, math.inf]), level=6).tolist() == pytest.approx([1, 6, 5.6, 5.3])
