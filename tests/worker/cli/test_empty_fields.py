import math
from pathlib import Path

import polars as pl
import pytest

STORED = Path(__file__).parents[2] / "stored" / "0.1"


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [
        ("a.csv", "amount", None),
        ("a.csv", "amount", "NA"),
        ("a.jsonl", "country", ""),
        ("a.parquet", "amount", math.nan),
    ],
)
def test_a_field_that_is_empty_throughout_is_an_error(crad, model_file, history, monkeypatch, name, field, value):
    monkeypatch.setattr("worker.files.reader.PIECE_CELLS", 60)
    rows = history[:50].with_columns(label=pl.int_range(50) % 2)
    rows = rows.with_columns(pl.lit(value).alias(field))
    rows.write_csv("a.csv"), rows.write_ndjson("a.jsonl"), rows.write_parquet("a.parquet")
    before = set(Path().iterdir())
    for command in (("score", "--out", "out.csv"), ("evaluate", "--report", "out.html")):
        result = crad(command[0], model_file, name, *command[1:])
        assert result.status == 1
        assert f"{name}: none of its 50 rows has a value for `{field}`" in result.error
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("filled", [0, 49])
def test_a_value_in_any_piece_is_enough(crad, model_file, payments, monkeypatch, filled):
    monkeypatch.setattr("worker.files.reader.PIECE_CELLS", 200)
    payments[:50].with_columns(amount=pl.when(pl.int_range(50) == filled).then("amount")).write_csv("a.csv")
    assert "Scored 50 events" in crad("score", model_file, "a.csv", "--out", "out.csv").out


def test_a_tiny_file_scores_and_so_does_one_without_a_field_that_is_often_missing(crad, model_file, payments):
    payments[:3].with_columns(amount=None).write_csv("tiny.csv")
    out = crad("score", model_file, "tiny.csv", "--out", "out.csv").out
    assert "Scored 3 events" in out
    assert "No row of tiny.csv has `amount`" in out
    payments[:50].with_columns(device=None).write_csv("a.csv")
    assert "No row of a.csv has `device`" in crad("score", model_file, "a.csv", "--out", "out.csv").out


@pytest.mark.parametrize("field", ["card_id", "time", "amount"])
def test_behaviour_features_need_their_fields_in_the_history_too(crad, field):
    rows = pl.read_csv(STORED / "history.csv", infer_schema=False)
    rows[:50].with_columns(pl.lit(None).alias(field)).write_csv("empty.csv"), rows[50:100].write_csv("later.csv")
    model = STORED / "model.safetensors"
    for command in (
        ["score", model, "empty.csv", "--out", "out.csv"],
        ["score", model, "later.csv", "--history", "empty.csv", "--out", "out.csv"],
        ["seed", "empty.csv", "--model", model],
    ):
        error = crad(*command).error
        assert f"empty.csv: none of its 50 rows has a value for `{field}`" in error
