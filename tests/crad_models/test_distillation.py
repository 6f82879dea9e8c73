import math

import numpy as np
import pytest
import torch

from crad_models.blends import blends
from crad_models.distillation import soft_gad_loss
from crad_models.encoding import Encoder
from crad_models.levelling import fraud_stretch, levelled, sure_level
from crad_models.neighbours import Neighbours
from crad_models.profiles import profile_number


def test_the_soft_loss_is_gads_two_terms_weighted_by_the_odds():
    loss = soft_gad_loss(torch.tensor([7.92, 0.49]), odds=torch.tensor([4.0, 0.5]))
    assert loss.item() == pytest.approx(((2 + 1 / 2) + (1 + 1)) / 2)


def test_a_training_row_is_graded_like_a_new_one_not_as_its_own_neighbour():
    torch.manual_seed(0)
    encoder = Encoder([profile_number(np.zeros(1, np.float32), np.ones(1, bool))] * 8, [], torch.device("cpu"))
    ordinary, fraud = torch.randn(600, 8), torch.randn(300, 8) + 2
    neighbours = Neighbours(ordinary, fraud, encoder)
    new_ordinary, new_fraud = (neighbours.log_ratio(torch.randn(600, 8) + shift).mean().item() for shift in (0, 2))
    assert new_fraud > new_ordinary + 1
    assert neighbours.log_ratio(ordinary, are_ordinary=True).mean().item() == pytest.approx(new_ordinary, abs=0.06)
    assert neighbours.log_ratio(fraud, are_fraud=True).mean().item() == pytest.approx(new_fraud, abs=0.06)


def test_blends_keep_each_fields_columns_together():
    torch.manual_seed(0)
    made = blends(torch.zeros(5, 3), torch.ones(5, 3), field_of_column=torch.tensor([0, 1, 0]), count=1000)
    assert len(made) == 1000
    assert torch.equal(made[:, 0], made[:, 2])
    assert (made[:, 0] != made[:, 1]).any()


def test_the_stretch_of_fraud_ends_soon_after_the_known_fraud_does():
    known = (torch.arange(10_000) % 4 == 3) & (torch.arange(10_000) < 400)
    assert 400 <= fraud_stretch(known) < 500
    assert fraud_stretch(torch.arange(10_000) < 2) == 0


def test_the_top_is_levelled_only_if_sure_fraud_overflows_the_budget():
    traffic, fraud = torch.cat([torch.linspace(5, 15, 300), torch.zeros(9600)]), torch.linspace(5, 15, 100)
    assert 5 < sure_level(traffic, fraud, alert_rate=0.005) < 10
    assert sure_level(traffic, fraud, alert_rate=0.02) is None
    assert levelled(torch.tensor([1, 6, 11, math.inf]), level=6).tolist() == [1, 6, 5, 4.5]
