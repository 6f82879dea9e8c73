"""`crad score` finds a model's categories however a file holds them."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from crad_models import Features, Label, Schema, dump_model, fit_detector
from tests.recipes import QUICK


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    """A model that knows its codes only as a database pads them, and its scores for two of them."""
    rows = np.arange(300)
    features = Features(rows[:, None] % 7 + 1.0, (np.where(rows % 30, b"5411.0000", b"7995.0000"),))
    labels = np.where(rows % 30, Label.LEGIT, Label.FRAUD).astype(np.int8)
    detector = fit_detector(Schema(numbers=("amount",), categories=("shop.mcc",)), features, labels, recipe=QUICK)
    (path := tmp_path_factory.mktemp("coded") / "model").write_bytes(dump_model(detector))
    return path, pytest.approx(detector.score(features[:2]).score.tolist(), rel=1e-4)


@pytest.mark.parametrize("zeros", ["", ".0", ".0000", ".0000000000"])
def test_zeros_after_a_codes_point_do_not_count(crad, coded, zeros):
    Path("a.csv").write_text(f"amount,shop.mcc\n1,7995{zeros}\n2,5411{zeros}\n")
    crad("score", coded[0], "a.csv", "--out", "out.csv")
    assert pl.read_csv("out.csv")["score"].to_list() == coded[1]


def test_a_rare_field_among_the_keys_of_a_map_is_read(crad, coded):
    events = [{"amount": 1, "shop": {"mcc": 7995}}, {"amount": 2, "shop": {"mcc": 5411}}]
    events += [{"amount": 3, "seen": {f"key-{row}": 1}} for row in range(1100)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, events)))
    assert crad("score", coded[0], "a.jsonl", "--out", "out.csv").status == 0
    assert pl.read_csv("out.csv")["score"][:2].to_list() == coded[1]
