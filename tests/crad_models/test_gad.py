import pytest
import torch

from crad_models import Label
from crad_models.gad import Gad, compact_loss, is_easy, objective, target_loss
from crad_models.networks import forward, squared_norm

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


def cloud(count, *centre):
    return torch.randn(count, 4) * 0.3 + torch.tensor(centre)


def test_targets_score_above_labelled_low_risk_rows_that_are_farther_out():
    torch.manual_seed(0)
    rows = torch.cat([cloud(2000, 0, 0, 0, 0), cloud(20, 2, 2, 0, 0), cloud(20, 0, 0, 4, 4)])
    gad = Gad(steps=300, random_state=0).fit(rows, [None] * 2000 + [Label.FRAUD] * 20 + [Label.LOW_RISK] * 20)
    fraud, harmless = (torch.tensor(gad.decision_function(cloud(200, *at))) for at in ((2, 2, 0, 0), (0, 0, 4, 4)))
    assert fraud.quantile(0.02) > harmless.max()

    rows = cloud(50, 1, 1, 1, 1)
    torch.testing.assert_close(
        squared_norm(forward(gad.folded(), rows)), torch.tensor(gad.decision_function(rows)), rtol=1e-3, atol=1e-4
    )
