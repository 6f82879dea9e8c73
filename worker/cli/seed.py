import logging
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from worker.behaviour.archive import SEED, Archive, Place, hash_key, state_kind
from worker.cli.output import console
from worker.errors import CradError
from worker.files.features import seed_from
from worker.files.reader import read_table
from worker.registry.store import ModelStore
from worker.settings import load_settings


def seed(config: Path | None, file: Path, model: Path | None) -> None:
    settings = load_settings(config)
    if model:
        from worker.files.models import read_model

        schema = read_model(model, model.read_bytes(), "cpu").detector.schema
    elif description := ModelStore(settings.redis).description():
        schema = description.event_schema
    else:
        raise CradError("no model is published; run `crad fit FILE --publish`, or name one with --model")
    if not schema.behaviour:
        raise CradError("the model has no behaviour features; fill in the behaviour settings, and fit it again")

    table = read_table(file, settings.events.date_order)
    made, until = seed_from(table, schema, hash_key(settings))
    logging.getLogger("kafka").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        Archive(settings, state_kind(settings, schema), stack).write(Place(SEED), made.activity.since, made.arrays())
    console.print(
        f"Seeded {made.activity.size:,} entities and {len(made.fraud_ids):,} confirmed frauds from {len(table):,} "
        f"events, up to {datetime.fromtimestamp(until / 1000, UTC):%Y-%m-%d %H:%M} UTC."
    )
    console.print(f"Workers start from this, and add the later events that {settings.topics.input} holds.")
