from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from worker.errors import CradError
from worker.files.cells import read_times
from worker.files.reader import read_table
from worker.files.table import Table
from worker.schema_discovery.roles import ColumnRole, guess_role

TIMES = [datetime(2026, 3, 4, 0, 5), datetime(2026, 3, 14, 21, 30)]
IN_UTC = [1772582700000, 1773523800000]


def table_of(tmp_path, cells, date_order=None):
    (tmp_path / "a.csv").write_text("n;time\n" + "".join(f"1;{cell}\n" for cell in cells))
    return read_table(tmp_path / "a.csv", date_order)


@pytest.mark.parametrize(
    "cells",
    [
        *(
            [time.strftime(form) for time in TIMES]
            for form in (
                *(
                    "%Y-%m-%d %H:%M",
                    "%Y/%-m/%-d %-H:%M:%S",
                    "%d.%m.%Y %H:%M",
                    "%d.%m.%y %H:%M",
                    "%d/%m/%Y %H:%M:%S.000",
                ),
                *("%-m/%-d/%y %-I:%M %p", "%d-%b-%y %H:%M", "%B %-d, %Y at %I:%M:%S %p", "%a, %d %b %Y %H:%M:%S"),
                "%Y%m%dT%H%M%S",
            )
        ),
        ["46085.003472", "46095.895833"],
        ["46085,003472", "46095,895833"],
    ],
    ids=lambda cells: cells[1],
)
def test_every_spelling_gives_the_same_time_on_the_zones_clocks(tmp_path, cells):
    table = table_of(tmp_path, [*cells, "", "N/A"])
    assert guess_role(table.frame["time"]) is ColumnRole.TIME
    np.testing.assert_array_equal(read_times(table, "time"), [*IN_UTC, np.nan, np.nan])
    assert read_times(table, "time", "Europe/Paris")[:2].tolist() == [each - 3_600_000 for each in IN_UTC]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series(TIMES).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
        pl.Series(TIMES).dt.offset_by("1h"),
        pl.Series(IN_UTC),
        pl.Series(IN_UTC) / 1000,
        pl.Series(["2026-03-04 00:05:00 UTC", "14 Mar 2026 16:30 -0500"]),
    ],
)
def test_a_time_that_names_its_offset_keeps_it(column):
    assert read_times(Table.of(Path("a"), column.to_frame("t")), "t", "Europe/Paris").tolist() == IN_UTC


def test_a_date_is_its_midnight():
    table = Table.of(Path("a"), pl.DataFrame({"a": [date(2026, 3, 4)], "b": [20260304], "c": ["4 March 2026"]}))
    assert {read_times(table, name)[0] for name in "abc"} == {1772582400000}


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["03/03/2026", "04/03/2026"], r"line 3: `time` is '04/03/2026'.* set events\.date_order"),
        (["26/03/14"], r"set events\.date_order"),
        (["14/03/2026", "03/14/2026"], "line 3"),
        (["2026-02-30"], "a time is written like"),
        (["2026-03-14 13:00 PM"], "a time is written like"),
        (["2026-03-14 09:30 EST"], "a time is written like"),
        (["1.77352E+12"], "cut its digits"),
        (["172792"], "a time is written like"),
    ],
)
def test_a_time_in_doubt_is_refused(tmp_path, cells, words):
    with pytest.raises(CradError, match=words):
        read_times(table_of(tmp_path, cells), "time")


@pytest.mark.parametrize(("order", "cell"), [("day_first", "04/03/26 00:05"), ("month_first", "03/04/26 00:05")])
def test_the_settings_settle_the_order(tmp_path, order, cell):
    assert read_times(table_of(tmp_path, [cell], order), "time")[0] == IN_UTC[0]
