"""GAD: Wei, He, Pavlovski and Zhou, CIKM 2024.

A network maps normal rows close to a centre c and target anomalies far from it. A second centre, a, is the
mean of an auxiliary set of rows that are odd but not targets. It acts in training only.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from crad_models.errors import ModelError
from crad_models.estimator import Estimator, Fraction, PositiveFloat, Weight
from crad_models.features import Floats
from crad_models.networks import Layers, OnStep, bias_free_perceptron, descend, draw, fold, in_blocks, squared_norm
from crad_models.selection import Selection, auprc
from crad_models.sets import Matrix, Sets

Variant = Literal["auto", "f-partial", "s-partial", "con"]

_EPSILON = 1e-6
_CENTRE_FLOOR = 0.1


def compact_loss(pool: Tensor, auxiliary: Tensor, c: Tensor, eta: float) -> Tensor:
    """L_compact: draws the embedded pool and, η times as hard, the auxiliary set to c."""
    return squared_norm(pool - c).sum() + eta * squared_norm(auxiliary - c).sum()


def is_easy(targets: Tensor, c: Tensor, a: Tensor) -> Tensor:
    """D_easy: the embedded targets that lie at least as far from c as a does."""
    return squared_norm(targets - c) >= (a - c).square().sum()


def target_loss(targets: Tensor, c: Tensor, a: Tensor | None) -> Tensor:
    """L_target: pushes every embedded target away from c, and the easy ones away from a too, if there is an a."""
    from_c = 1 / (squared_norm(targets - c) + _EPSILON)
    if a is None:
        return from_c.sum()
    from_a = 1 / (squared_norm(targets - a) + _EPSILON)
    return (from_c + is_easy(targets, c, a) * from_a).sum()


def objective(pool: Tensor, auxiliary: Tensor, targets: Tensor, c: Tensor, a: Tensor | None, eta: float) -> Tensor:
    """The overall objective: both losses over the number of rows."""
    total = compact_loss(pool, auxiliary, c, eta) + target_loss(targets, c, a)
    return total / (len(pool) + len(auxiliary) + len(targets))


def centre(embedded: Tensor) -> Tensor:
    """c: the mean of the embedded pool, kept off zero, which the network could reach with all-zero weights."""
    mean = embedded.mean(dim=0)
    return mean.abs().clamp(min=_CENTRE_FLOOR).copysign(mean)


def marginal_rows(pool: Tensor, scores: Tensor, share: float) -> Tensor:
    """The auxiliary set of s-partial and con: the share of the pool that lies farthest from c."""
    return pool[scores.topk(max(1, round(share * len(pool)))).indices]


@dataclass(eq=False, kw_only=True, repr=False)
class Gad(Estimator):
    """Scores a row by its squared distance from c. docs/papers.md describes each parameter.

    | variant   | targets            | auxiliary set |
    | f-partial | fraud              | low_risk      |
    | s-partial | fraud              | marginal rows |
    | con       | fraud and low_risk | marginal rows |

    `auto` is f-partial where there are low_risk rows, else s-partial. After `fit`: `variant_`, `network_`, `c_`.
    """

    variant: Variant = "auto"
    dual_centre: bool = True
    network: nn.Module | None = None
    decoder: nn.Module | None = None
    widths: Annotated[Sequence[PositiveInt], Field(min_length=1)] = (128, 64, 32)
    pretraining_steps: NonNegativeInt = 300
    steps: PositiveInt = 2000
    steps_per_epoch: PositiveInt = 50
    learning_rate: PositiveFloat = 1e-3
    cosine_decay: bool = True
    weight_decay: Weight = 0.01
    pool_batch: Annotated[int, Field(ge=2)] = 128
    auxiliary_batch: PositiveInt = 16
    target_batch: PositiveInt = 32
    eta: Weight = 1.0
    marginal_share: Fraction = 0.02
    input_dropout: Fraction = 0.0
    target_mixup: Fraction = 0.0

    def transform(self, X: Matrix) -> Floats:
        """Φ(x): each row's embedding."""
        return self._apply(lambda rows: self.network_(rows), X)

    def folded(self) -> Layers:
        """Layers whose output is Φ(x) - c, so that its squared norm is the score."""
        self._check_fitted()
        if self.network is not None:
            raise ModelError("only the default network can be folded; use network_ and c_")
        *hidden, (weight, bias) = fold(self.network_)
        return [*hidden, (weight, bias - self.c_)]

    def _score(self, rows: Tensor) -> Tensor:
        """s(x): the squared distance to c."""
        return squared_norm(self.network_(rows) - self.c_)

    def _selection(self, validation: Sets) -> Selection:
        if self.variant == "con":
            return Selection(validation.everyday(), validation.anomalies(), auprc)
        return Selection(torch.cat([validation.everyday(), validation.low_risk]), validation.fraud, auprc)

    def _fit(self, pool: Tensor, sets: Sets, selection: Selection | None, on_step: OnStep) -> None:
        self.variant_ = self.variant if self.variant != "auto" else "f-partial" if len(sets.low_risk) else "s-partial"
        targets = sets.anomalies() if self.variant_ == "con" else sets.fraud
        if self.variant == "f-partial" and not len(sets.low_risk):
            raise ModelError("f-partial needs rows labelled low_risk; label some, or use variant='s-partial'")
        if self.variant != "auto" and not len(targets):
            raise ModelError(f"{self.variant} needs rows labelled fraud; label some, or use variant='auto'")

        width = pool.shape[1]
        network = bias_free_perceptron(width, *self.widths) if self.network is None else self.network
        self.network_, code_width = self._adopt("network", network, width, None)
        self._pretrain(pool, code_width, on_step)
        self.network_.eval()  # Batch norm stays frozen from here on.
        self.c_ = centre(in_blocks(self.network_, pool))
        self._train(pool, targets, sets.low_risk, selection, on_step)
        if selection:
            selection.restore(self.network_)

    def _pretrain(self, pool: Tensor, code_width: int, on_step: OnStep) -> None:
        width = pool.shape[1]
        mirror = code_width, *reversed(self.widths[:-1]), width
        decoder = bias_free_perceptron(*mirror) if self.decoder is None else self.decoder
        autoencoder = nn.Sequential(self.network_, self._adopt("decoder", decoder, code_width, width)[0])
        optimiser = self._optimiser(autoencoder)
        for _ in range(self.pretraining_steps):
            rows = draw(pool, self.pool_batch)
            descend(optimiser, functional.mse_loss(autoencoder(self._thinned(rows)), rows))
            on_step()

    def _train(
        self, pool: Tensor, targets: Tensor, low_risk: Tensor, selection: Selection | None, on_step: OnStep
    ) -> None:
        optimiser = self._optimiser(self.network_)
        last_rate = 0.0 if self.cosine_decay else self.learning_rate
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, self.steps, last_rate)
        for start in range(0, self.steps, self.steps_per_epoch):
            auxiliary = low_risk
            if self.variant_ != "f-partial":
                auxiliary = marginal_rows(pool, in_blocks(self._score, pool), self.marginal_share)
            a = in_blocks(self.network_, auxiliary).mean(dim=0) if self.dual_centre else None
            for _ in range(min(self.steps_per_epoch, self.steps - start)):
                descend(optimiser, self._loss(pool, auxiliary, targets, a))
                schedule.step()
                on_step()
            if selection:
                selection.consider(self.network_, in_blocks(self._score, selection.rows))

    def _loss(self, pool: Tensor, auxiliary: Tensor, targets: Tensor, a: Tensor | None) -> Tensor:
        batches = [draw(pool, self.pool_batch), draw(auxiliary, self.auxiliary_batch), self._mixed(targets)]
        sizes = [len(batch) for batch in batches]
        pool, auxiliary, targets = self.network_(self._thinned(torch.cat(batches))).split(sizes)
        return objective(pool, auxiliary, targets, self.c_, a, self.eta)

    def _mixed(self, targets: Tensor) -> Tensor:
        """A batch of targets, each moved up to `target_mixup` of the way to another."""
        batch = draw(targets, self.target_batch)
        if not self.target_mixup:
            return batch
        return batch.lerp(draw(targets, len(batch)), self.target_mixup * torch.rand_like(batch[:, :1]))

    def _thinned(self, rows: Tensor) -> Tensor:
        if not self.input_dropout:
            return rows
        return rows * (torch.rand_like(rows) >= self.input_dropout) / (1 - self.input_dropout)

    def _optimiser(self, network: nn.Module) -> torch.optim.Optimizer:
        return torch.optim.AdamW(network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True)
