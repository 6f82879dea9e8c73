from pathlib import Path

from worker.cli.models import show_refit
from worker.cli.output import console, progress_bar
from worker.ownership import Ownership
from worker.registry.store import ModelStore
from worker.settings import load_settings
from worker.stream.topics import prepare_topics
from worker.telemetry.logs import start_logging
from worker.training.refit import refit as run_refit


def refit(config: Path | None, seed: int) -> None:
    settings = load_settings(config)
    start_logging(settings.log_level)
    ModelStore(settings.redis).revision()  # Kafka takes longer to say that it is away.
    settings = prepare_topics(settings)
    Ownership(settings).check_topics()
    with progress_bar("Training") as progress:
        record = run_refit(settings, "crad refit", seed, progress)
    show_refit(record)
    serving = record.challenger if record.outcome == "promoted" else ModelStore(settings.redis).serving()
    console.print(f"Model {serving} is serving.")
    if record.outcome != "promoted":
        anyway = "" if record.outcome == "awaiting approval" else " anyway"
        console.print(f"To serve the new one{anyway}, run `crad models publish {record.challenger}`.")
