"""GAD: Wei, He, Pavlovski and Zhou, CIKM 2024.

A network maps normal rows close to a centre c and target anomalies far from it. A second centre, a, is the
mean of an auxiliary set of rows that are odd but not targets. It acts in training only.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from crad_models.device import seeded
from crad_models.networks import Layers, OnStep, bias_free_perceptron, descend, draw, fold, squared_norm

_EPSILON = 1e-6
_CENTRE_FLOOR = 0.1


def compact_loss(pool: Tensor, auxiliary: Tensor, c: Tensor, eta: float) -> Tensor:
    """L_compact: draws the embedded pool and, η times as hard, the auxiliary set to c."""
    return squared_norm(pool - c).sum() + eta * squared_norm(auxiliary - c).sum()


def is_easy(targets: Tensor, c: Tensor, a: Tensor) -> Tensor:
    """D_easy: the embedded targets that lie at least as far from c as a does."""
    return squared_norm(targets - c) >= (a - c).square().sum()


def target_loss(targets: Tensor, c: Tensor, a: Tensor) -> Tensor:
    """L_target: pushes every embedded target away from c, and the easy ones away from a too."""
    from_c = 1 / (squared_norm(targets - c) + _EPSILON)
    from_a = 1 / (squared_norm(targets - a) + _EPSILON)
    return (from_c + is_easy(targets, c, a) * from_a).sum()


def objective(pool: Tensor, auxiliary: Tensor, targets: Tensor, c: Tensor, a: Tensor, eta: float) -> Tensor:
    """The overall objective: both losses over the number of rows."""
    total = compact_loss(pool, auxiliary, c, eta) + target_loss(targets, c, a)
    return total / (len(pool) + len(auxiliary) + len(targets))


def tether_loss(targets: Tensor, c: Tensor) -> Tensor:
    """Not in the paper, whose loss pushes targets out without end.

    The top scores then go to whichever past fraud was most extreme, and a cut-off among them is one that later
    fraud never reaches. A weak pull gives all sure targets about one distance.
    """
    return squared_norm(targets - c).sum()


@dataclass(frozen=True)
class GadOptions:
    widths: tuple[int, ...] = (64, 32, 16)
    pretraining_steps: int = 100
    steps: int = 400
    steps_per_epoch: int = 50
    learning_rate: float = 2e-3
    weight_decay: float = 0.01
    pool_batch: int = 256
    auxiliary_batch: int = 16
    target_batch: int = 64
    eta: float = 1.0
    tether: float = 0.005
    marginal_share: float = 0.02
    input_dropout: float = 0.2


class Gad:
    """Given `low_risk` rows this is GAD f-partial; without them the auxiliary set is the pool's marginal rows."""

    network: nn.Module
    c: Tensor

    def __init__(self, options: GadOptions | None = None, seed: int = 0) -> None:
        self.options = options or GadOptions()
        self.seed = seed

    def fit(self, pool: Tensor, targets: Tensor, low_risk: Tensor, on_step: OnStep = lambda: None) -> Self:
        """Train on the device that holds `pool`. `targets` and `low_risk` may have no rows."""
        with seeded(self.seed, pool.device):
            self.network = bias_free_perceptron(pool.shape[1], *self.options.widths).to(pool.device)
            self._pretrain(pool, on_step)
            self.network.eval()  # Batch norm stays frozen from here on.
            self.c = self._centre(pool)
            self._train(pool, targets, low_risk, on_step)
        return self

    @torch.no_grad()
    def decision_function(self, rows: Tensor) -> Tensor:
        """s(x): the squared distance to c."""
        return squared_norm(self.network(rows) - self.c)

    def folded(self) -> Layers:
        """Layers whose output is Φ(x) - c, so that its squared norm is the score."""
        *hidden, (weight, bias) = fold(self.network)
        return [*hidden, (weight, bias - self.c)]

    def _pretrain(self, pool: Tensor, on_step: OnStep) -> None:
        decoder = bias_free_perceptron(*reversed(self.options.widths), pool.shape[1]).to(pool.device)
        autoencoder = nn.Sequential(self.network, decoder)
        optimiser = self._optimiser(autoencoder)
        for _ in range(self.options.pretraining_steps):
            rows = draw(pool, self.options.pool_batch)
            descend(optimiser, functional.mse_loss(autoencoder(self._thinned(rows)), rows))
            on_step()

    @torch.no_grad()
    def _centre(self, pool: Tensor) -> Tensor:
        """The pool's mean, kept off zero, which the network could reach with all-zero weights."""
        mean: Tensor = self.network(pool).mean(dim=0)
        return mean.abs().clamp(min=_CENTRE_FLOOR).copysign(mean)

    def _train(self, pool: Tensor, targets: Tensor, low_risk: Tensor, on_step: OnStep) -> None:
        options = self.options
        optimiser = self._optimiser(self.network)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, options.steps)
        for step in range(options.steps):
            if step % options.steps_per_epoch == 0:
                auxiliary = low_risk if len(low_risk) else self._marginal_rows(pool)
                a = self.network(auxiliary).mean(dim=0).detach()
            batches = [
                draw(pool, options.pool_batch),
                draw(auxiliary, options.auxiliary_batch),
                draw(targets, options.target_batch),
            ]
            embedded = self.network(self._thinned(torch.cat(batches))).split([len(batch) for batch in batches])
            loss = objective(embedded[0], embedded[1], embedded[2], self.c, a, options.eta)
            descend(optimiser, loss + options.tether * tether_loss(embedded[2], self.c) / sum(map(len, batches)))
            schedule.step()
            on_step()

    def _marginal_rows(self, pool: Tensor) -> Tensor:
        count = max(1, round(self.options.marginal_share * len(pool)))
        return pool[self.decision_function(pool).topk(count).indices]

    def _thinned(self, rows: Tensor) -> Tensor:
        return rows * (torch.rand_like(rows) >= self.options.input_dropout) / (1 - self.options.input_dropout)

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        options = self.options
        return torch.optim.AdamW(
            network.parameters(), options.learning_rate, weight_decay=options.weight_decay, fused=True
        )
