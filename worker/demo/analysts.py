"""Simulated analysts, who see only alerts, and cardholders, who report some of the fraud on their statements."""

from collections.abc import Collection

import numpy as np
import polars as pl

from worker.feedback.message import Feedback

_REVIEWED_SHARE = 0.7
_CHARGED_BACK_SHARE = 0.6


def verdicts(truth: pl.DataFrame, alerted: Collection[str], rng: np.random.Generator) -> list[Feedback]:
    """By id alone. A fraud that raised an alert may get both an analyst's verdict and a chargeback."""

    def chance(share: float) -> pl.Series:
        return pl.Series(rng.random(len(truth)) < share)

    known = pl.col("truth") != "unlabelled"
    reviewed = truth.filter(pl.col("event_id").is_in(list(alerted)), known, chance(_REVIEWED_SHARE))
    charged_back = truth.filter(pl.col("truth") == "fraud", chance(_CHARGED_BACK_SHARE))
    return [
        *(Feedback(event_id, label, "analyst") for event_id, label in reviewed.select("event_id", "truth").iter_rows()),
        *(Feedback(event_id, "fraud", "chargeback") for event_id in charged_back["event_id"]),
    ]
