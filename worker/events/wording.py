"""A reason in plain words."""

import re
from functools import lru_cache
from typing import Any

from crad_models.behaviour import Column, Measure
from crad_models.reasons import Reason
from worker.words import counted

_UNITS = {"d": ("day", 86_400), "h": ("hour", 3600), "m": ("minute", 60), "s": ("second", 1)}
_NAMES_NOTHING = {"id", "no", "num", "number", "hash", "token", "key", "ref"}


def reason_text(reason: Reason, behaviour: Column | None) -> str:
    """What the value is, what is usual if that is not, and how much likelier fraud is."""
    value, unusual = reason.value, reason.unusual
    if behaviour and isinstance(value, float) and isinstance(reason.usual, float):
        text = in_words(behaviour, value, reason.usual)
    elif reason.share is not None:
        text = f"{reason.field} is {_spoken(value)}, {_how_often(reason.share)}"
    else:
        text = f"{reason.field} is {_spoken(value)}" + _usually(reason.usual, reason.usual_range) * unusual
    if reason.lift:
        return f"{text}; {likelier(reason.lift)}"
    return text if unusual else f"{text}; that counts only together with other fields"


def likelier(lift: float) -> str:
    return f"fraud is at least {lift:{',.0f' if lift >= 10 else '.1f'}}x as likely at such values"


@lru_cache(maxsize=4096)
def usual_values(usual: float | str | None, span: tuple[float, float] | None) -> tuple[object, tuple[Any, Any] | None]:
    """To the digits that the model's precision supports, which are too few to give a card number away."""
    return _rounded(usual), (_rounded(span[0]), _rounded(span[1])) if span else None


def in_words(column: Column, value: float, usual: float) -> str:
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
        case Measure.DAYS_OF_FRAUD | Measure.FRAUD_MEAN if not value:
            return f"{this} has had no confirmed fraud for a week"
        case Measure.DAYS_OF_FRAUD:
            return f"{this} has had confirmed frauds for {_span(86_400 * value)}"
        case _:
            return f"{this}'s recent confirmed frauds had a mean {field} of {value:,.2f}"


@lru_cache(maxsize=4096)
def _usually(usual: float | str | None, span: tuple[float, float] | None) -> str:
    middle, ends = usual_values(usual, span)
    within = f" ({_spoken(ends[0])} to {_spoken(ends[1])})" if ends and ends[0] != ends[1] else ""
    return f"; usually {_spoken(middle)}{within}"


def _how_often(share: float) -> str:
    return f"as in {100 * share:.{0 if share >= 0.01 else 1}f}% of events" if share >= 0.001 else "which is rare"


def _rounded(usual: float | str | None) -> float | str | None:
    return float(f"{usual:.6g}") if isinstance(usual, float) else usual


def _spoken(value: object) -> str:
    if value is None:
        return "missing"
    if isinstance(value, float):
        return f"{value:.2f}".removesuffix(".00") if 1 <= abs(value) < 1e12 else f"{value:.3g}"
    return str(value)


def _noun(field: str) -> str:
    """`card` for `card_id`, `cardNumber` or `payment.card.token`."""
    words = re.split(r"[\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", field).lower())
    return next((word for word in reversed(words) if word and word not in _NAMES_NOTHING), field)


def _span(seconds: float) -> str:
    unit, size = next((each for each in _UNITS.values() if seconds >= 2 * each[1]), _UNITS["s"])
    return counted(seconds / size, unit)
