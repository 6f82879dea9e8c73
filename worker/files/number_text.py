"""Numbers as files spell them."""

import polars as pl

from worker.events.values import BOOLEANS, NO_NUMBER


def _sure_decimal(mark: str, other: str) -> str:
    """`1,234` could mean either, so only other groupings tell which mark is the decimal one."""
    not_three_after = rf"[\d{other}\s']*\d[{mark}](\d{{1,2}}|\d{{4,}}|\d+[eE][+-]?\d+)"
    no_group_before = rf"(0|\d{{4,}}|[\d{other}]+[{other}]\d+)[{mark}]\d+"
    return rf"^[+-]?({not_three_after}|{no_group_before})$"


SURE_DECIMAL_COMMA, _SURE_DECIMAL_POINT = _sure_decimal(",", "."), _sure_decimal(".", ",")


def words(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().str.to_lowercase()


def parse_numbers(column: pl.Series, decimal_comma: bool) -> tuple[pl.Series, pl.Series]:
    """The values, and which cells are neither a number nor missing."""
    text = column.str.replace_many([",", "."], [".", ","]) if decimal_comma else column
    values = text.cast(pl.Float64, strict=False).fill_nan(None)
    if values.null_count() == column.null_count():
        return values, pl.repeat(False, len(column), eager=True)
    spelled = _ungrouped(words(text))
    values = spelled.cast(pl.Float64, strict=False).fill_nan(None)
    values = values.fill_null(spelled.replace_strict(BOOLEANS, default=None, return_dtype=pl.Float64))
    return values, values.is_null() & ~spelled.is_in(NO_NUMBER).fill_null(True)


def _ungrouped(text: pl.Series) -> pl.Series:
    """Without thousands separators. A comma counts as one only if the column has a sure decimal point."""
    separator = r"[\s',]" if text.str.contains(_SURE_DECIMAL_POINT).any() else r"[\s']"
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({separator}\d{{3}})+(\.\d+)?$")
    return text.str.replace_all(separator, "").zip_with(grouped.fill_null(False), text)
