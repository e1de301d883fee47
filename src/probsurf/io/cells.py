"""Cells of text as numbers, times and labels. Each reader takes trimmed text, in which "" is missing."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import duckdb
import numpy as np

from probsurf.checks import Array, RowError, require
from probsurf.io.header import key, tidy

MISSING = ("na", "n/a", "#n/a", "nan", "null", "<na>", "nat")
BOOLEANS = (("0", "1"), ("false", "true"), ("no", "yes"))
_NUMBER = (
    r"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
)
_STYLES = {"point": (".", ","), "comma": (",", ".")}
_PATTERNS = {
    name: re.compile(_NUMBER.format(mark=mark, group=group)) for name, (mark, group) in _STYLES.items()
}
_CLOCK = re.compile(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])m)?", re.IGNORECASE)


def _readings(cell: str) -> tuple[float, float]:
    """Return a cell's value with a decimal point and with a decimal comma, NaN where it has none."""
    cell = key(cell).replace("−", "-")
    if clock := _CLOCK.fullmatch(cell):  # a time of day is a number of hours
        hour = int(clock[1]) % 12 + 12 * (clock[4] == "p") if clock[4] else int(clock[1])
        return (hours := hour + int(clock[2]) / 60 + float(clock[3] or 0) / 3600), hours
    point, comma = (
        float(re.sub(f"[{group} '’]", "", cell).replace(mark, "."))
        if _PATTERNS[name].fullmatch(cell)
        else np.nan
        for name, (mark, group) in _STYLES.items()
    )
    return point, comma


def both_readings(cells: Array, db: duckdb.DuckDBPyConnection) -> Array:
    """Return ``(2, cells)``: `_readings` of every cell. The usual spellings are settled in bulk."""
    db.register("cells", {"cell": cells})
    plain = r"regexp_full_match(cell, '-?\d+([.,]\d+)?')"
    grouped = r"regexp_full_match(cell, '-?[1-9]\d{0,2}[.,]\d{3}')"
    value = "try_cast(replace(cell, ',', '.') AS DOUBLE)"
    whole = "try_cast(translate(cell, '.,', '') AS DOUBLE)"
    columns = [
        f"CASE WHEN NOT {plain} THEN NULL WHEN NOT contains(cell, '{group}') THEN {value} "
        f"WHEN {grouped} THEN {whole} END"
        for _, group in _STYLES.values()
    ]
    readings = np.array(
        [
            np.ma.filled(each, np.nan)
            for each in db.sql(f"SELECT {columns[0]} AS a, {columns[1]} AS b FROM cells")
            .fetchnumpy()
            .values()
        ]
    )
    if len(rest := np.flatnonzero(np.isnan(readings).all(axis=0) & (cells != ""))):
        known = {cell: _readings(cell) for cell in set(cells[rest])}
        readings[:, rest] = np.transpose([known[cell] for cell in cells[rest]])
    return readings


def marks_shown(readings: Array) -> set[str]:
    """Return the decimal marks that some cell proves, by having no other reading."""
    point, comma = ~np.isnan(readings)
    return {name for name, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def looks_numeric(cells: Sequence[str]) -> Array:
    """Return `_readings` of a few cells, ``(2, cells)``."""
    return np.reshape([_readings(cell) for cell in cells], (-1, 2)).T


def numbers(
    cells: Array, readings: Array, decimal: str | None, marks: set[str], points_by_default: bool
) -> Array:
    """Return a column's numbers. `marks` are those that the whole file shows."""
    point, comma = readings
    require((cells == "") | ~np.isnan(readings).all(axis=0), cells, "", "it is not a number.")
    if decimal is None:
        # A lone mark before three digits may be a decimal mark, or may group thousands.
        unsure = (point != comma) & ~np.isnan(point + comma)
        has_point, own = np.abs(point) < np.abs(comma), marks_shown(readings)
        among_whole = not own and (point == comma).any() and not points_by_default and "point" not in marks
        settled = np.where(has_point, "comma" not in marks and not among_whole, len(marks) == 1)
        problem = (
            "the mark may be a decimal one, or may group thousands. Use --decimal point or --decimal comma."
        )
        require(~unsure | settled, cells, "", problem)
        if len(own) == 2:
            rarer = min(
                np.isnan(point) & ~np.isnan(comma), np.isnan(comma) & ~np.isnan(point), key=np.count_nonzero
            )
            require(~rarer, cells, "", "the column's other numbers have the other decimal mark.")
        decimal = "comma" if "comma" in (own or marks) else "point"
    values = point if decimal == "point" else comma
    require((cells == "") | ~np.isnan(values), cells, "", f"it is not a number with a decimal {decimal}.")
    return values


# No format has a zone: with one, DuckDB rolls the 30th of February over into March.
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NAMED = [
    f"{order} {year}"
    for month in ("%b", "%B")
    for order in (f"%d {month}", f"{month} %d")
    for year in ("%y", "%Y")
]


def _parse_times(cells: Array, db: duckdb.DuckDBPyConnection) -> Array:
    """Return each cell's time if days come first, and if months do, ``(2, cells)``."""

    def parsed(dates: Sequence[str]) -> str:
        return f"try_strptime(spaced, {[date + clock for date in dates for clock in _CLOCKS]})"

    db.register("cells", {"cell": cells})
    seconds = (
        r"regexp_replace(cell, '([T ]\d\d:\d\d)([Z+-])', '\1:00\2')"  # older DuckDB needs them before a zone
    )
    iso = rf"CASE WHEN regexp_matches(cell, '^\d{{4}}[-/]\d') THEN try_cast({seconds} AS TIMESTAMPTZ)::TIMESTAMP END"
    part = r"(\w+?)(?:st|nd|rd|th)?[-/., ]+"
    spaced = rf"regexp_replace(cell, '^{part}{part}(\d{{4}}|\d\d)\b,?', '\1 \2 \3')"
    dotted = r"regexp_matches(cell, '^\d\d?\.\d\d?\.')"  # only days come first with points
    day_first, month_first = (parsed([f"{order} %y", f"{order} %Y"]) for order in ("%d %m", "%m %d"))
    year_first = rf"CASE WHEN regexp_matches(cell, '^\d{{4}}') THEN {parsed(['%Y %m %d'])} END"
    sure = f"coalesce({iso}, {year_first}, {parsed(_NAMED)})"
    query = f"""SELECT coalesce(sure, {day_first}) AS a, coalesce(sure, if({dotted}, {day_first}, {month_first})) AS b
        FROM (SELECT *, {sure} AS sure FROM (SELECT cell, {spaced} AS spaced FROM cells))"""
    return np.array(
        [np.ma.filled(each, np.datetime64("NaT", "us")) for each in db.sql(query).fetchnumpy().values()],
        "datetime64[us]",
    )


def looks_like_times(cells: Array, db: duckdb.DuckDBPyConnection) -> bool:
    """Say whether most of some cells are dates."""
    return bool(len(cells)) and bool(np.mean(~np.isnat(_parse_times(cells, db)).all(axis=0)) >= 0.5)


def times(cells: Array, order: str | None, db: duckdb.DuckDBPyConnection) -> Array:
    """Return a column's dates and times, in UTC where they name a zone."""
    day_first, month_first = readings = _parse_times(cells, db)
    failures = (np.isnat(readings) & (cells != "")).sum(axis=1)
    if order is None and not failures.any():
        problem = "the day or the month could come first. Say which: --dates day-first or month-first."
        require((day_first == month_first) | (cells == ""), cells, "", problem)
    values = readings[int(np.argmin(failures)) if order is None else int(order == "month-first")]
    require(~np.isnat(values) | (cells == ""), cells, "", "it is not a date like the others.")
    return values


def label_key(label: Any) -> str:
    """Return what the spellings of one label share: 1.0 is 1, and "YES." is "yes"."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", key(str(label)).removesuffix(".") or key(str(label)))


def labels(cells: Array, known: Sequence[Any] = ()) -> tuple[Array, list[list[str]]]:
    """Return a column's labels, None where missing, and the groups of spellings that were taken as one.

    Each takes the spelling of a `known` label, or else its commonest. Whole numbers become integers.
    """
    spellings: dict[str, list[str]] = {}
    for cell, _ in sorted(Counter(cells.tolist()).items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(label_key(cell), []).append(cell)
    spellings.pop("", None)
    names: dict[str, Any] = {each: tidy(found[0]) for each, found in spellings.items()}
    if all(re.fullmatch(r"0|-?[1-9]\d{0,14}", each) for each in names) and not any(
        isinstance(k, str) for k in known
    ):
        names = {each: int(each) for each in names}
    elif any(set(names) <= set(pair) for pair in BOOLEANS):
        names = {each: each for each in names}
    elif known and not isinstance(known[0], str):
        row = next(
            row for row, cell in enumerate(cells) if cell and not re.fullmatch(r"-?\d+", label_key(cell))
        )
        raise RowError("", row, None, cells[row], f"the model's categories are like {known[0]!r}.")
    names |= {label_key(label): label for label in known}
    lookup = {cell: names[each] for each, found in spellings.items() for cell in found}
    lookup |= {
        label: label for label in known if label in lookup
    }  # a model from Python may know both "a" and "A"
    merged = [sorted(set(map(tidy, found))) for found in spellings.values()]
    return np.fromiter(map(lookup.get, cells.tolist()), object, len(cells)), [
        found for found in merged if len(found) > 1
    ]
