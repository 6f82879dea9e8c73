"""The trained networks in the form that scores: plain layers, on one device."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from crad_models import crgan
from crad_models.networks import Layers, forward, squared_norm

Scorer = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Networks:
    members: list[Layers]
    encoder: Layers
    generator: Layers
    novelty_scale: Tensor

    def score(self, encoded: Tensor) -> Tensor:
        """GAD's score, averaged over the ensemble."""
        offsets = torch.cat([forward(member, encoded) for member in self.members], dim=1)
        return squared_norm(offsets) / len(self.members)

    def novelty(self, encoded: Tensor) -> Tensor:
        """CR-GAN's score, from the compact columns."""
        compact = encoded[:, : self.encoder[0][0].shape[1]]
        codes = forward(self.encoder, compact)
        return crgan.novelty(compact, codes, forward(self.generator, codes), self.novelty_scale)
