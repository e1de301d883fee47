"""Cells of trimmed text, in which "" is missing, as dates and times."""

import re
from collections.abc import Sequence
from datetime import date

import duckdb
import numpy as np

from probsurf.data.checks import Array, require

# No format has a zone: with one, DuckDB rolls the 30th of February over into March.
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED = [
    f"{order} {year}"
    for month in ("%b", "%B")
    for order in (f"%d {month}", f"{month} %d")
    for year in ("%y", "%Y")
]
_CLOCK = r"\d:\d\d(?::[\d.]+)?"
# BST is British or Bangladeshi, and AST Atlantic, Arabian or Alaskan. UTC, GMT and Z can mean one thing only.
_ABBREVIATED = rf"({_CLOCK}(?: ?[AaPp][Mm])?) ?\(?[A-Za-z]{{2,5}}\)?( \d{{4}})?$"
_UNAMBIGUOUS = r"(?i)[\d (](utc|gmt|[ap]m)\)?( \d{4})?$"
# Whatever follows a date's time of day, other than AM or PM, is meant as a zone.
_ZONED = re.compile(
    r"(\d{4}|\d[-/.]\d\d?)[ T,]+\d\d?:\d\d(:[\d.]+)? ?+([ap]m)?+ ?[^\d\s:.]"
    r"|^\d{4}-\d\d-\d\d ?(UTC|GMT|Z|[+-]\d\d:\d\d)$",
    re.IGNORECASE,
)
_HOW_TO_ZONE = "Write it as in 2026-03-14 13:00 +01:00, or with UTC or Europe/London for the offset."
_YEARS_AHEAD = 10  # a two-digit year that lands further in the future is probably of the last century


def _are_abbreviated(cells: Array, db: duckdb.DuckDBPyConnection) -> Array:
    """Say which cells end in a time zone's abbreviation that could stand for several."""
    db.register("cells", {"cell": cells})
    test = f"regexp_matches(cell, '{_ABBREVIATED}') AND NOT regexp_matches(cell, '{_UNAMBIGUOUS}')"
    return np.asarray(db.sql(f"SELECT {test} AS found FROM cells").fetchnumpy()["found"], bool)


def _parse_times(cells: Array, db: duckdb.DuckDBPyConnection) -> Array:
    """Return each cell's time if days come first, and if months do, ``(2, cells)``."""

    def parsed(dates: Sequence[str]) -> str:
        return f"try_strptime(spaced, {[date + clock for date in dates for clock in _CLOCKS]})"

    db.register("cells", {"cell": cells})
    # Older DuckDB needs the seconds before a zone, and lets one row's zone stand for later rows that have none.
    seconds = (
        r"regexp_replace(regexp_replace(cell, '([T ]\d\d:\d\d)( |[Z+-])', '\1:00\2'), '(\d) ([Z+-])', '\1\2')"
    )
    zoned = f"try_cast({seconds} AS TIMESTAMPTZ)::TIMESTAMP"
    plain = f"if(regexp_matches(cell, '{_CLOCK} ?[A-Za-z+-]'), {zoned}, try_cast(cell AS TIMESTAMP))"
    iso = rf"CASE WHEN regexp_matches(cell, '^\d{{4}}[-/]\d') THEN {plain} END"
    part = r"(\w+?)(?:st|nd|rd|th)?[-/., ]+"
    spaced = rf"regexp_replace(cell, '^{part}{part}(\d{{4}}|\d\d)\b,?', '\1 \2 \3')"
    dotted = r"regexp_matches(cell, '^\d\d?\.\d\d?\.')"  # only days come first with points
    day_first, month_first = (parsed([f"{order} %y", f"{order} %Y"]) for order in ("%d %m", "%m %d"))
    year_first = rf"CASE WHEN regexp_matches(cell, '^\d{{4}}') THEN {parsed(['%Y %m %d'])} END"
    compact = r"CASE WHEN regexp_full_match(cell, '(19|20)\d{6}') THEN try_strptime(cell, '%Y%m%d') END"
    sure = f"coalesce({iso}, {year_first}, {compact}, {parsed(_NAMED)})"
    query = f"""SELECT coalesce(sure, {day_first}) AS a, coalesce(sure, if({dotted}, {day_first}, {month_first})) AS b
        FROM (SELECT *, {sure} AS sure FROM (SELECT cell, {spaced} AS spaced FROM cells))"""
    return np.array(
        [np.ma.filled(each, np.datetime64("NaT", "us")) for each in db.sql(query).fetchnumpy().values()],
        "datetime64[us]",
    )


def are_compact_dates(numbers: Array) -> bool:
    """Say whether numbers all read as dates such as 20260314."""
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_date = (
        (abs(year - 2000) < 100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day % 1 == 0)
    )
    return bool(len(numbers) and is_date.all())


def looks_like_times(cells: Array, db: duckdb.DuckDBPyConnection) -> bool:
    """Say whether most of some cells are dates; or, if they are bare numbers, all of them."""
    least = 1 if all(map(str.isdigit, cells)) else 0.5
    if not len(cells):
        return False
    are_parsed = ~np.isnat(_parse_times(cells, db)).all(axis=0)
    are_zoned = _are_abbreviated(cells, db) | [bool(_ZONED.search(cell)) for cell in cells]
    return bool(np.mean(are_parsed | are_zoned) >= least)


def _check_short_years(cells: Array, values: Array, order: str | None) -> None:
    """Refuse years of two digits whose century, or whose place in the date, is in doubt."""
    late = np.flatnonzero(values >= np.datetime64(f"{date.today().year + _YEARS_AHEAD}"))
    is_clear = np.ones(len(cells), bool)
    is_clear[late] = [bool(re.search(r"\d{4}", cell)) for cell in cells[late]]
    require(is_clear, cells, "", "the century is not clear. Write the years with four digits.")
    filled = cells != ""
    if order is None and all(
        re.match(r"\d\d-(0\d|1[0-2])-([0-2]\d|3[01])\b", cell) for cell in cells[filled]
    ):
        first, last = np.array([(cell[:2], cell[6:8]) for cell in cells[filled]], int).reshape(-1, 2).T
        problem = (
            "the year could come first. If so, write it with four digits; if not, give --dates day-first."
        )
        require(~filled | (len(set(first)) >= len(set(last))), cells, "", problem)


def times(cells: Array, order: str | None, db: duckdb.DuckDBPyConnection) -> tuple[Array, str | None]:
    """Return a column's dates and times, in UTC where they name a zone, and any `order` that the cells settled."""
    require(
        ~_are_abbreviated(cells, db), cells, "", f"a time zone's abbreviation is ambiguous. {_HOW_TO_ZONE}"
    )
    day_first, month_first = readings = _parse_times(cells, db)
    failures = (np.isnat(readings) & (cells != "")).sum(axis=1)
    inferred = None
    if order is None and not failures.any():
        problem = "the day or the month could come first. Say which: --dates day-first or month-first."
        require((day_first == month_first) | (cells == ""), cells, "", problem)
    elif order is None:
        inferred = "day-first" if failures[0] <= failures[1] else "month-first"
    values = month_first if (order or inferred) == "month-first" else day_first
    is_read = ~np.isnat(values) | (cells == "")
    if _ZONED.search(cells[is_read.argmin()]):
        require(is_read, cells, "", f"it is not a date and time with a known time zone. {_HOW_TO_ZONE}")
    require(is_read, cells, "", "it is not a date like the others.")
    _check_short_years(cells, values, order)
    return values, inferred
