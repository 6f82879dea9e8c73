"""A detector to and from the bytes of a model file."""

from dataclasses import dataclass

import numpy as np
import torch

from crad_models.archive import Archive, damaged, pack, unpack
from crad_models.detector import Detector
from crad_models.device import choose_device
from crad_models.errors import ModelError
from crad_models.networks import Layers
from crad_models.scoring import Networks

_STACKS = "gad", "remoteness", "crgan.encoder", "crgan.generator"


@dataclass(frozen=True)
class Model:
    """A detector as read from a file, and the file's version."""

    detector: Detector
    version: str


def dump_model(detector: Detector) -> bytes:
    networks = detector.networks
    stacks = networks.gad, networks.remoteness, networks.encoder, networks.generator
    tensors = {"crgan.scale": networks.novelty_scale, "number_range": networks.number_range}
    if networks.novelty_mask is not None:
        tensors["crgan.mask"] = networks.novelty_mask
    for name, layers in zip(_STACKS, stacks, strict=True):
        for index, (weight, bias) in enumerate(layers):
            tensors |= {f"{name}.{index}.weight": weight, f"{name}.{index}.bias": bias}
    return pack(detector.description, {name: tensor.contiguous().numpy() for name, tensor in tensors.items()})


def load_model(data: bytes, device: str = "auto") -> Model:
    target = choose_device(device)
    archive = unpack(data)
    try:
        detector = _assemble(archive)
    except (LookupError, RuntimeError, ValueError) as error:
        raise damaged(error) from error
    try:
        on_target = detector if target == detector.device else Detector(detector.description, detector.networks, target)
    except RuntimeError as error:
        raise ModelError(f"the model cannot be put on the device {target}: {error}") from error
    return Model(on_target, archive.version)


def _assemble(archive: Archive) -> Detector:
    def tensor(name: str) -> torch.Tensor:
        return torch.tensor(archive.weights[name])

    def layers(name: str) -> Layers:
        depth = sum(key.startswith(f"{name}.") for key in archive.weights) // 2
        return [(tensor(f"{name}.{index}.weight"), tensor(f"{name}.{index}.bias")) for index in range(depth)]

    mask = tensor("crgan.mask") if "crgan.mask" in archive.weights else None
    gad, remoteness, encoder, generator = map(layers, _STACKS)
    networks = Networks(gad, remoteness, encoder, generator, tensor("crgan.scale"), tensor("number_range"), mask)
    detector = Detector(archive.description, networks)
    trial = detector.score(detector.usual_event)
    if not np.isfinite([trial.score, trial.novelty]).all():
        raise ValueError("its scores are not finite")
    return detector
