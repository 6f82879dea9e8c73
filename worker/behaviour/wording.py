"""A behaviour feature's value in plain words, for an alert's reasons."""

import re

from crad_models.behaviour import BehaviourFeature, Measure
from worker.text import counted

_UNITS = {"d": ("day", 86_400), "h": ("hour", 3600), "m": ("minute", 60), "s": ("second", 1)}
_NAMES_NOTHING = {"id", "no", "num", "number", "hash", "token", "key", "ref"}


def in_words(column: BehaviourFeature, value: float, usual: float) -> str:
    this, field = f"this {_noun(column.entity)}", column.field
    lately = f"in about {counted(int(column.horizon[:-1]), _UNITS[column.horizon[-1]][0])}" if column.horizon else ""
    match column.measure:
        case Measure.COUNT:
            return f"{this} has had {counted(value, 'event')} {lately}; usually {usual:,.0f}"
        case Measure.SUM:
            return f"{this}'s {field} adds up to {value:,.2f} {lately}; usually {usual:,.2f}"
        case Measure.MEAN:
            return f"{this}'s {field} averages {value:,.2f} {lately}; usually {usual:,.2f}"
        case Measure.TIMES_USUAL:
            return f"{field} is {value:{',.1f' if abs(value) >= 1 else '.2g'}}x {this}'s usual"
        case Measure.SECONDS_SINCE_LAST if value > usual:  # It may never have been seen.
            return f"{this} had not been seen for at least {_span(value)}; usually {_span(usual)}"
        case Measure.SECONDS_SINCE_LAST:
            return f"{this} was last seen {_span(value)} ago; usually {_span(usual)}"
        case Measure.IS_NEW:
            return f"{field} is {'new' if value else 'not new'} to {this}"
        case Measure.FRAUDS if 0 < value <= 0.5:
            return f"{this} has had confirmed fraud, though little {lately}"
        case Measure.FRAUDS:
            return f"{this} has had {counted(value, 'confirmed fraud')} {lately}"
        case Measure.FRAUD_RATE:
            return f"{this} has had {value:.2g} confirmed frauds an event {lately}"
        case Measure.DAYS_OF_FRAUD | Measure.FRAUD_MEAN if not value:
            return f"{this} has had no confirmed fraud for a week"
        case Measure.DAYS_OF_FRAUD:
            return f"{this} has had confirmed frauds for {_span(86_400 * value)}"
        case _:
            return f"{this}'s recent confirmed frauds had a mean {field} of {value:,.2f}"


def _noun(field: str) -> str:
    """`card` for `card_id`, `cardNumber` or `payment.card.token`."""
    words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field).lower())
    return next((word for word in reversed(words) if word and word not in _NAMES_NOTHING), field)


def _span(seconds: float) -> str:
    unit, size = next((each for each in _UNITS.values() if seconds >= 2 * each[1]), _UNITS["s"])
    return counted(seconds / size, unit)
