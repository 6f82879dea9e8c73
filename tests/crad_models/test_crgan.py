import numpy as np
import pytest
import torch

from crad_models import CrGan, ModelError
from crad_models.crgan import (
    DiscriminatorOutputs,
    adapt_flip,
    cycle_loss,
    discriminator_loss,
    flip_limit,
    generator_loss,
    novelty,
    novelty_scale,
    overfitting,
)

D = DiscriminatorOutputs(*(torch.tensor([value]) for value in (0.5, 0.9, 0.4, 0.2)))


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


def test_overfitting_is_the_gap_between_the_labelled_sets():
    assert overfitting(D).item() == pytest.approx(0.9 - 0.2)
    assert overfitting(D._replace(normal=torch.empty(0))).item() == pytest.approx(0.5 - 0.2)


def test_the_cycle_loss_discounts_doubted_rows():
    rebuilt = torch.tensor([[1.0, 3.0], [2.0, 2.0], [9.0, 9.0]])  # Mean squared errors of 5, 4 and 81.
    loss = cycle_loss(torch.zeros(3, 2), rebuilt, verdicts=torch.tensor([0.9, 0.25, -0.1]))
    assert loss.item() == pytest.approx((5 + 4 / 2) / 3)


def test_the_score_of_section_3_5():
    scale = novelty_scale(errors=torch.tensor([1.0, 9.0, 3.0]), norms=torch.tensor([4.0, 2.0, 12.0]), rho=4)
    score = novelty(torch.tensor([[1.0, 2.0]]), codes=torch.tensor([[3.0]]), rebuilt=torch.zeros(1, 2), scale=scale)
    assert score.item() == pytest.approx((5 - 1) / (9 - 1) + 4 * (9 - 2) / (12 - 2))


NORMAL, CONTAMINATION, UNKNOWN = (-1, 0), (1.5, 0), (-1, 6)


def blob(count, middle, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 2)) * 0.3 + middle


POOL = np.concatenate([blob(1400, NORMAL), blob(600, CONTAMINATION)])
X = np.concatenate([POOL, blob(50, NORMAL, seed=1), blob(20, CONTAMINATION, seed=1)])
Y = [None] * 2000 + ["legit"] * 50 + ["fraud"] * 20


def quick(**parameters):
    return CrGan(**{"hidden": 16, "latent": 2, "steps": 10, "random_state": 0} | parameters)


@pytest.mark.parametrize(
    ("parameters", "mend"),
    [
        ({"lam": 0, "beta": 0.1, "normal_share": 0.5}, "raise beta"),
        ({"lam": 0.6, "beta": 0.6, "normal_share": 0.9, "gamma": 0.36}, "lower gamma below 0.35"),
    ],
)
def test_weights_that_break_theorem_3_2_are_refused(parameters, mend):
    with pytest.raises(ModelError, match=mend):
        quick(**parameters).fit(X, Y)


def test_the_theorem_is_checked_for_the_labels_that_there_are():
    gan = quick(lam=0.9, beta=0.1, normal_share=0.7).fit(X, Y)
    with pytest.raises(ModelError, match="no row is labelled legit"):
        gan.fit(X, [label == "fraud" for label in Y])


def test_the_flip_rate_adapts_in_training_unless_it_is_fixed():
    parameters = {"steps": 40, "tau": 0, "flip_step": 0.05, "discriminator_rate": 0.01, "normal_share": 1}
    assert quick(**parameters).fit(X, Y).gamma_ == pytest.approx(0.7 / 1.7 - 0.05)
    assert quick(**parameters, gamma=0.1).fit(X, Y).gamma_ == 0.1


def test_the_score_takes_its_scale_from_the_validation_split():
    rows, truth = np.concatenate([blob(30, NORMAL), blob(5, UNKNOWN)]), np.arange(35) >= 30
    scores = quick(rho=0).fit(X, Y, validation=(rows, truth)).decision_function(rows)
    assert (scores.min(), scores.max()) == pytest.approx((0, 1), abs=1e-5)


def test_the_discriminator_on_pairs_teaches_reconstruction():
    def error(pair_weight):
        gan = quick(steps=150, pair_weight=pair_weight, discriminator_rate=3e-3, device="cpu").fit(X, Y)
        rows = torch.tensor(blob(200, NORMAL), dtype=torch.float32)
        return (gan.generator_(gan.encoder_(rows)) - rows).square().mean().item()

    assert error(pair_weight=10) < error(pair_weight=0) / 2


def test_the_generator_avoids_the_contamination_that_a_plain_bigan_learns():
    def shares(rows, labels):
        """How much of what is generated lands on each blob. A GAN's last step is noisy, so seeds are pooled."""
        parameters = {"hidden": 32, "steps": 400, "normal_share": 0.7, "discriminator_rate": 2e-3, "pair_weight": 0}
        gans = (quick(**parameters, instance_noise=0.5, random_state=seed) for seed in range(3))
        drawn = np.concatenate([gan.fit(rows, labels).sample(1000) for gan in gans])
        return [(np.linalg.norm(drawn - middle, axis=1) < 1).mean() for middle in (NORMAL, CONTAMINATION)]

    normal, contamination = shares(X, Y)
    assert normal > 0.75
    assert contamination < 0.03
    assert shares(POOL, None)[1] > 0.15


def test_it_finds_the_contamination_from_a_few_labels_and_scores_the_unknown():
    gan = quick(hidden=32, steps=200, cycle_weight=10, discriminator_rate=2e-3, normal_share=0.7).fit(X, Y)
    normal, hidden, unknown = (blob(200, middle, seed=2) for middle in (NORMAL, CONTAMINATION, UNKNOWN))
    assert np.median(gan.normality(hidden)) < np.quantile(gan.normality(normal), 0.01)
    assert gan.decision_function(unknown).min() > np.quantile(gan.decision_function(normal), 0.99)


def test_ranking_by_the_discriminator_changes_the_score_and_the_epochs_grade():
    rows, truth = np.concatenate([blob(30, NORMAL, seed=2), blob(30, CONTAMINATION, seed=2)]), np.arange(60) >= 30
    gan = quick(rank_by="discriminator", steps_per_epoch=2).fit(X, Y, validation=(rows, truth))
    scores = gan.decision_function(rows)
    np.testing.assert_allclose(scores, 1 - gan.normality(rows))
    assert max(gan.validation_scores_) == pytest.approx((scores[30:, None] > scores[:30]).mean())
