from pathlib import Path

from worker.cli.output import console, progress_bar
from worker.files.reader import read_pieces, read_table
from worker.files.writer import check_output, table_writer
from worker.offline.empty_fields import EmptyFields, check_history
from worker.offline.scoring import read_model, score_table
from worker.settings import load_settings


def score(config: Path | None, model: Path, file: Path, out: Path, history: Path | None) -> None:
    settings = load_settings(config)
    check_output(out, model, file, *filter(None, [history]))
    rows = alerts = unscored = 0
    first_unscored = ""
    with table_writer(out) as write, progress_bar("Scoring") as progress:
        detector = read_model(model, model.read_bytes(), settings.device).detector
        order, needed = settings.events.date_order, detector.schema.inputs
        earlier = read_table(history, order, needed) if history else None
        empty = EmptyFields(detector.description, file)
        whole = detector.schema.behaviour  # Any row may be in another's past.
        for table in [read_table(file, order, needed)] if whole else read_pieces(file, order, progress, needed):
            scores = score_table(detector, table, rows + 1, earlier)
            write(scores)
            empty.see(table)
            blank = scores["score"].is_null().arg_true()
            if len(blank) and not unscored:
                first_unscored = f"{table.unit} {table.places[blank[0]]}"
            rows, alerts, unscored = rows + len(scores), alerts + int(scores["alert"].sum()), unscored + len(blank)
        notes = empty.check() + (check_history(detector.description, earlier) if earlier else [])

    console.print(f"Scored {rows - unscored:,} events, with {alerts:,} alerts, to {out}.")
    for note in notes:
        console.print(note)
    if detector.schema.id_field and not table.find(detector.schema.id_field):
        console.print(f"There is no `{detector.schema.id_field}` column, so rows are numbered from 1.")
    if (behaviour := detector.schema.behaviour) and behaviour.frauds_of and not table.find(behaviour.label_field or ""):
        console.print(f"There is no `{behaviour.label_field}` column, so none of these rows counts as confirmed fraud.")
    if behaviour and not history:
        console.print("Behaviour features had no events from before this file; --history FILE gives them some.")
    if unscored:
        console.print(f"{unscored:,} rows, from {first_unscored}, have none of the model's fields, and so no score.")
