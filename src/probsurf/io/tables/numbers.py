"""Cells of trimmed text, in which "" is missing, as numbers."""

import re
from collections.abc import Sequence

import duckdb
import numpy as np

from probsurf.data.checks import Array, require
from probsurf.io.tables.header import key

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
    found = db.sql(f"SELECT {columns[0]} AS a, {columns[1]} AS b FROM cells").fetchnumpy()
    readings = np.array([np.ma.filled(each, np.nan) for each in found.values()])
    if len(rest := np.flatnonzero(np.isnan(readings).all(axis=0) & (cells != ""))):
        known = {cell: _readings(cell) for cell in set(cells[rest])}
        readings[:, rest] = np.transpose([known[cell] for cell in cells[rest]])
    return readings


def marks_shown(readings: Array) -> set[str]:
    """Return the decimal marks that some cell proves, by having no other reading."""
    point, comma = ~np.isnan(readings)
    return {name for name, only in (("point", point & ~comma), ("comma", comma & ~point)) if only.any()}


def few_readings(cells: Sequence[str]) -> Array:
    """Return `_readings` of a few cells, ``(2, cells)``."""
    return np.reshape([_readings(cell) for cell in cells], (-1, 2)).T


def may_group_thousands(values: Array) -> bool:
    """Say whether numbers look as 850, 1.200 and 12.500 do with a decimal point: hundreds, and small fractions."""
    is_whole = values == np.floor(values)
    if is_whole.all() or not 100 <= (largest := values[is_whole].max(initial=0)) < 1000:
        return False
    return bool(values[~is_whole].min() >= 1 and np.median(values[~is_whole]) < largest / 5)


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
        in_doubt = (
            may_group_thousands(point[~np.isnan(point)]) if points_by_default else (point == comma).any()
        )
        among_whole = in_doubt and not own and "point" not in marks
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
