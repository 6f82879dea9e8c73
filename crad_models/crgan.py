"""CR-GAN: Lv, Su, Wan, Xu and Xu, ICML 2024.

A bidirectional least-squares GAN that learns what normal rows look like from a contaminated pool X, helped by a
few rows known to be normal (X⁺) and anomalous (X⁻). Numbers of equations are the paper's.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from crad_models.device import seeded
from crad_models.errors import ModelError
from crad_models.networks import OnStep, descend, draw, perceptron, squared_norm


class Verdicts(NamedTuple):
    """The discriminator's outputs on a batch from each source. It is taught to say 1 for normal."""

    pool: Tensor
    normal: Tensor
    generated: Tensor
    anomalous: Tensor


def _miss(outputs: Tensor, goal: float) -> Tensor:
    """The mean squared error; zero for a source that has no rows."""
    return (outputs - goal).square().sum() / max(1, len(outputs))


def discriminator_loss(d: Verdicts, lam: float, beta: float, gamma: float) -> Tensor:
    """Equation 14. `gamma` is the probability that a labelled row is shown with its label flipped."""
    real = (1 - lam) * _miss(d.pool, 1) + lam * _miss(d.normal, 1)
    fake = (1 - beta) * _miss(d.generated, 0) + beta * _miss(d.anomalous, 0)
    flipped = _miss(d.anomalous, 1) + _miss(d.normal, 0)
    return (1 - gamma) * (real + fake) + gamma * flipped


def generator_loss(d: Verdicts, lam: float, beta: float) -> Tensor:
    """Equation 10, and its mirror for the real side, which a bidirectional GAN's encoder also moves."""
    real = (1 - lam) * _miss(d.pool, 0.5) + lam * _miss(d.normal, 0.5)
    fake = (1 - beta) * _miss(d.generated, 0.5) + beta * _miss(d.anomalous, 0.5)
    return real + fake


def flip_limit(lam: float, beta: float, normal_share: float) -> float:
    """Theorem 3.2: the generator converges to the normal rows only while `gamma` is below this."""
    return (beta - (1 - lam) * (1 - normal_share)) / (1 + beta)


def adapt_flip(gamma: float, overfit: float, tau: float, step: float, limit: float) -> float:
    """Equation 15, held a step below Theorem 3.2's limit where the paper lets it reach 1."""
    return max(0.0, min(gamma + (step if overfit > tau else -step), limit - step))


def novelty(rows: Tensor, codes: Tensor, rebuilt: Tensor, scale: Tensor) -> Tensor:
    """Section 3.5's score, as two weights and an offset that `CrGan.fit` takes from the range of each term."""
    return scale[0] * squared_norm(rows - rebuilt) + scale[1] * squared_norm(codes) - scale[2]


@dataclass(frozen=True)
class CrGanOptions:
    hidden: int = 32
    latent: int = 8
    steps: int = 600
    batch: int = 128
    learning_rate: float = 1e-3
    lam: float = 0.6
    beta: float = 0.6
    normal_share: float = 0.95
    tau: float = 0.8
    flip_step: float = 0.01
    rho: float = 4.0
    cycle_weight: float = 10.0


class CrGan:
    encoder: nn.Module
    generator: nn.Module
    discriminator: nn.Module
    scale: Tensor
    gamma: float

    def __init__(self, options: CrGanOptions | None = None, seed: int = 0) -> None:
        self.options = options = options or CrGanOptions()
        self.seed = seed
        if flip_limit(options.lam, options.beta, options.normal_share) <= 0:
            raise ModelError("the generator would learn the contamination: raise beta above (1-lam)(1-normal_share)")

    def fit(self, pool: Tensor, normal: Tensor, anomalous: Tensor, on_step: OnStep = lambda: None) -> Self:
        """Train on the device that holds `pool`. `normal` and `anomalous` may have no rows."""
        width, hidden, latent = pool.shape[1], self.options.hidden, self.options.latent
        with seeded(self.seed, pool.device):
            self.encoder = perceptron(width, hidden, hidden, latent).to(pool.device)
            self.generator = perceptron(latent, hidden, hidden, width).to(pool.device)
            self.discriminator = perceptron(width + latent, hidden, hidden, 1).to(pool.device)
            self._train(pool, normal, anomalous, on_step)
        self.scale = self._scale(pool)
        return self

    @torch.no_grad()
    def decision_function(self, rows: Tensor) -> Tensor:
        codes = self.encoder(rows)
        return novelty(rows, codes, self.generator(codes), self.scale)

    @torch.no_grad()
    def normality(self, rows: Tensor) -> Tensor:
        """The discriminator's view of each row: near 0 for those like X⁻."""
        return self._judge(rows, self.encoder(rows))

    def _judge(self, rows: Tensor, codes: Tensor) -> Tensor:
        verdicts: Tensor = self.discriminator(torch.cat([rows, codes], dim=1))
        return verdicts.squeeze(1)

    def _train(self, pool: Tensor, normal: Tensor, anomalous: Tensor, on_step: OnStep) -> None:
        options = self.options
        # A set with no rows gives its weight to the pool or the generator; with neither set this is a plain BiGAN.
        lam = options.lam if len(normal) else 0.0
        beta = options.beta if len(anomalous) else 0.0
        limit = flip_limit(lam, beta, options.normal_share)
        makers, judge = self._optimiser(self.encoder, self.generator), self._optimiser(self.discriminator)
        self.gamma = 0.0
        for _ in range(options.steps):
            x, plus, minus = (draw(source, options.batch) for source in (pool, normal, anomalous))
            noise = torch.randn(options.batch, options.latent, device=pool.device)
            real = torch.cat([x, plus])
            real_codes = self.encoder(real)
            rows = torch.cat([real, self.generator(noise), minus])
            codes = torch.cat([real_codes, noise, self.encoder(minus)])
            sizes = [len(x), len(plus), len(noise), len(minus)]

            d = Verdicts(*self._judge(rows.detach(), codes.detach()).split(sizes))
            descend(judge, discriminator_loss(d, lam, beta, self.gamma))
            if len(minus):
                overfit = ((d.normal if len(plus) else d.pool).mean() - d.anomalous.mean()).item()
                self.gamma = adapt_flip(self.gamma, overfit, options.tau, options.flip_step, limit)

            # A short adversarial run leaves G and E far from inverses, which the score needs them to be.
            # Rows that the discriminator doubts count less, so that the contamination is not learned this way.
            trust = torch.cat([d.pool, d.normal]).detach().clamp(0, 0.5) * 2
            cycle = (trust * (self.generator(real_codes) - real).square().mean(dim=1)).mean()
            d = Verdicts(*self._judge(rows, codes).split(sizes))
            descend(makers, generator_loss(d, lam, beta) + options.cycle_weight * cycle)
            on_step()

    @torch.no_grad()
    def _scale(self, rows: Tensor) -> Tensor:
        codes = self.encoder(rows)
        terms = torch.stack([squared_norm(rows - self.generator(codes)), squared_norm(codes)])
        low, high = terms.aminmax(dim=1)
        weights = terms.new_tensor([1.0, self.options.rho]) / (high - low).clamp(min=1e-6)
        return torch.cat([weights, (weights * low).sum()[None]])

    def _optimiser(self, *networks: nn.Module) -> torch.optim.Optimizer:
        parameters = [parameter for network in networks for parameter in network.parameters()]
        return torch.optim.Adam(parameters, self.options.learning_rate, betas=(0.5, 0.9), fused=True)
