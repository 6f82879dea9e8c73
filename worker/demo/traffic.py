"""The demo's events: a history to fit on, and others to stream, whose truth only the summary sees."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from crad_models import Label
from worker.demo.simulator import simulate
from worker.errors import CradError
from worker.files.cells import read_ids, read_labels
from worker.files.reader import read_table
from worker.files.table import Table
from worker.settings import EventSettings

_HISTORY_EVENTS = 60_000
_LIVE_EVENTS = 100_000
_LIVE_CELLS = 4_000_000
_HISTORY_SHARE = 0.6
_LABELLED_SHARE = {"fraud": 0.4, "low_risk": 0.1, "legit": 0.005}


@dataclass(frozen=True)
class Traffic:
    """`truth` has each live event's `event_id`, `truth` and `kind`. `broken` are records that cannot be read."""

    history: Table
    live: Table
    truth: pl.DataFrame
    broken: tuple[bytes, ...] = ()


def labelled_history(count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Analysts have seen only a little of it, so most fraud sits unlabelled among the rest."""
    payments = simulate(count, rng, "old")
    seen = pl.lit(pl.Series(rng.random(count))) < pl.col("truth").replace_strict(_LABELLED_SHARE)
    return payments.with_columns(label=pl.when(seen).then("truth")).drop("truth", "kind")


def simulated(seed: int) -> Traffic:
    rng = np.random.default_rng(seed)
    history, live = labelled_history(_HISTORY_EVENTS, rng), simulate(_LIVE_EVENTS, rng, "pay")
    return Traffic(
        Table.of(Path("simulated card payments"), history),
        Table.of(Path("simulated card payments"), live.drop("truth", "kind")),
        live.select("event_id", "truth", "kind"),
        broken=(b'{"event_id": "cut-short", "amount":', b'{"event_id": "in-words", "amount": "twelve"}'),
    )


def from_file(path: Path, settings: EventSettings, seed: int) -> Traffic:
    """A random split. Events that have no id of their own, or share one, are named by their place in the file."""
    table = read_table(path)
    labels = read_labels(table, settings.label_field)
    if not (labels == Label.FRAUD).any():
        raise CradError(f"{path} has no fraud in a `{settings.label_field}` column, so alerts could not be checked")
    id_field = table.find(settings.id_field)
    ids = read_ids(table, id_field).cast(pl.String).fill_null("")
    if not id_field or ids.is_duplicated().any() or (ids == "").any():
        ids = f"{table.unit}-" + table.places.cast(pl.String)
    table = replace(table, frame=table.frame.with_columns(ids.alias(id_field or settings.id_field)))

    order = pl.Series(np.random.default_rng(seed).permutation(len(table)))
    cut = round(_HISTORY_SHARE * len(table))
    live = order[cut:][: min(_LIVE_EVENTS, _LIVE_CELLS // table.frame.width)].sort()
    truth = pl.Series(labels).gather(live).replace_strict({int(label): label.name.lower() for label in Label})
    return Traffic(
        table.take(order[:cut].sort()),
        table.take(live),
        pl.DataFrame({"event_id": ids.gather(live), "truth": truth}).with_columns(kind=pl.lit("")),
    )
