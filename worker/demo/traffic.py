"""The demo's events: a history to fit on, and others to stream, whose truth only the summary sees."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from crad_models import Label
from worker.demo.cards import Cards
from worker.demo.simulator import KINDS, RELAY_ATTACK, Kind, simulate
from worker.errors import CradError
from worker.files.cells import read_ids, read_labels
from worker.files.reader import read_table
from worker.files.table import Table
from worker.settings import EventSettings

NEW_KIND = "relay attack"

# The old kinds of fraud leave room in the default alert budget for the new one.
OLD_KINDS = {
    name: replace(kind, share=0.6 * kind.share) if kind.truth == "fraud" else kind for name, kind in KINDS.items()
}
ALL_KINDS = OLD_KINDS | {NEW_KIND: RELAY_ATTACK}

_HISTORY_EVENTS = 60_000
_EVENTS_BEFORE, _EVENTS_AFTER = 80_000, 50_000
_LIVE_EVENTS = 100_000
_LIVE_CELLS = 4_000_000
_HISTORY_SHARE = 0.6
_LABELLED_SHARE = {"fraud": 0.4, "low_risk": 0.1, "legit": 0.005}


@dataclass(frozen=True)
class Stretch:
    """`truth` has each event's `event_id`, `truth` and `kind`. `broken` are records that cannot be read."""

    events: Table
    truth: pl.DataFrame
    broken: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Traffic:
    """What the first model is fitted on, and what is streamed before and after the feedback."""

    history: Table
    before: Stretch
    after: Stretch


def labelled_history(
    count: int, rng: np.random.Generator, kinds: Mapping[str, Kind] = KINDS, cards: Cards | None = None
) -> pl.DataFrame:
    """Analysts have seen only a little of it, so most fraud sits unlabelled among the rest."""
    payments = simulate(count, rng, "old", kinds)
    payments = cards.stamp(payments) if cards else payments
    seen = pl.lit(pl.Series(rng.random(count))) < pl.col("truth").replace_strict(_LABELLED_SHARE)
    return payments.with_columns(label=pl.when(seen).then("truth")).drop("truth", "kind")


def simulated(seed: int, cards: Cards | None = None) -> Traffic:
    rng, name = np.random.default_rng(seed), Path("simulated card payments")

    def stretch(count: int, prefix: str, *broken: bytes) -> Stretch:
        live = simulate(count, rng, prefix, ALL_KINDS)
        live = cards.stamp(live) if cards else live
        return Stretch(Table.of(name, live.drop("truth", "kind")), live.select("event_id", "truth", "kind"), broken)

    broken = b'{"event_id": "cut-short", "amount":', b'{"event_id": "in-words", "amount": "twelve"}'
    return Traffic(
        Table.of(name, labelled_history(_HISTORY_EVENTS, rng, OLD_KINDS, cards)),
        stretch(_EVENTS_BEFORE, "pay", *broken),
        stretch(_EVENTS_AFTER, "later"),
    )


def from_file(path: Path, settings: EventSettings, seed: int) -> Traffic:
    """A random split. Events that have no id of their own, or share one, are named by their place in the file."""
    table = read_table(path, settings.date_order)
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
    live = order[cut:][: min(_LIVE_EVENTS, _LIVE_CELLS // table.frame.width)]
    truth = pl.Series(labels).replace_strict({int(label): label.name.lower() for label in Label})
    known = pl.DataFrame({"event_id": ids, "truth": truth}).with_columns(kind=pl.lit(""))
    before, after = live[: len(live) // 2].sort(), live[len(live) // 2 :].sort()
    return Traffic(
        table.take(order[:cut].sort()), *(Stretch(table.take(rows), known[rows]) for rows in (before, after))
    )
