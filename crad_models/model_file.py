"""The model file: one safetensors file, so reading it runs no code.

Beside the weights it holds three tensors of its own: `format`, the layout's version; `description`, the rest of
the detector as UTF-8 JSON; and `sha256`, a digest of every other tensor.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError

from crad_models.detector import Description, Detector
from crad_models.device import choose_device
from crad_models.errors import ModelError
from crad_models.networks import Layers
from crad_models.scoring import Networks

FORMAT = 1

Arrays = Mapping[str, NDArray[np.generic]]


@dataclass(frozen=True)
class Model:
    """A detector as read from a file. `version` follows from the file's content, so it is the same everywhere."""

    detector: Detector
    version: str


def dump_model(detector: Detector) -> bytes:
    networks = detector.networks
    named = {"gad": networks.gad, "crgan.encoder": networks.encoder, "crgan.generator": networks.generator}
    tensors = {"crgan.scale": networks.novelty_scale}
    for name, layers in named.items():
        for index, (weight, bias) in enumerate(layers):
            tensors |= {f"{name}.{index}.weight": weight, f"{name}.{index}.bias": bias}
    arrays = {name: tensor.contiguous().cpu().numpy() for name, tensor in tensors.items()}
    arrays["format"] = np.array([FORMAT], np.int32)
    arrays["description"] = np.frombuffer(detector.description.model_dump_json().encode(), np.uint8)
    arrays["sha256"] = np.frombuffer(_digest(arrays), np.uint8)
    return safetensors.numpy.save(arrays)


def load_model(data: bytes, device: str = "auto") -> Model:
    target = choose_device(device)
    try:
        arrays = safetensors.numpy.load(data)
        found = int(arrays["format"].item())
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ModelError("this is not a crad model file, or only part of one; `crad fit` writes them") from error
    if found > FORMAT:
        raise ModelError(f"the model file has format {found}, and this crad reads up to {FORMAT}; upgrade crad")
    try:
        digest = arrays.pop("sha256").tobytes()
        if digest != _digest(arrays):
            raise ValueError("its checksum does not match")
        detector = _assemble(arrays, target)
    except torch.OutOfMemoryError as error:
        raise ModelError(f"the device {target} has no memory left for the model") from error
    except (LookupError, RuntimeError, ValueError) as error:
        raise ModelError(f"the model file is damaged ({error}); copy or fit it again") from error
    return Model(detector, digest.hex()[:12])


def _assemble(arrays: Arrays, device: torch.device) -> Detector:
    def tensor(name: str) -> torch.Tensor:
        return torch.tensor(arrays[name], device=device)

    def layers(name: str) -> Layers:
        depth = sum(key.startswith(f"{name}.") for key in arrays) // 2
        return [(tensor(f"{name}.{index}.weight"), tensor(f"{name}.{index}.bias")) for index in range(depth)]

    networks = Networks(layers("gad"), layers("crgan.encoder"), layers("crgan.generator"), tensor("crgan.scale"))
    detector = Detector(Description.model_validate_json(arrays["description"].tobytes()), networks)
    trial = detector.score(detector.usual_event)
    if not np.isfinite([trial.score, trial.novelty]).all():
        raise ValueError("its scores are not finite")
    return detector


def _digest(arrays: Arrays) -> bytes:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.digest()
