import numpy as np
import pytest
import torch

from crad_models import ModelError
from crad_models.crgan import CrGan, Verdicts, adapt_flip, discriminator_loss, flip_limit, generator_loss

D = Verdicts(*(torch.tensor([value]) for value in (0.5, 0.9, 0.4, 0.2)))


def test_equation_14():
    real, fake, flipped = 0.25 * 0.25 + 0.75 * 0.01, 0.4 * 0.16 + 0.6 * 0.04, 0.64 + 0.81
    loss = discriminator_loss(D, lam=0.75, beta=0.6, gamma=0.1)
    assert loss.item() == pytest.approx(0.9 * (real + fake) + 0.1 * flipped)


def test_equation_10_and_its_mirror():
    assert generator_loss(D, lam=0.75, beta=0.6).item() == pytest.approx(0.75 * 0.16 + 0.4 * 0.01 + 0.6 * 0.09)


def test_the_flip_rate_follows_overfitting_and_stays_within_theorem_3_2():
    limit = flip_limit(lam=0.6, beta=0.6, normal_share=0.9)
    assert limit == pytest.approx(0.56 / 1.6)
    assert adapt_flip(0.10, overfit=0.9, tau=0.8, step=0.05, limit=limit) == pytest.approx(0.15)
    assert adapt_flip(0.02, overfit=0.7, tau=0.8, step=0.05, limit=limit) == 0
    assert adapt_flip(0.33, overfit=0.9, tau=0.8, step=0.05, limit=limit) < limit


def test_weights_that_break_the_theorem_are_refused():
    with pytest.raises(ModelError, match="raise beta"):
        CrGan(lam=0, beta=0.1, normal_share=0.5).fit(torch.zeros(3, 2), [None, None, "fraud"])


def test_it_finds_the_contamination_from_a_few_labels_and_scores_the_unknown():
    torch.manual_seed(0)
    normal, hidden, known = torch.randn(2000, 4) * 0.4, torch.randn(60, 4) * 0.3 + 2, torch.randn(10, 4) * 0.3 + 2
    labels = ["legit"] * 20 + [None] * 2040 + ["fraud"] * 10
    gan = CrGan(steps=400, cycle_weight=10, random_state=0).fit(torch.cat([normal, hidden, known]), labels)
    assert np.median(gan.normality(hidden)) < np.quantile(gan.normality(normal), 0.01)
    unknown = torch.randn(50, 4) * 0.3 + torch.tensor([3, -3, 3, -3])
    assert gan.decision_function(unknown).min() > np.quantile(gan.decision_function(normal), 0.99)
