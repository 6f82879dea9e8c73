"""Works out from a file which columns are numbers, which are categories, and which are no features at all."""

import re
from dataclasses import dataclass
from enum import Enum

import polars as pl
from pydantic import ValidationError

from crad_models.features import Schema
from worker.errors import CradError
from worker.events.values import BOOLEANS, NO_NUMBER
from worker.files.cells import is_flat
from worker.files.number_text import words
from worker.files.table import Table
from worker.settings import EventSettings, describe_invalid

_SAMPLE_ROWS = 10_000
_FEW_VALUES = 64
_FEWEST_TICKS = 31
_MOST = 0.8
# Loose on purpose: a column of `$1,200.50` must be refused cell by cell, not quietly taken for categories.
_DIGITS = r"(\d{1,3}([,'\s]\d{3})+(\.\d+)?|\d{1,3}([.'\s]\d{3})+(,\d+)?|\d*[.,]?\d+\.?)"
_NUMBER = rf"^[-+\u2212(]?\p{{Sc}}?\s?[-+]?{_DIGITS}(e[-+]?\d+)?\s?[\p{{Sc}}%)-]?$"
_ADDRESS = r"^\d{1,3}(\.\d{1,3}){3}$|^\+\d[\d\s-]{9,}$"
_LONG_DIGITS = r"^(\d{13,}(\.0)?|\d\.\d{12,}e\+?1[2-8]|(\d{4}[ -]){3}\d+)$"
_DATES = (r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}", r"\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4}", r"[a-z]{3,9} \d{1,2}, \d{4}")
_TIME = rf"^({'|'.join(_DATES)})($|[ t,])|^\d\d?:\d\d"
_TIME_AS_NUMBER = r"^1[3-9]\d{8}([.,]\d+)?$|^20\d\d(0[1-9]|1[0-2])[0-3]\d$"
_CLOCK_NAME = re.compile(r"time|date|day|step|index|seq|^unnamed", re.IGNORECASE)
_ENTITIES = "account|card|customer|device|merchant|order|payment|phone|terminal|transaction|user"
_ID_NAME = re.compile(rf"(^|[\W_])(id|ID|Id)$|[a-z]I[dD]$|(?i:({_ENTITIES})id$|^({_ENTITIES})[\W_]?(no|num|number)$)")
_LABEL_NAME = re.compile(r"fraud|chargeback|^(class|target|label)$", re.IGNORECASE)
_UNUSABLE_NAME = re.compile(r'["\\\x00-\x1f]')


class Role(Enum):
    """Those after the first two are reasons to leave a column out."""

    NUMBER = "a number"
    CATEGORY = "a category"
    IDENTIFIER = "looks like an identifier"
    TIME = "holds dates or times"
    NESTED = "holds lists, objects or bytes"
    EMPTY = "is empty"
    LABEL_COPY = "copies the label"
    LABEL_LIKE = "looks like a label; if it is the one to learn from, name it in events.label_field"
    UNUSABLE_NAME = "has a quote, backslash or line break in its name"


@dataclass(frozen=True)
class Inferred:
    schema: Schema
    left_out: dict[str, Role]


def guess_role(column: pl.Series) -> Role:
    if _UNUSABLE_NAME.search(column.name):
        return Role.UNUSABLE_NAME
    if not is_flat(column):
        return Role.NESTED
    if column.dtype.is_temporal():
        return Role.TIME
    present = column.drop_nulls()
    sample = words(present.sample(min(len(present), _SAMPLE_ROWS), seed=0))
    sample = sample.filter(~sample.is_in(NO_NUMBER))
    if sample.is_empty():
        return Role.EMPTY

    def mostly(pattern: str) -> bool:
        return sample.str.contains(pattern).sum() >= _MOST * len(sample)

    distinct = sample.n_unique()
    if mostly(_TIME) or mostly(_TIME_AS_NUMBER) or _is_clock(present):
        return Role.TIME
    if _LABEL_NAME.search(column.name) and sample.is_in([*BOOLEANS, "0", "1", "0.0", "1.0", "yes", "no"]).all():
        return Role.LABEL_LIKE
    if mostly(_LONG_DIGITS) and not _ID_NAME.search(column.name):
        return Role.IDENTIFIER
    if _ID_NAME.search(column.name) or mostly(_ADDRESS):
        return Role.IDENTIFIER if distinct > min(_FEW_VALUES, len(sample) / 2) else Role.CATEGORY
    if mostly(f"{_NUMBER}|^({'|'.join(BOOLEANS)}|-?inf(inity)?)$") and not sample.str.contains(r"^0\d+$").any():
        return Role.NUMBER
    return Role.IDENTIFIER if distinct > max(len(sample) / 2, 10) else Role.CATEGORY


def _is_clock(column: pl.Series) -> bool:
    """A count of seconds, days or rows. Later events would all lie beyond what the model has seen."""
    if not _CLOCK_NAME.search(column.name):
        return False
    values = column.cast(pl.Float64, strict=False).drop_nulls()
    return values.is_sorted() and values.n_unique() > _FEWEST_TICKS


def infer_schema(table: Table, settings: EventSettings) -> Inferred:
    """The settings have the last word on any column that they name; the others are guessed."""
    id_field, label_field = table.find(settings.id_field), table.find(settings.label_field)
    for name in ("id_field", "label_field"):
        wanted = getattr(settings, name)
        if wanted != getattr(EventSettings(), name) and not table.find(wanted):
            raise CradError(f"{table.path} has no column `{wanted}`, which events.{name} names")
    named = (*settings.numbers, *settings.categories)
    if label_field and label_field in map(table.find, named):
        raise CradError(f"`{label_field}` is the label, so it cannot be listed as a number or a category")

    settled = {id_field, label_field, *map(table.find, (*named, *settings.ignore))}
    roles = {column.name: guess_role(column) for column in table.frame if column.name not in settled}
    if label_field:
        label = table.frame[label_field]
        roles |= {name: Role.LABEL_COPY for name in roles if _copies(table.frame[name], label)}

    def having(role: Role) -> tuple[str, ...]:
        return tuple(name for name in roles if roles[name] is role)

    numbers, categories = settings.numbers + having(Role.NUMBER), settings.categories + having(Role.CATEGORY)
    if not numbers and not categories:
        raise CradError(f"{table.path} has no column that can serve as a number or a category")
    try:
        schema = Schema(id_field=id_field, numbers=numbers, categories=categories)
    except ValidationError as error:
        raise CradError(f"the events settings are wrong: {describe_invalid(error)}") from None
    return Inferred(schema, {name: role for name, role in roles.items() if name not in schema.fields})


def _copies(column: pl.Series, label: pl.Series) -> bool:
    if not (is_flat(column) and is_flat(label)) or label.n_unique() < 2:
        return False
    return all(words(column.head(rows)).equals(words(label.head(rows))) for rows in (100, len(label)))
