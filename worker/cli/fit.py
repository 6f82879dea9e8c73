from contextlib import suppress
from pathlib import Path

from crad_models import Detector, Schema, dump_model, load_model
from worker.cli.models import publish_file
from worker.cli.output import console, progress_bar, show_schema
from worker.errors import CradError
from worker.files.reader import read_table
from worker.files.writer import check_output, replacing
from worker.offline.fitting import TrainingData
from worker.registry.store import ModelStore
from worker.settings import Settings, load_settings

_FEW_ALERTS = 5


def fit(config: Path | None, file: Path, out: Path | None, seed: int, publish: bool, history: Path | None) -> None:
    settings = load_settings(config)
    if not out and not publish:
        raise CradError("say where the model goes: --out MODEL, --publish, or both")
    store = ModelStore(settings.redis) if publish else None
    if out:
        check_output(out, file, *filter(None, [history]))
    elif store:
        store.serving()  # With no file to fall back on, find out now if Redis is away.

    table = read_table(file, settings.events.date_order)
    earlier_events = read_table(history, settings.events.date_order) if history else None
    data = dump_model(fit_and_report(TrainingData.read(table, settings, earlier_events), settings, seed))
    model = load_model(data, "cpu")
    version = model.version
    if out:
        with replacing(out) as written:
            written.write(data)
        console.print(f"Wrote model {version} to {out}.")
    if store:
        earlier = None
        with suppress(CradError):  # Publishing is also the mend for a damaged model.
            earlier = store.description()
        publish_file(settings, version, data)
        if earlier:
            _show_changes(earlier.event_schema, model.detector.schema)
        if model.detector.schema.behaviour:
            console.print(
                "To give its behaviour features a history to start from, run `crad seed FILE` "
                f"once the topic {settings.topics.input} exists."
            )


def _show_changes(earlier: Schema, schema: Schema) -> None:
    for title, one, other in (("It newly reads", schema, earlier), ("It no longer reads", earlier, schema)):
        if names := [name for name in one.fields if name not in other.fields]:
            console.print(f"  {title}: {', '.join(names)}")
    if earlier.id_field != schema.id_field:
        console.print("  Its id field is another, so feedback on earlier events must use their earlier ids.")


def fit_and_report(data: TrainingData, settings: Settings, seed: int) -> Detector:
    console.print(f"Fitting on {len(data.labels):,} events from {data.table.path}.")
    show_schema(data.guessed)
    if empty := len(data.table) - len(data.labels):
        console.print(f"  Left out: {empty:,} rows that have none of these fields.")

    with progress_bar("Training") as progress:
        detector = data.fit(settings, seed, progress)

    if unread := detector.description.unread:
        console.print(f"  Not used, as the file shows too little of them: {', '.join(unread)}.")
        console.print("  They take more labels, a longer file, or earlier events as --history FILE.")
    record = detector.description.training
    console.print(
        f"  Labels: {record.fraud:,} fraud, {record.legit:,} legit, {record.low_risk:,} low_risk, "
        f"{record.unlabelled:,} unlabelled. {record.cleaned:,} unlabelled ones look so like fraud that they "
        "were not taken for normal."
    )
    if not record.fraud:
        label_field = data.guessed.label_field or settings.events.label_field
        console.print(f"  With no fraud in a `{label_field}` column, the model only finds what is odd.")
    calibration = detector.description.calibration
    rate, setting = calibration.budget.rate, "alerts.per_day" if settings.alerts.per_day else "alerts.rate"
    if per_day := settings.alerts.per_day:
        console.print(
            f"  The file has {per_day / rate:,.0f} events a day. "
            f"If that is only part of your traffic, you will get more than {per_day:g} alerts a day."
        )
    console.print(
        f"  The alert budget is {100 * rate:.3g}% of traffic; "
        f"{100 * calibration.alert_rate:.2g}% of these events would raise an alert."
    )
    if calibration.familiar_score < calibration.score_cutoff:
        console.print(f"  That is too few for most of the known fraud in this file; raise {setting} to catch more.")
    if record.calibration_rows * rate < _FEW_ALERTS:
        console.print(
            f"  The cut-offs rest on only {record.calibration_rows:,} rows, so the real rate may be far from that."
        )
    return detector
