import logging
import sys
from pathlib import Path

from worker.errors import CradError
from worker.process import keep_freed_memory, stop_on_signal
from worker.settings import load_settings
from worker.telemetry.logs import start_service_log
lazy from worker.service import Service  # Loaded once the signal handlers are in place: torch takes seconds.

log = logging.getLogger(__name__)


def run(config: Path | None, scorer: bool, trainer: bool) -> None:
    keep_freed_memory()
    settings = load_settings(config)
    start_service_log(settings.log_level, settings.log_format)
    stop = stop_on_signal(settings.shutdown_seconds)

    try:
        Service(settings, stop).run(scorer, trainer)
    except CradError as error:
        log.critical("%s", error)  # In the log's own format, so that whatever collects it keeps the reason.
        sys.exit(1)
