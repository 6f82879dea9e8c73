"""Times as files spell them. Each spelling is rewritten as ISO 8601, and then read as the stream reads it."""

from enum import StrEnum

import numpy as np
import polars as pl

from worker.events.times import DAY_MS, Times, from_clock, from_texts
from worker.events.values import LONGEST_SPELLING, NO_NUMBER
from worker.files.number_text import EXCEL_ROUNDED, as_bytes, parse_numbers, words
from worker.files.table import Table

EXCEL_DAYS = (32_874, 73_051)  # From 1990 to 2100, as Excel counts days.
_EXCEL_1970 = 25_569

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_DAY, _YEAR = r"(?<day>\d\d?)(?:st|nd|rd|th)?", r"(?<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]?\s+)?"
_CLOCK = (
    r"(?:(?:t|,?\s+|\s+at\s+)(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?:(?<half>[ap])\.?m\.?)?\s*(?<utc>z|utc|gmt)?(?<offset>[+-]\d\d(?::?\d\d)?)?)?"
)
_PLAIN_DATES = (
    rf"(?<year>\d{{4}})[-/.](?<month>\d\d?|{_MONTH})[-/.]{_DAY}",
    rf"{_DAY}[-/.\s]*(?<month>{_MONTH})[-/.,\s]*{_YEAR}",
    rf"(?<month>{_MONTH})[-.\s]+{_DAY}[-,\s]+{_YEAR}",
)
_ORDERED_DATES = {
    "day_first": rf"(?<day>\d\d?)[-/.](?<month>\d\d?)[-/.]{_YEAR}",
    "month_first": rf"(?<month>\d\d?)[-/.](?<day>\d\d?)[-/.]{_YEAR}",
}
_PAST_TWELVE = "(1[3-9]|[23][0-9])"


class DateClue(StrEnum):
    """A cell that shows its column's order. 26/03/14 does not: it may start with the year."""

    DAY_FIRST = rf"^{_PAST_TWELVE}([-/.]\d\d?[-/.]\d{{4}}|\.\d\d?\.\d\d)"
    MONTH_FIRST = rf"^(0?\d|1[0-2])[-/.]{_PAST_TWELVE}[-/.]\d\d"


def look_like_dates(text: pl.Series) -> pl.Series:
    """Of lower-case text. Loose on purpose: a wrong time must be refused, not quietly taken for a category."""
    dates = (*_PLAIN_DATES, _ORDERED_DATES["day_first"])
    starts = (rf"^{_WEEKDAY}{date}($|[\s,]|t\d)" for date in dates)
    return pl.select(pl.any_horizontal(text.str.contains(each) for each in (*starts, r"^\d{8}t\d{4}")))[:, 0]


def times(table: Table, column: pl.Series, zone: str) -> Times:
    if column.dtype == pl.Date or isinstance(column.dtype, pl.Datetime):
        readings = column.dt.epoch("ms").cast(pl.Float64).to_numpy()
        return readings if getattr(column.dtype, "time_zone", None) else from_clock(readings, zone)
    text = words(column)
    text = text.zip_with(~text.is_in(NO_NUMBER).fill_null(True), pl.Series([""]))
    table.refuse(column, text.str.contains(EXCEL_ROUNDED), "a spreadsheet has cut its digits; export it as a date")
    found = _from_texts(text, zone)
    if np.isinf(found).any():
        found = np.where(np.isinf(found), _from_numbers(table, text, zone), found)
    if np.isinf(found).any():
        found = np.where(np.isinf(found), _from_texts(_as_iso(table, column, text), zone), found)
    mend = "if the column is no time, list it under events.ignore"
    table.refuse(column, pl.Series(np.isinf(found)), f"a time is written like 2026-03-14 09:30:00; {mend}")
    return found


def _from_texts(text: pl.Series, zone: str) -> Times:
    return from_texts(as_bytes(text.fill_null("?").str.head(LONGEST_SPELLING + 1)), zone)


def _from_numbers(table: Table, text: pl.Series, zone: str) -> Times:
    """Excel's days, which it shows to the second; or an epoch time with a decimal comma or grouped digits."""
    counts = parse_numbers(table, text)[0]
    days = counts.to_numpy()
    readings = np.round((days - _EXCEL_1970) * DAY_MS, -3)
    is_excel = (days >= EXCEL_DAYS[0]) & (days < EXCEL_DAYS[1])
    return np.where(is_excel, from_clock(readings, zone), _from_texts(counts.cast(pl.String), zone))


def _as_iso(table: Table, column: pl.Series, text: pl.Series) -> pl.Series:
    shown = [clue.name.lower() for clue in DateClue if table.shows(text, clue)]
    order = table.date_order or (shown[0] if shown else None)
    if not order:
        parts = text.str.extract_groups(f"^{_WEEKDAY}{_ORDERED_DATES['day_first']}").struct.unnest()
        mend = "set events.date_order (or CRAD_EVENTS__DATE_ORDER) to day_first or month_first"
        rule = f"the order of its parts is in doubt; {mend}"
        table.refuse(column, parts["day"].cast(pl.Int8) != parts["month"].cast(pl.Int8), rule)
    dates = (*_PLAIN_DATES, _ORDERED_DATES[order or "day_first"])
    return pl.select(pl.coalesce(_rewritten(text, date) for date in dates))[:, 0]


def _rewritten(text: pl.Series, date: str) -> pl.Series:
    parts = text.str.extract_groups(f"^{_WEEKDAY}{date}{_CLOCK}$").struct.unnest()
    year, hour, half = pl.col("year"), pl.col("hour").cast(pl.Int16), pl.col("half")
    century = pl.when(year.str.len_bytes() > 2).then(pl.lit("")).when(year < "70").then(pl.lit("20"))
    month = pl.col("month").str.head(3).replace({name: str(number) for number, name in enumerate(_MONTHS, 1)})
    hour = pl.when(half.is_null()).then(hour.fill_null(0)).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    iso = pl.concat_str(
        *(century.otherwise(pl.lit("19")), year, month.str.zfill(2), pl.col("day").str.zfill(2), pl.lit("T")),
        *(hour.cast(pl.String).str.zfill(2), pl.col("minute").fill_null("00"), pl.col("second").fill_null("00")),
        pl.coalesce("offset", pl.col("utc").str.replace(".+", "Z"), pl.lit("")),
    )
    return parts.select(iso)[:, 0]
