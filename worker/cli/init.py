from pathlib import Path

from worker.cli.output import console, show_inferred
from worker.errors import CradError
from worker.files.config_text import config_text
from worker.files.features import read_features
from worker.files.inference import infer_schema
from worker.files.reader import read_table
from worker.files.writer import check_output, replacing
from worker.settings import DEFAULT_FILE, load_settings


def init(config: Path | None, file: Path) -> None:
    path = config or DEFAULT_FILE
    check_output(path, file)
    if path.is_file():
        raise CradError(f"{path} exists; remove it, or name a new file with --config")
    settings = load_settings(read_default=False).events
    table = read_table(file, settings.date_order)
    inferred = infer_schema(table, settings)
    with replacing(path) as written:
        written.write(config_text(inferred, settings).encode())
    console.print(f"Read {len(table):,} events from {file}.")
    show_inferred(inferred)
    try:
        read_features(table, inferred.schema)
    except CradError as error:
        raise CradError(f"wrote {path}, but `crad fit` would stop at {error}") from error
    option = f" --config {path}" if config else ""
    console.print(f"Wrote {path}. Check it, and then run `crad fit {file} --publish{option}`.")
