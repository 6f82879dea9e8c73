from pathlib import Path

from worker.settings import load_settings
from worker.shutdown import stop_on_signal
from worker.telemetry.logs import start_logging


def run(config: Path | None, scorer: bool, trainer: bool) -> None:
    settings = load_settings(config)
    start_logging(settings.log_level)
    stop = stop_on_signal(settings.shutdown_seconds)

    from worker.service import Service  # After the handlers are in place: importing torch takes seconds.

    Service(settings, stop).run(scorer, trainer)
