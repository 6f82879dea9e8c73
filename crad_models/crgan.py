"""CR-GAN: Lv, Su, Wan, Xu and Xu, ICML 2024.

A bidirectional least-squares GAN that learns what normal rows look like from a contaminated pool X, helped by a
few rows known to be normal (X⁺) and anomalous (X⁻). Numbers of equations are the paper's.
"""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.optim import Optimizer

from crad_models.errors import ModelError
from crad_models.estimator import Estimator, Fraction, PositiveFloat, Weight
from crad_models.features import Floats
from crad_models.networks import OnStep, descend, draw, in_blocks, perceptron, squared_norm
from crad_models.selection import Selection, auroc
from crad_models.sets import Matrix, Sets


class DiscriminatorOutputs(NamedTuple):
    """The discriminator's outputs on a batch from each source. It is taught to say 1 for normal."""

    pool: Tensor
    normal: Tensor
    generated: Tensor
    anomalous: Tensor


def _miss(outputs: Tensor, goal: float) -> Tensor:
    """The mean squared error; zero for a source that has no rows."""
    return (outputs - goal).square().sum() / max(1, len(outputs))


def discriminator_loss(d: DiscriminatorOutputs, lam: float, beta: float, gamma: float) -> Tensor:
    """Equation 14. `gamma` is the probability that a labelled row is shown with its label flipped."""
    real = (1 - lam) * _miss(d.pool, 1) + lam * _miss(d.normal, 1)
    fake = (1 - beta) * _miss(d.generated, 0) + beta * _miss(d.anomalous, 0)
    flipped = _miss(d.anomalous, 1) + _miss(d.normal, 0)
    return (1 - gamma) * (real + fake) + gamma * flipped


def generator_loss(d: DiscriminatorOutputs, lam: float, beta: float) -> Tensor:
    """Equation 10, and its mirror for the real side, which a bidirectional GAN's encoder also moves."""
    real = (1 - lam) * _miss(d.pool, 0.5) + lam * _miss(d.normal, 0.5)
    fake = (1 - beta) * _miss(d.generated, 0.5) + beta * _miss(d.anomalous, 0.5)
    return real + fake


def cycle_loss(rows: Tensor, rebuilt: Tensor, verdicts: Tensor) -> Tensor:
    """Not in the paper. A short adversarial run leaves G and E far from inverses, which the score needs them to be.

    Rows that the discriminator doubts count less, so that the contamination is not learned this way.
    """
    trust = verdicts.clamp(0, 0.5) * 2
    return (trust * (rebuilt - rows).square().mean(dim=1)).mean()


def overfitting(d: DiscriminatorOutputs) -> Tensor:
    """S_o of equation 15. The pool stands in for an empty X⁺."""
    return (d.normal if len(d.normal) else d.pool).mean() - d.anomalous.mean()


def flip_limit(lam: float, beta: float, normal_share: float) -> float:
    """Theorem 3.2: the generator converges to the normal rows only while `gamma` is below this."""
    return (beta - (1 - lam) * (1 - normal_share)) / (1 + beta)


def adapt_flip(gamma: float, overfit: float, tau: float, step: float, limit: float) -> float:
    """Equation 15, held a step below Theorem 3.2's limit where the paper lets it reach 1."""
    return max(0.0, min(gamma + (step if overfit > tau else -step), limit - step))


def novelty(rows: Tensor, codes: Tensor, rebuilt: Tensor, scale: Tensor) -> Tensor:
    """Section 3.5's score, as two weights and an offset that come from `novelty_scale`."""
    return scale[0] * squared_norm(rows - rebuilt) + scale[1] * squared_norm(codes) - scale[2]


def novelty_scale(errors: Tensor, norms: Tensor, rho: float) -> Tensor:
    """Section 3.5's scale: over these rows, ‖x - G(E(x))‖² spans 0 to 1 and ‖E(x)‖² spans 0 to `rho`."""
    low, high = torch.stack([errors, norms]).aminmax(dim=1)
    weights = errors.new_tensor([1.0, rho]) / (high - low).clamp(min=1e-6)
    return torch.cat([weights, (weights * low).sum()[None]])


def _judge(discriminator: nn.Module, left: Tensor, right: Tensor) -> Tensor:
    verdicts: Tensor = discriminator(torch.cat([left, right], dim=1))
    return verdicts.squeeze(1)


@dataclass(eq=False, kw_only=True, repr=False)
class CrGan(Estimator):
    """Scores a row by section 3.5. docs/papers.md describes each parameter.

    X⁺ is the legit rows, and X⁻ the fraud and low_risk rows. With neither, this is a plain BiGAN. After `fit`:
    `encoder_`, `generator_`, `discriminator_`, `pair_discriminator_`, `scale_` and the last flip rate, `gamma_`.
    """

    encoder: nn.Module | None = None
    generator: nn.Module | None = None
    discriminator: nn.Module | None = None
    pair_discriminator: nn.Module | None = None
    hidden: PositiveInt = 64
    latent: PositiveInt = 8
    steps: PositiveInt = 1500
    steps_per_epoch: PositiveInt = 25
    batch: Annotated[int, Field(ge=2)] = 64
    learning_rate: PositiveFloat = 1e-3
    discriminator_rate: PositiveFloat = 2.5e-4
    lam: Annotated[float, Field(ge=0, le=1)] = 0.7
    beta: Fraction = 0.7
    normal_share: Annotated[float, Field(gt=0, le=1)] = 0.8
    gamma: Literal["adaptive"] | Fraction = "adaptive"
    tau: Weight = 0.8
    flip_step: PositiveFloat = 0.01
    rho: Weight = 4.0
    rank_by: Literal["novelty", "discriminator"] = "novelty"
    pair_weight: Weight = 1.0
    cycle_weight: Weight = 0.0
    instance_noise: Weight = 0.0

    def normality(self, X: Matrix) -> Floats:
        """The discriminator's view of each row: near 0 for those like X⁻."""
        return self._apply(lambda rows: _judge(self.discriminator_, rows, self.encoder_(rows)), X)

    def sample(self, count: int, random_state: int = 0) -> Floats:
        """Rows from the generator."""
        self._check_fitted()
        if count < 0:
            raise ModelError(f"cannot draw {count} rows; ask for 0 or more")
        noise = torch.randn(count, self._latent, generator=torch.Generator().manual_seed(random_state))
        return in_blocks(self.generator_, noise.to(self.device_)).cpu().numpy()

    def _score(self, rows: Tensor) -> Tensor:
        codes = self.encoder_(rows)
        if self.rank_by == "discriminator":
            return 1 - _judge(self.discriminator_, rows, codes)
        return novelty(rows, codes, self.generator_(codes), self.scale_)

    def _selection(self, validation: Sets) -> Selection:
        return Selection(validation.everyday(), validation.anomalies(), auroc)

    def _fit(self, pool: Tensor, sets: Sets, selection: Selection | None, on_step: OnStep) -> None:
        normal, anomalous = sets.legit, sets.anomalies()
        # A set with no rows gives its weight to the pool or the generator.
        lam = self.lam if len(normal) else 0.0
        beta = self.beta if len(anomalous) else 0.0
        self.gamma_ = 0.0 if self.gamma == "adaptive" or not len(anomalous) else self.gamma
        limit = flip_limit(lam, beta, self.normal_share)
        if len(anomalous) and self.gamma_ >= limit:
            mend = f"lower gamma below {limit:.3g}" if limit > 0 else "raise beta above (1-lam)(1-normal_share)"
            unused = "" if len(normal) else " (lam counts as 0, since no row is labelled legit)"
            raise ModelError(f"by Theorem 3.2 the generator would learn the contamination: {mend}{unused}")

        makers, judges = self._build(pool.shape[1])
        networks = nn.ModuleList([makers, judges])
        optimisers = self._optimiser(makers, self.learning_rate), self._optimiser(judges, self.discriminator_rate)
        for start in range(0, self.steps, self.steps_per_epoch):
            networks.train()
            for _ in range(min(self.steps_per_epoch, self.steps - start)):
                x, plus, minus = (draw(source, self.batch) for source in (pool, normal, anomalous))
                overfit = self._step(x, plus, minus, lam, beta, *optimisers)
                if self.gamma == "adaptive" and len(minus):
                    self.gamma_ = adapt_flip(self.gamma_, overfit.item(), self.tau, self.flip_step, limit)
                on_step()
            networks.eval()
            if selection:
                self._rescale(selection.rows)
                selection.consider(networks, in_blocks(self._score, selection.rows))
        if selection:
            selection.restore(networks)
        self._rescale(selection.rows if selection else pool)

    def _build(self, width: int) -> tuple[nn.ModuleList, nn.ModuleList]:
        """E and G, and the discriminators."""

        def adopt(name: str, inputs: int, outputs: int | None) -> tuple[nn.Module, int]:
            given: nn.Module | None = getattr(self, name)
            network = perceptron(inputs, self.hidden, self.hidden, outputs or self.latent) if given is None else given
            return self._adopt(name, network, inputs, outputs)

        self.encoder_, self._latent = adopt("encoder", width, None)
        self.generator_, _ = adopt("generator", self._latent, width)
        self.discriminator_, _ = adopt("discriminator", width + self._latent, 1)
        self.pair_discriminator_ = adopt("pair_discriminator", 2 * width, 1)[0] if self.pair_weight else None
        judges = [judge for judge in (self.discriminator_, self.pair_discriminator_) if judge is not None]
        return nn.ModuleList([self.encoder_, self.generator_]), nn.ModuleList(judges)

    def _step(
        self, x: Tensor, plus: Tensor, minus: Tensor, lam: float, beta: float, makers: Optimizer, judges: Optimizer
    ) -> Tensor:
        """Update the discriminators, then E and G. Returns S_o, equation 15's measure of overfitting."""
        noise = torch.randn(len(x), self._latent, device=x.device)
        real = torch.cat([x, plus])
        real_codes = self.encoder_(real)
        rows = torch.cat([real, self.generator_(noise), minus])
        codes = torch.cat([real_codes, noise, self.encoder_(minus)])
        rebuilt = self.generator_(real_codes)
        sizes = [len(x), len(plus), len(noise), len(minus)]

        views = [(1.0, self.discriminator_, rows, codes)]
        if self.pair_discriminator_ is not None:
            # The same four sources as pairs: (x, x), (x⁺, x⁺), (x, G(E(x))) and (x⁻, x⁻).
            left, right = torch.cat([real, x, minus]), torch.cat([real, rebuilt[: len(x)], minus])
            views.append((self.pair_weight, self.pair_discriminator_, left, right))

        if self.instance_noise:
            views = [(weight, judge, self._blurred(a), self._blurred(b)) for weight, judge, a, b in views]

        seen = [DiscriminatorOutputs(*_judge(judge, a.detach(), b.detach()).split(sizes)) for _, judge, a, b in views]
        descend(judges, torch.stack([discriminator_loss(d, lam, beta, self.gamma_) for d in seen]).sum())

        d = seen[0]
        loss = self.cycle_weight * cycle_loss(real, rebuilt, torch.cat([d.pool, d.normal]).detach())
        for weight, judge, a, b in views:
            loss = loss + weight * generator_loss(DiscriminatorOutputs(*_judge(judge, a, b).split(sizes)), lam, beta)
        descend(makers, loss)
        return overfitting(d)

    def _blurred(self, values: Tensor) -> Tensor:
        """Real and generated pairs lie on two thin surfaces. Until those overlap, D gives E and G little to follow."""
        return values + self.instance_noise * torch.randn_like(values)

    def _rescale(self, rows: Tensor) -> None:
        def terms(block: Tensor) -> Tensor:
            codes = self.encoder_(block)
            return torch.stack([squared_norm(block - self.generator_(codes)), squared_norm(codes)], dim=1)

        errors, norms = in_blocks(terms, rows).T
        self.scale_ = novelty_scale(errors, norms, self.rho)

    @staticmethod
    def _optimiser(networks: nn.Module, rate: float) -> Optimizer:
        return torch.optim.Adam(networks.parameters(), rate, betas=(0.5, 0.9), fused=True)
