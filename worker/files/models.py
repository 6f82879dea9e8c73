from pathlib import Path

from crad_models import Model, ModelError, load_model
from worker.errors import CradError


def read_model(path: Path, data: bytes, device: str) -> Model:
    try:
        return load_model(data, device)
    except ModelError as error:
        raise CradError(f"cannot load {path}: {error}") from error
