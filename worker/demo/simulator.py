"""Seeded card payments: ordinary ones, harmless oddities, and several kinds of fraud that overlap with both."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

Weights = Mapping[str, float]

_SHOPS: Weights = {
    "groceries": 30,
    "restaurants": 18,
    "fuel": 10,
    "transport": 10,
    "clothing": 9,
    "digital_goods": 8,
    "pharmacy": 5,
    "electronics": 4,
    "hotels": 2.5,
    "cash": 2.5,
    "jewellery": 0.5,
    "gift_cards": 0.5,
}


@dataclass(frozen=True)
class Kind:
    """How one kind of payment is drawn. Pairs are a median and a spread, on a log scale but for `hour`."""

    truth: str
    share: float
    amount: tuple[float, float] = (28, 0.9)
    hour: tuple[float, float] = (14, 4)
    km_from_home: tuple[float, float] = (5, 1.1)
    card_age_days: tuple[float, float] = (600, 0.8)
    payments_last_hour: float = 0.25
    declines_last_day: float = 0.04
    abroad: float = 0.02
    new_device: float = 0.05
    merchant: Weights = field(default_factory=lambda: _SHOPS)
    entry: Weights = field(default_factory=lambda: {"contactless": 48, "chip": 21, "online": 30, "swipe": 1})


_ORDINARY = Kind("legit", 1)
_ONLINE = replace(_ORDINARY, entry={"online": 1})

KINDS = {
    "ordinary": _ORDINARY,
    "holiday": replace(
        _ORDINARY,
        truth="low_risk",
        share=0.008,
        amount=(60, 0.9),
        km_from_home=(1500, 0.7),
        abroad=0.9,
        merchant={"hotels": 3, "restaurants": 5, "transport": 2, "cash": 1},
        entry={"contactless": 6, "chip": 4, "swipe": 0.3},
    ),
    "big purchase": replace(
        _ORDINARY, truth="low_risk", share=0.004, amount=(900, 0.5), merchant={"electronics": 3, "jewellery": 1}
    ),
    "night shift": replace(
        _ORDINARY, truth="low_risk", share=0.006, amount=(9, 0.7), hour=(3, 1.2), payments_last_hour=1
    ),
    "card testing": replace(
        _ONLINE,
        truth="fraud",
        share=0.0014,
        amount=(1.5, 0.7),
        hour=(4, 5),
        payments_last_hour=5,
        declines_last_day=2,
        abroad=0.5,
        new_device=0.9,
        merchant={"digital_goods": 8, "transport": 2},
    ),
    "account takeover": replace(
        _ONLINE,
        truth="fraud",
        share=0.0012,
        amount=(520, 0.6),
        hour=(2, 4),
        payments_last_hour=1.8,
        declines_last_day=0.6,
        abroad=0.4,
        new_device=0.95,
        merchant={"electronics": 5, "gift_cards": 4, "clothing": 1},
    ),
    "cloned card": replace(
        _ORDINARY,
        truth="fraud",
        share=0.001,
        amount=(280, 0.5),
        hour=(23, 4),
        km_from_home=(2500, 1),
        payments_last_hour=2,
        declines_last_day=0.4,
        abroad=0.8,
        merchant={"cash": 6, "fuel": 2, "jewellery": 2},
        entry={"swipe": 9, "chip": 1},
    ),
    "bust-out": replace(
        _ORDINARY,
        truth="fraud",
        share=0.0006,
        amount=(1100, 0.5),
        card_age_days=(20, 0.6),
        payments_last_hour=2,
        merchant={"jewellery": 4, "electronics": 3, "cash": 3},
        entry={"chip": 1},
    ),
}

# Each of its values is common, and none resembles the fraud above. Only their combination gives it away.
RELAY_ATTACK = replace(
    _ORDINARY,
    truth="fraud",
    share=0.0015,
    amount=(92, 0.06),
    hour=(8, 0.8),
    km_from_home=(38, 0.25),
    payments_last_hour=0.8,
    merchant={"pharmacy": 3, "clothing": 2},
    entry={"contactless": 1},
)


def simulate(count: int, rng: np.random.Generator, prefix: str, kinds: Mapping[str, Kind] = KINDS) -> pl.DataFrame:
    """Payments in random order. The columns `truth` and `kind` say what each really is."""
    shares = np.array([kind.share for kind in kinds.values()])
    counts = rng.multinomial(count, shares / shares.sum())
    payments = pl.concat(_draw(name, kind, size, rng) for (name, kind), size in zip(kinds.items(), counts, strict=True))
    ids = pl.Series("event_id", [f"{prefix}-{number:06d}" for number in range(count)])
    return payments[rng.permutation(count)].insert_column(0, ids)


def _draw(name: str, kind: Kind, count: int, rng: np.random.Generator) -> pl.DataFrame:
    def around(median: float, spread: float) -> pl.Series:
        return pl.Series(rng.lognormal(np.log(median), spread, count))

    def pick(weights: Weights) -> pl.Series:
        chances = np.array(list(weights.values()))
        return pl.Series(list(weights)).gather(rng.choice(len(chances), count, p=chances / chances.sum()))

    online = pl.col("entry") == "online"
    return pl.DataFrame(
        {
            "amount": around(*kind.amount).round(2),
            "merchant": pick(kind.merchant),
            "entry": pick(kind.entry),
            "hour": rng.normal(*kind.hour, count).round().astype(np.int64) % 24,
            "country": pick({"home": 1 - kind.abroad, "abroad": kind.abroad}),
            "km_from_home": around(*kind.km_from_home).round(1),
            "device": pick({"known": 1 - kind.new_device, "new": kind.new_device}),
            "card_age_days": around(*kind.card_age_days).cast(pl.Int64),
            "payments_last_hour": rng.poisson(kind.payments_last_hour, count),
            "declines_last_day": rng.poisson(kind.declines_last_day, count),
        }
    ).with_columns(
        pl.when(~online).then("km_from_home"),
        pl.when(online).then("device"),
        truth=pl.lit(kind.truth),
        kind=pl.lit(name),
    )
