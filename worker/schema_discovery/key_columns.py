"""Finds a file's id, label and time. The settings name them, or else they are guessed."""

import re

import numpy as np
import polars as pl

from worker.errors import CradError
from worker.events.cards import mask_value
from worker.events.times import DAY_MS, from_epoch, from_texts
from worker.files.cells import is_flat, read_times
from worker.files.number_text import as_bytes, words
from worker.files.table import Table, letters
from worker.files.time_text import look_like_dates
from worker.schema_discovery.roles import TIME_NAME, ColumnRole, guess_role
from worker.settings import EventSettings

_EVENT = "(event|transaction|trans|txn?|payment|order)"
_ID = re.compile(rf"({_EVENT}\.?)?(id|uuid)|{_EVENT}\.?(no|num|number|ref|reference)")
_LABEL = re.compile(rf"(is|{_EVENT})?(fraud|fraudulent|chargeback)(flag|label|bool)?|class|target")
_OTHER_TIME = re.compile(
    r"birth|dob|expir|open|since|sign.?up|regist|account|customer|user|last|first|fraud|chargeback", re.IGNORECASE
)
_SHORT_TRIPLE = r"^\d\d?([-.]\d\d?){2}$"  # As likely a version, or a bank's sort code.
_SAMPLE_ROWS = 1000
_MOSTLY_PRESENT = 0.8
_LONGEST_HISTORY_MS = 5 * 365 * DAY_MS


def find_id(table: Table, settings: EventSettings) -> str | None:
    """A guessed id is never a column of card numbers: ids are not masked."""

    def fits(column: pl.Series) -> bool:
        sample = column.head(_SAMPLE_ROWS).cast(pl.String)
        cards = sum(mask_value(value) != value for value in sample)
        return not column.dtype.is_float() and column.n_unique() > 0.9 * len(column) and 2 * cards < len(sample)

    guesses = (column.name for column in _open_to_guess(table, settings, _ID) if fits(column))
    return table.find(settings.id_field) or next(guesses, None)


def find_label(table: Table, settings: EventSettings) -> str | None:
    guesses = [
        each.name for each in _open_to_guess(table, settings, _LABEL) if guess_role(each) is ColumnRole.LABEL_LIKE
    ]
    only_guess = guesses[0] if len(guesses) == 1 and settings.label_field == EventSettings().label_field else None
    return table.find(settings.label_field) or only_guess


def guess_time(table: Table, columns: list[pl.Series]) -> str | None:
    """Of columns that hold times, the first that looks like the event's own. One with a time of day comes first."""
    dates = None
    for column in columns:
        if _OTHER_TIME.search(column.name) or column.count() < _MOSTLY_PRESENT * len(column):
            continue
        if _can_be_time(table, column):
            times = read_times(table, column.name, "UTC")
            if np.nanmax(times % DAY_MS, initial=0):
                return column.name
            dates = dates or column.name
    return dates


def unreadable_as_sent(table: Table, column: pl.Series) -> bool:
    """JSON shows how events spell their times, and the stream reads fewer spellings than files may have."""
    if not table.as_sent:
        return False
    sample = column.drop_nulls().head(_SAMPLE_ROWS)
    if sample.dtype.is_numeric():
        return bool(np.isinf(from_epoch(sample.cast(pl.Float64).to_numpy())).any())
    return bool(np.isinf(from_texts(as_bytes(words(sample)), "UTC")).any())


def _can_be_time(table: Table, column: pl.Series) -> bool:
    if column.dtype.is_temporal():
        return column.dtype not in (pl.Time, pl.Duration)
    sample = column.drop_nulls().head(_SAMPLE_ROWS)
    if unreadable_as_sent(table, column):
        return False
    named_so = bool(TIME_NAME.search(column.name))
    if look_like_dates(words(sample)).any():
        return named_so or not words(sample).str.contains(_SHORT_TRIPLE).any()
    try:
        times = read_times(table.take(column.is_not_null().arg_true().head(_SAMPLE_ROWS)), column.name, "UTC")
    except CradError:  # A count from some other start.
        return False
    long_digits = bool(words(sample).str.contains(r"^\d{8}").all())
    return named_so or (long_digits and float(np.ptp(times)) < _LONGEST_HISTORY_MS)


def _open_to_guess(table: Table, settings: EventSettings, name: re.Pattern[str]) -> list[pl.Series]:
    listed = set(map(table.find, (*settings.numbers, *settings.categories, *settings.ignore)))
    columns = (column for column in table.frame if settings.guess and column.name not in listed)
    return [column for column in columns if name.fullmatch(letters(column.name)) and is_flat(column)]
