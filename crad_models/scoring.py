"""The trained networks in the form that scores: plain layers, on one device."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from crad_models import crgan
from crad_models.networks import Layers, forward, squared_norm

Scorer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Networks:
    gad: Layers
    encoder: Layers
    generator: Layers
    novelty_scale: Tensor

    def score(self, encoded: Tensor) -> Tensor:
        """The squared distance from the centre."""
        return squared_norm(forward(self.gad, encoded))

    def novelty(self, encoded: Tensor) -> Tensor:
        """CR-GAN's score, from the compact columns."""
        compact = encoded[:, : self.encoder[0][0].shape[1]]
        codes = forward(self.encoder, compact)
        return crgan.novelty(compact, codes, forward(self.generator, codes), self.novelty_scale)
