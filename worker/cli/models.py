from pathlib import Path

from rich.table import Table

from worker.cli.output import console
from worker.errors import CradError
from worker.ownership import OwnerError, Ownership
from worker.registry.catalogue import Catalogue, ModelEntry, RefitRecord
from worker.registry.store import NO_MODEL, ModelStore
from worker.settings import Settings, load_settings
from worker.versioning import NewerError
lazy from worker.files.writer import check_output, replacing
lazy from worker.offline.scoring import read_model
lazy from worker.registry.backup import Backup
lazy from worker.stream.topics import prepare_topics

_TIME = "%Y-%m-%d %H:%M:%S UTC"


def _back_up(settings: Settings) -> None:
    """Brings Redis and the copy in Kafka into line. If Kafka or the input topic is not there yet, a worker will."""
    try:
        Backup(prepare_topics(settings, only=settings.topics.models)).reconcile()
    except NewerError, OwnerError:
        raise
    except CradError:
        pass


def _store(settings: Settings) -> ModelStore:
    store = ModelStore(settings.redis)
    revision = store.revision()
    Ownership(settings).check()
    if not revision:
        _back_up(settings)
    return store


def publish_file(settings: Settings, version: str, data: bytes) -> None:
    store = ModelStore(settings.redis, settings.refit.keep_models)
    store.revision()  # Kafka takes longer to say that it is away.
    Ownership(settings).check()
    store.publish(version, data)
    console.print(f"Published model {version}.")
    _back_up(settings)


def publish(config: Path | None, model: str) -> None:
    settings, path = load_settings(config), Path(model)
    if not path.exists() and model.isalnum():
        store = _store(settings)
        data = store.file(store.catalogue().entry(model).version)
    else:
        data = path.read_bytes()
    publish_file(settings, read_model(path, data, "cpu").version, data)


def export(config: Path | None, version: str | None, out: Path) -> None:
    check_output(out)
    store = _store(load_settings(config))
    catalogue = store.catalogue()
    if not (version := version or catalogue.serving):
        raise CradError(NO_MODEL)
    store.description(catalogue.entry(version).version)  # Refuses a damaged one.
    with replacing(out) as written:
        written.write(store.file(version))
    console.print(f"Wrote model {version} to {out}.")


def rollback(config: Path | None) -> None:
    store = _store(settings := load_settings(config))
    for version in store.catalogue().served[-2:-1]:
        store.description(version)  # Refuses a damaged one.
    console.print(f"Model {store.change(Catalogue.roll_back).serving} is serving again.")
    console.print("Until you run `crad models publish`, a refit that passes the gate waits for your approval.")
    _back_up(settings)


def list_models(config: Path | None) -> None:
    catalogue = _store(load_settings(config)).catalogue()
    for entry in reversed(catalogue.models):
        console.print(_summary(entry, catalogue))
    if not catalogue.models:
        console.print(f"{NO_MODEL[0].upper()}{NO_MODEL[1:]}.")


def show(config: Path | None, version: str | None) -> None:
    store = _store(load_settings(config))
    catalogue = store.catalogue()
    if not (version := version or catalogue.serving):
        raise CradError(NO_MODEL)
    refits = [each for each in catalogue.refits if version in (each.champion, each.challenger)]
    if not refits or any(entry.version == version for entry in catalogue.models):
        console.print(_summary(catalogue.entry(version), catalogue))
        _show_training(store, version)
    for refit in refits:
        console.print()
        show_refit(refit)


def show_refit(refit: RefitRecord) -> None:
    contest = f"{refit.challenger} against {refit.champion}" if refit.challenger else f"A refit of {refit.champion}"
    outcome = "champion kept" if refit.outcome == "kept" else refit.outcome
    console.print(f"{contest} ({refit.trigger}, {refit.started_at:{_TIME}}): {outcome}")
    console.print(f"  {refit.reason[0].upper()}{refit.reason[1:]}.")
    if refit.figures:
        table = Table(" Share that alerts", box=None)
        for title in ("Events", "Champion", "Challenger"):
            table.add_column(title, justify="right")
        for each in refit.figures:
            table.add_row(f" {each.name}", f"{each.of:,}", f"{each.champion:.2%}", f"{each.challenger:.2%}")
        console.print(table, soft_wrap=False)


def _summary(entry: ModelEntry, catalogue: Catalogue) -> str:
    states = {
        "serving": entry.version == catalogue.serving,
        "rolled back": entry.rolled_back,
        "awaiting approval": entry.version == catalogue.awaiting,
    }
    state = "".join(f"  {name}" for name, holds in states.items() if holds)
    return f"{entry.version}  {entry.stored_at:{_TIME}}  from a {entry.origin}{state}"


def _show_training(store: ModelStore, version: str) -> None:
    if description := store.description(version):
        record, calibration = description.training, description.calibration
        console.print(f"  Fields: {', '.join(description.event_schema.fields)}")
        console.print(
            f"  Learned from {record.fraud:,} fraud, {record.legit:,} legit, {record.low_risk:,} low_risk and "
            f"{record.unlabelled:,} unlabelled events."
        )
        console.print(
            f"  Its cut-offs alert on {calibration.alert_rate:.3%} of the {record.calibration_rows:,} events that "
            f"they were set on; the budget is {calibration.budget.rate:.3%}."
        )
