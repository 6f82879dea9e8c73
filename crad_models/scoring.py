"""The trained networks in the form that scores: plain layers, on one device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from crad_models import crgan
from crad_models.networks import Layers, activations, forward, squared_norm

# A number about three times as far from the median as any in training adds 10, which is near a usual cut-off.
_EXCESS_WEIGHT = 10.0


@dataclass(frozen=True)
class Networks:
    """`remoteness` is a second head on the last hidden layer of `gad`.

    `number_range` holds the low and the high end of each scaled number in training.
    """

    gad: Layers
    remoteness: Layers
    encoder: Layers
    generator: Layers
    novelty_scale: Tensor
    number_range: Tensor

    def to(self, device: torch.device) -> "Networks":
        stacks = self.gad, self.remoteness, self.encoder, self.generator
        gad, remoteness, encoder, generator = ([(w.to(device), b.to(device)) for w, b in each] for each in stacks)
        scale, number_range = self.novelty_scale.to(device), self.number_range.to(device)
        return Networks(gad, remoteness, encoder, generator, scale, number_range)

    def score_and_novelty(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        """The score is the squared distance from the centre."""
        hidden = activations(self.gad[:-1], encoded)
        score, remoteness = (squared_norm(forward(head, hidden)) for head in (self.gad[-1:], self.remoteness))
        return score, remoteness + self._crgan_score(encoded) + self._excess(encoded)

    def _crgan_score(self, encoded: Tensor) -> Tensor:
        compact = encoded[:, : self.encoder[0][0].shape[1]]
        codes = forward(self.encoder, compact)
        return crgan.novelty(compact, codes, forward(self.generator, codes), self.novelty_scale)

    def _excess(self, encoded: Tensor) -> Tensor:
        """The networks can all but ignore a field that says nothing of known fraud, however extreme its value."""
        low, high = self.number_range.unbind()
        numbers = encoded[:, : low.shape[0]]
        return _EXCESS_WEIGHT * squared_norm(numbers - numbers.maximum(low).minimum(high))
