"""A fitted detector: scores events and explains its alerts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from crad_models.calibration import AlertKind
from crad_models.description import Description
from crad_models.encoding import Encoder
from crad_models.features import Features, Floats
from crad_models.reasons import Reason, field_weights
from crad_models.scoring import Networks

_BLOCK_ROWS = {"cpu": 1024, "cuda": 65_536}  # On a CPU, what keeps a block's activations in cache.


@dataclass(frozen=True)
class Scores:
    """One entry an event. `kind` holds an `AlertKind`."""

    score: Floats
    novelty: Floats
    risk: Floats
    kind: NDArray[np.int8]

    @property
    def alert(self) -> NDArray[np.bool_]:
        return self.kind.astype(np.bool_)


def _blocks(count: int, device: torch.device) -> Iterator[slice]:
    size = _BLOCK_ROWS[device.type]
    return (slice(start, start + size) for start in range(0, count, size))


@torch.inference_mode()
def raw_scores(encoder: Encoder, networks: Networks, features: Features) -> tuple[Floats, Floats]:
    """Each event's score and novelty."""
    results = torch.empty(2, len(features), device=encoder.device)
    for block in _blocks(len(features), encoder.device):
        results[0, block], results[1, block] = networks.score_and_novelty(encoder(features[block]))
    score, novelty = results.cpu().numpy()
    return score, novelty


class Detector:
    """Comes from `fit_detector` or from a model file. It runs on the device that holds its networks."""

    def __init__(self, description: Description, networks: Networks) -> None:
        self.description = description
        self.networks = networks
        self.schema = description.event_schema
        self.device = networks.novelty_scale.device
        self._encoder = Encoder(description.numbers, description.categories, self.device)
        self.usual_event = Features(
            np.array([[profile.median for profile in description.numbers]]),
            tuple(np.array([profile.commonest.encode()]) for profile in description.categories),
        )
        self._usual_encoded = self._encoder(self.usual_event)

    def score(self, features: Features) -> Scores:
        score, novelty = raw_scores(self._encoder, self.networks, features)
        calibration = self.description.calibration
        return Scores(score, novelty, calibration.risk(score), calibration.kinds(score, novelty))

    def explain(self, features: Features, kinds: NDArray[np.int8], most: int = 3) -> list[list[Reason]]:
        """For each event, the fields that raised its score most, or its novelty if its kind is `NOVEL`."""
        weights = np.empty((len(features), len(self.schema.fields)), np.float32)
        novel = kinds == AlertKind.NOVEL
        for scorer, chosen in ((self.networks.score, ~novel), (self.networks.novelty, novel)):
            rows = np.flatnonzero(chosen)
            for block in _blocks(len(rows), self.device):
                encoded = self._encoder(features[rows[block]])
                columns = self._encoder.field_of_column
                found = field_weights(scorer, encoded, self._usual_encoded, columns, weights.shape[1])
                weights[rows[block]] = found.cpu().numpy()
        leading = np.argsort(-weights, axis=1, kind="stable")[:, :most].tolist()
        return [
            [self._reason(features, row, field, float(weights[row, field])) for field in fields if weights[row, field]]
            for row, fields in enumerate(leading)
        ]

    def _reason(self, features: Features, row: int, field: int, weight: float) -> Reason:
        name = self.schema.fields[field]
        category = field - len(self.schema.numbers)
        if category >= 0:
            text = features.categories[category][row].decode()
            return Reason(name, weight, text or None, self.description.categories[category].usual_beside(text), None)
        profile, number = self.description.numbers[field], float(features.numbers[row, field])
        return Reason(name, weight, None if math.isnan(number) else number, profile.median, profile.usual_range)
