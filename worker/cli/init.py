import os
import secrets
from contextlib import suppress
from pathlib import Path

from worker.behaviour.files import read_features
from worker.cli.output import console, show_schema
from worker.errors import CradError
from worker.files.reader import read_table
from worker.files.writer import check_output, replacing
from worker.schema_discovery.behaviour import propose_behaviour
from worker.schema_discovery.config_text import behaviour_text, config_text
from worker.schema_discovery.guess import guess_schema
from worker.settings import DEFAULT_FILE, load_settings


def init(config: Path | None, file: Path) -> None:
    path = config or DEFAULT_FILE
    check_output(path, file)
    if path.is_file():
        raise CradError(f"{path} exists; remove it, or name a new file with --config")
    given = load_settings(read_default=False)
    settings = given.events
    table = read_table(file, settings.date_order)
    guessed = guess_schema(table, settings)
    behaviour, key_file = "", None if given.behaviour.hash_key else path.absolute().with_suffix(".key")
    if proposed := propose_behaviour(table, guessed):
        guessed, behaviour = guess_schema(table, settings, proposed), behaviour_text(proposed, key_file)
        if key_file:
            _write_key(key_file)
    with replacing(path) as written:
        written.write(config_text(guessed, settings, behaviour).encode())
    console.print(f"Read {len(table):,} events from {file}.")
    show_schema(guessed)
    if proposed and proposed.label_delay:
        console.print(f"  Labels are taken to come {proposed.label_delay} late; if not, change behaviour.label_delay.")
    if proposed and key_file:
        console.print(f"  Entities are hashed with the secret in {key_file}; keep it out of version control.")
    try:
        read_features(table, guessed.schema)
    except CradError as error:
        raise CradError(f"wrote {path}, but `crad fit` would stop at {error}") from error
    option = f" --config {path}" if config else ""
    console.print(f"Wrote {path}. Check it, and then run `crad fit {file} --publish{option}`.")


def _write_key(path: Path) -> None:
    """One that is there stays: stored state and labels depend on it."""
    with suppress(FileExistsError), os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(secrets.token_hex() + "\n")
