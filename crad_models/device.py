"""Where tensors live, and how runs on that device are seeded."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from crad_models.errors import ModelError


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` means CUDA where there is one, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ModelError("the device 'cuda' was asked for, but PyTorch finds no CUDA GPU here; use 'auto' or 'cpu'")
    return device


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back after it."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
