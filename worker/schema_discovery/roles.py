"""Guesses what one column holds, from its name and its values."""

import re
from enum import Enum

import polars as pl

from worker.events.values import BOOLEANS, NO_NUMBER
from worker.files.cells import is_flat, is_label
from worker.files.number_text import EXCEL_ROUNDED, words
from worker.files.time_text import EXCEL_DAYS, look_like_dates
from worker.settings import is_field_name

FEW_VALUES = 64
TIME_NAME = re.compile(r"(?i:time|date|datum|stamp|epoch|created|(^|[\W_])(day|ts|at|on|when)$)|[a-z](At|Ts)$")
CLOCK_NAME = re.compile(r"time|date|day|step|index|seq|^unnamed", re.IGNORECASE)

_SAMPLE_ROWS = 10_000
_FEWEST_TICKS = 31
_SERIAL_DIGITS = 6
_ROW_NAME = re.compile(r"(row|line|record)?[\W_]?(no|nr|num|number|#)?\.?", re.IGNORECASE)
_MOST = 0.8
_RECENT_EXCEL_DAYS = (40_179, 51_136)  # From 2010 to 2040. Under any name, little else stays within these.
# Loose on purpose: a column of `$1,200.50` must be refused cell by cell, not quietly taken for categories.
_DIGITS = r"(\d{1,3}([,'\s]\d{3})+(\.\d+)?|\d{1,3}([.'\s]\d{3})+(,\d+)?|\d*[.,]?\d+\.?)"
_NUMBER = rf"^[-+\u2212(]?\p{{Sc}}?\s?[-+]?{_DIGITS}(e[-+]?\d+)?\s?[\p{{Sc}}%)-]?$"
_MONEY = r"^([a-z]{3}\s?|[a-z]{1,2}\p{Sc}\s?)-?[\d.,' ]+[.,]\d\d$|^-?[\d.,' ]+[.,]\d\d\s?[a-z]{2,3}$"
_ADDRESS = r"^\d{1,3}(\.\d{1,3}){3}$|^\+\d[\d\s-]{9,}$"
_LONG_DIGITS = r"^(\d{13,}(\.0)?|\d[.,](\d{12,}|\d{4,5})e\+?1[2-8]|(\d{4}[ -]){3}\d+)$"
_TIME_OF_DAY = r"^\d\d?:\d\d"
_TIME_AS_NUMBER = r"^1[3-9]\d{8}(\d{3}){0,3}([.,]\d+)?$|^20\d\d(0[1-9]|1[0-2])[0-3]\d$"
_ENTITIES = "acct|account|card|client|customer|device|invoice|merchant|order|payment|phone|terminal|transaction|user"
_ID_NAME = re.compile(
    rf"(^|[\W_])(id|ID|Id)$|[a-z]I[dD]$|(?i:({_ENTITIES})id$|^({_ENTITIES})[\W_]?(no|num|number)$"
    r"|(^|[\W_])(ref|reference|rrn|phone)$|^account$)"
)
_BUSINESS_NAME = re.compile(r"(?i)(merchant|shop|store|issuer|acquirer)([\W_]?(id|no|num|number|name))?$")
_LABEL_NAME = re.compile(r"fraud|chargeback|^(class|target|label)$", re.IGNORECASE)
_OUTCOME_NAME = re.compile("fraud|chargeback", re.IGNORECASE)


class ColumnRole(Enum):
    """Those after the first two are reasons to leave a column out."""

    NUMBER = "a number"
    CATEGORY = "a category"
    IDENTIFIER = "looks like an identifier"
    TIME = "holds dates or times"
    ODD_TIME = "holds times that a worker could not read; to use them, events need ISO 8601 or epoch times"
    NESTED = "holds lists, objects or bytes"
    EMPTY = "is empty"
    LABEL_COPY = "copies the label, or gives it away"
    LABEL_LIKE = "looks like a label; if it is the one to learn from, name it in events.label_field"
    UNUSABLE_NAME = "has a quote, backslash, line break or too many dots in its name"
    UNLISTED = "is not listed under events"


def guess_role(column: pl.Series) -> ColumnRole:
    if not is_field_name(column.name):
        return ColumnRole.UNUSABLE_NAME
    if not is_flat(column):
        return ColumnRole.NESTED
    if column.dtype.is_temporal():
        return ColumnRole.TIME
    present = column.drop_nulls()
    sample = words(present.sample(min(len(present), _SAMPLE_ROWS), seed=0))
    sample = sample.filter(~sample.is_in(NO_NUMBER))
    if sample.is_empty():
        return ColumnRole.EMPTY

    def mostly(matches: str | pl.Series) -> bool:
        return (sample.str.contains(matches) if isinstance(matches, str) else matches).sum() >= _MOST * len(sample)

    distinct = sample.n_unique()
    repeats = ColumnRole.IDENTIFIER if distinct > min(FEW_VALUES, len(sample) / 2) else ColumnRole.CATEGORY
    if mostly(look_like_dates(sample)) or mostly(_TIME_OF_DAY) or _is_clock(present):
        return ColumnRole.TIME
    if _tells_outcome(sample):
        return ColumnRole.LABEL_LIKE
    if mostly(EXCEL_ROUNDED):
        return ColumnRole.IDENTIFIER
    is_business = bool(_BUSINESS_NAME.search(column.name)) and present.n_unique() <= len(present) / 2
    if _ID_NAME.search(column.name):
        return ColumnRole.CATEGORY if is_business else repeats
    if mostly(_TIME_AS_NUMBER) or _holds_excel_days(sample):
        return ColumnRole.TIME
    if mostly(_LONG_DIGITS) or _is_serial(present, sample):
        return ColumnRole.IDENTIFIER
    if mostly(_ADDRESS):
        return repeats
    if (
        mostly(f"{_NUMBER}|{_MONEY}|^({'|'.join(BOOLEANS)}|-?inf(inity)?)$")
        and not sample.str.contains(r"^0\d+$").any()
    ):
        return ColumnRole.NUMBER
    return ColumnRole.IDENTIFIER if distinct > max(len(sample) / 2, 10) and not is_business else ColumnRole.CATEGORY


def is_business_id(column: pl.Series) -> bool:
    """Such as `merchant_id`, with many values. It names no person, so it can serve as a category or as an entity."""
    return bool(_BUSINESS_NAME.search(column.name) and _ID_NAME.search(column.name)) and column.n_unique() > FEW_VALUES


def _tells_outcome(sample: pl.Series) -> bool:
    """Numbers other than 0 and 1, as in `fraud_score` or `past_chargebacks`, may well be known in time."""
    others = sample.filter(~is_label(sample))
    if not _LABEL_NAME.search(sample.name) or others.str.contains(_NUMBER).any():
        return False
    return bool(_OUTCOME_NAME.search(sample.name)) or len(others) <= (1 - _MOST) * len(sample)


def _is_serial(column: pl.Series, sample: pl.Series) -> bool:
    """Whole numbers that hardly repeat, and that either count the rows or all have the same many digits."""
    if len(sample) <= FEW_VALUES or sample.n_unique() < 0.95 * len(sample) or not sample.str.contains(r"^\d+$").all():
        return False
    widths = sample.str.len_bytes().unique()
    steps = column.head(_SAMPLE_ROWS).cast(pl.Int64, strict=False).diff().abs()
    return (len(widths) == 1 and widths[0] >= _SERIAL_DIGITS) or bool(
        _ROW_NAME.fullmatch(column.name) and (steps == 1).all()
    )


def _is_clock(column: pl.Series) -> bool:
    """A count of seconds, days or rows. Later events would all lie beyond what the model has seen."""
    if not CLOCK_NAME.search(column.name):
        return False
    values = column.cast(pl.Float64, strict=False).drop_nulls()
    in_order = values.is_sorted() or values.is_sorted(descending=True)
    return (in_order or column.name.lower() in ("time", "timestamp")) and values.n_unique() > _FEWEST_TICKS


def _holds_excel_days(sample: pl.Series) -> bool:
    days = sample.str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    return days.is_between(*EXCEL_DAYS if TIME_NAME.search(sample.name) else _RECENT_EXCEL_DAYS).all()
