from pathlib import Path

import polars as pl
import pytest

from worker.errors import CradError
from worker.files.inference import Role, infer_schema
from worker.files.table import Table
from worker.settings import EventSettings

ROWS = range(200)
TABLE = Table.of(
    Path("events.csv"),
    pl.DataFrame(
        {
            "Event_ID": [f"e{row}" for row in ROWS],
            "amount": [f"{row}.5" if row else "oops" for row in ROWS],
            "abroad": [row % 2 == 0 for row in ROWS],
            "postcode": [f"{row % 20:05d}" for row in ROWS],
            "channel_id": [row % 3 for row in ROWS],
            "customer_id": list(ROWS),
            "card": [4111111111111111 + row % 5 for row in ROWS],
            "email": [f"user{row}@example.com" for row in ROWS],
            "day": [f"2026-01-{row % 9 + 1:02d}" for row in ROWS],
            "created": [1767312000 - row for row in ROWS],
            "Time": list(ROWS),
            "ip": [f"10.100.200.{row}" for row in ROWS],
            "customerid": list(ROWS),
            "is_fraud": [row < 20 for row in ROWS],
            "blank": [None for _ in ROWS],
            "Class": [int(row < 9) for row in ROWS],
            "label": [int(row < 9) for row in ROWS],
        }
    ),
)


def test_columns_are_sorted_into_features_and_the_rest():
    inferred = infer_schema(TABLE, EventSettings())
    assert inferred.schema.model_dump() == {
        "id_field": "Event_ID",
        "numbers": ("amount", "abroad"),
        "categories": ("postcode", "channel_id"),
    }
    assert inferred.left_out == {
        **dict.fromkeys(["customer_id", "card", "email", "ip", "customerid"], Role.IDENTIFIER),
        **dict.fromkeys(["day", "created", "Time"], Role.TIME),
        "is_fraud": Role.LABEL_LIKE,
        "blank": Role.EMPTY,
        "Class": Role.LABEL_COPY,
    }


def test_settings_overrule_guesses():
    schema = infer_schema(TABLE, EventSettings(numbers=["postcode"], categories=["day"], ignore=["amount"])).schema
    assert (schema.numbers, schema.categories) == (("postcode", "abroad"), ("day", "channel_id"))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"label_field": "verdict"}, "no column `verdict`"),
        ({"numbers": ["label"]}, "is the label"),
        ({"numbers": ["day"], "categories": ["day"]}, "named twice"),
    ],
)
def test_settings_that_do_not_fit_the_file_are_refused(settings, words):
    with pytest.raises(CradError, match=words):
        infer_schema(TABLE, EventSettings(**settings))
