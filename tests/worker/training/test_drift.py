from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.recipes import QUICK
from worker.behaviour.files import read_features
from worker.files.table import Table
from worker.offline.fitting import TrainingData
from worker.settings import Settings

DAY = 86_400
SETTINGS = Settings(
    device="cpu",
    events={"time_field": "time", "numbers": ["amount"], "guess": False},
    behaviour={"entity": "card", "amount": "amount", "horizons": ["1d", "10d"], "new_values": ["shop"]},
)


def payments(first_day, days, scale=1):
    rng, count = np.random.default_rng(first_day), 600 * days
    columns = {
        "time": np.sort(rng.integers(first_day * DAY, (first_day + days) * DAY, count)) + 1_700_000_000,
        "card": rng.integers(600, size=count).astype(str),
        "shop": rng.integers(12, size=count).astype(str),
        "amount": scale * rng.lognormal(3, 1, count),
    }
    return Table.of(Path("payments"), pl.DataFrame(columns))


@pytest.mark.parametrize(("days", "watched"), [(9, {"1d"}), (14, {"1d", "10d"})])
def test_the_warm_up_of_a_file_is_no_drift_but_a_real_shift_is(days, watched):
    history = payments(0, days)
    detector = TrainingData.read(history, SETTINGS).fit(SETTINGS, 0, lambda done: None, QUICK)

    def drifting(later):
        columns = read_features(later, detector.schema, history).numbers.T.astype(np.float32)
        fields = zip(detector.schema.numbers, detector.description.baseline.numbers, columns, strict=True)
        return {name for name, bins, column in fields if bins.drift(bins.count(column)) > SETTINGS.refit.on_drift}

    assert drifting(payments(days, 10)) == set()
    assert drifting(payments(days, 10, scale=5)) >= {"amount", *(f"mean(amount, card, {each})" for each in watched)}
