"""Finds the fraud that hides among the unlabelled rows, with CR-GAN, which learns what is normal, and with trees."""

from torch import Tensor

from crad_models.crgan import CrGan
from crad_models.features import Label
from crad_models.recipe.options import Progress, Recipe, stepwise
from crad_models.recipe.rows import TrainingRows

_STEPS, _BATCH = 600, 128


def fit_crgan(rows: TrainingRows, mask: Tensor, recipe: Recipe, seed: int, progress: Progress) -> CrGan:
    """It sees the compact columns times `mask`. Rows that analysts cleared as `low_risk` are no anomalies to it."""
    sets = rows.part(0, _STEPS * _BATCH).sets(lambda encoded: encoded[:, : len(mask)] * mask)
    gan = CrGan(
        hidden=32, latent=8, steps=recipe.scaled(_STEPS), batch=_BATCH, learning_rate=1e-3, discriminator_rate=1e-3,
        lam=0.6, beta=0.6, normal_share=0.95, pair_weight=0.0, cycle_weight=10.0, random_state=seed,
    )  # fmt: skip
    return gan.fit_sets(sets._replace(low_risk=sets.low_risk[:0]), on_step=stepwise(progress, gan.steps))


def likely_fraud(rows: TrainingRows, gan: CrGan, mask: Tensor, log_odds: Tensor, most: float) -> Tensor:
    """Which rows GAD and the neighbours should not take for normal. `log_odds` are the trees'.

    A row must be unlabelled, and among the `most` of those that look most like fraud to CR-GAN and also to the trees.
    CR-GAN alone would also pick what is odd but harmless, which would then come to look like fraud.
    """
    oddness = -rows.map(lambda encoded: encoded.new_tensor(gan.normality(encoded[:, : len(mask)] * mask)))
    halfway = (oddness[~rows.is_fraud].median() + oddness[rows.is_fraud].median()) / 2
    return _highest_unlabelled(rows, oddness, most) & (oddness > halfway) & _highest_unlabelled(rows, log_odds, most)


def sure_fraud(rows: TrainingRows, log_odds: Tensor, most: float) -> Tensor:
    """Which rows the trees should not take for normal: unlabelled ones that outrank the typical known fraud.

    Trees need the near misses to draw their boundary, so they lose fewer rows than the others do.
    """
    return _highest_unlabelled(rows, log_odds, most / 3) & (log_odds > log_odds[rows.is_fraud].median())


def _highest_unlabelled(rows: TrainingRows, values: Tensor, share: float) -> Tensor:
    unlabelled = rows.labels == Label.UNLABELLED
    return unlabelled & (values > values[unlabelled].quantile(1 - share))
