from pathlib import Path

from worker.cli.output import console
from worker.registry.store import ModelStore
from worker.settings import load_settings


def publish(config: Path | None, model: Path) -> None:
    from worker.files.models import read_model

    store = ModelStore(load_settings(config).redis)
    data = model.read_bytes()
    version = read_model(model, data, "cpu").version
    store.publish(version, data)
    console.print(f"Published model {version}.")


def list_models(config: Path | None) -> None:
    store = ModelStore(load_settings(config).redis)
    serving, history = store.serving(), store.history()
    for version, at in history:
        console.print(f"{version}  published {at:%Y-%m-%d %H:%M:%S} UTC{'  serving' * (version == serving)}")
    if not history:
        console.print("No model is published; run `crad fit FILE --publish`.")
