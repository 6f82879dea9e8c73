from pathlib import Path

from worker.cli.output import console
from worker.files.models import read_model
from worker.files.reader import read_table
from worker.files.scoring import score_table
from worker.files.writer import check_output, replacing, table_writer
from worker.settings import load_settings


def score(config: Path | None, model: Path, file: Path, out: Path) -> None:
    settings = load_settings(config)
    write = table_writer(out)
    check_output(out, model, file)
    detector = read_model(model, model.read_bytes(), settings.device).detector
    table = read_table(file)
    scores = score_table(detector, table)
    with replacing(out) as written:
        write(scores, written)

    unscored = scores["score"].is_null().arg_true()
    console.print(f"Scored {len(scores) - len(unscored):,} events, with {scores['alert'].sum():,} alerts, to {out}.")
    if detector.schema.id_field and not table.find(detector.schema.id_field):
        console.print(f"There is no `{detector.schema.id_field}` column, so rows are numbered from 1.")
    if len(unscored):
        first = f"{table.unit} {table.places[unscored[0]]}"
        console.print(f"{len(unscored):,} rows, from {first}, have none of the model's fields, and so no score.")
