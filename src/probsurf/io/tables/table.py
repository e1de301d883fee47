"""Reading named columns of a table. Nothing is rounded, retyped or dropped in silence."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from probsurf.data.checks import Array, RowError, require
from probsurf.io.tables.header import key, position
from probsurf.io.tables.labels import label_key, labels
from probsurf.io.tables.missing import LONGEST_TOKEN, TOKENS, is_error_cell
from probsurf.io.tables.numbers import both_readings, few_readings, marks_shown, may_group_thousands, numbers
from probsurf.io.tables.opening import open_source
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.rows import Column, Rows
from probsurf.io.tables.source import Piece
from probsurf.io.tables.sql import Workspace
from probsurf.io.tables.times import are_compact_dates, looks_like_times, times
from probsurf.io.tables.totals import ends_in_sums, is_marked_as_total, refuse_inner_totals

_HEAD = 500  # rows that are enough to tell a column's kind
_SKIMMED = 100  # rows and columns in which to look for the file's decimal mark
_LONGEST_NUMBER = 24  # characters, as in -1.2345678901234567e-308


class NoRowError(ValueError):
    """Every row of a table has a missing value."""


def read_table(path: Path | Piece, columns: Sequence[Column], reading: Reading, work: Workspace) -> Rows:
    """Return the named columns of a file."""
    source = open_source(path, [column.name for column in columns], reading, work)
    rows = Rows(
        source, {column.name: position(source.header, column.name, source.name) for column in columns}
    )
    if len(set(rows.positions.values())) < len(columns):
        raise ValueError(
            f"Each column can have one role only, but these are named: {[column.name for column in columns]}."
        )
    try:
        _Reader(rows, reading, work.db).read(columns)
    except duckdb.Error as error:
        source.check_rows()
        raise ValueError(f"{source.name} cannot be read: {str(error).splitlines()[0]}") from None
    return rows


def _has_fractions(values: Array) -> bool:
    return bool((values != np.floor(values)).any())


class _Reader:
    """Fills `rows`. Plain numbers take one query; only the other columns are fetched as text."""

    def __init__(self, rows: Rows, reading: Reading, db: duckdb.DuckDBPyConnection) -> None:
        self.rows, self.source, self.reading, self.db = rows, rows.source, reading, db
        # Parquet's numbers and a comma-separated file's unquoted ones can only have decimal points.
        self.points_by_default = self.source.delimiter == ","
        # A workbook's numbers have no decimal mark, and say nothing of those that were typed as text.
        head = [row for _, row in islice(self.source.records(), 0 if self.source.numbers else _SKIMMED)]
        cells = [cell for row in head for cell in row[:_SKIMMED] if len(cell) <= _LONGEST_NUMBER]
        self.marks = marks_shown(few_readings(cells))
        if self.points_by_default:
            self.marks.discard("comma")  # "1,5" in a column that is not used may be a list
        said = reading.decimal or ("comma" if self.marks == {"comma"} else None)
        self.has_commas = said == "comma" and self.source.body is not None

    def _fetch(self, names: Sequence[str], expression: Callable[[int], str]) -> dict[str, Any]:
        if not names:
            return {}
        listed = ", ".join(f"{expression(self.rows.positions[name])} AS v{k}" for k, name in enumerate(names))
        found = self.db.sql(f"SELECT {listed} FROM ({self.source.query})").fetchnumpy()
        return dict(zip(names, found.values(), strict=True))

    def _as_number(self, j: int) -> str:
        """Return the SQL for a plain number. Among decimal commas, a cell with a point is never plain."""
        if j in self.source.typed:
            return f"try_cast({self.source.cell(j)} AS DOUBLE)"
        text, mark = (
            (f"replace(c{j}, ',', '.')", f"OR contains(c{j}, '.')") if self.has_commas else (f"c{j}", "")
        )
        # DuckDB would read the code 1_12 as 112.
        return f"CASE WHEN NOT (contains(c{j}, '_') {mark}) THEN try_cast({text} AS DOUBLE) END"

    def _as_text(self, j: int) -> str:
        return f"coalesce(trim({self.source.cell(j)}::VARCHAR, ' ' || chr(9) || chr(160)), '')"

    def _stored(self, name: str) -> Array | None:
        """Return the numbers that a workbook holds as such in a column, with NaN for its other cells."""
        return self.source.numbers.get(self.rows.positions[name])

    def _readings(self, name: str, text: Array) -> Array:
        readings = both_readings(text, self.db)
        if (stored := self._stored(name)) is not None:
            np.copyto(readings, stored, where=~np.isnan(stored) & (text != ""))
        return readings

    def _decimal(self, name: str) -> str | None:
        return "point" if self.rows.positions[name] in self.source.typed else self.reading.decimal

    def _is_plain(self, column: Column, values: Array) -> bool:
        """Say whether numbers that all cast without complaint also have no second reading."""
        if np.ma.is_masked(values) or not np.isfinite(values).all():
            return False
        if column.kind == "any" and are_compact_dates(values[:_HEAD]):
            return False
        if (stored := self._stored(column.name)) is not None:
            return not np.isnan(stored).any()
        if self.has_commas:
            return True
        if self._decimal(column.name) is None:
            return self.marks == {"point"} or (self.points_by_default and not may_group_thousands(values))
        return self._decimal(column.name) == "point"

    def read(self, columns: Sequence[Column]) -> None:
        """Read the columns, then settle the last row and the missing values."""
        rows = self.rows
        numeric = [c.name for c in columns if c.kind in ("any", "number", "count")]
        cast: dict[str, Any] = (
            {name: self._stored(name) for name in numeric}
            if self.source.numbers
            else self._fetch(numeric, self._as_number)
        )
        rows.values = {
            c.name: np.ma.getdata(cast[c.name])
            for c in columns
            if c.name in cast and self._is_plain(c, cast[c.name])
        }
        if self.has_commas:
            rows.rewritten = {name for name, values in rows.values.items() if _has_fractions(values)}
        for name, values in rows.values.items():
            if self.source.pieces and self._decimal(name) is None and _has_fractions(values):
                rows.conventions[name] = "decimal points"
        rest = [column for column in columns if column.name not in rows.values]
        raw = self._fetch([c.name for c in rest], self._as_text)
        rows.kept = np.ones(len(next(iter((rows.values | raw).values()))), bool)
        if not len(rows.kept):
            raise ValueError(f"{self.source.name} has a header, but no rows.")
        if self.reading.last_row == "total" or (len(rows.kept) > 2 and is_marked_as_total(self.source)):
            self._settle_last_row("is marked as a total")
        text = {c.name: self._blank_missing(raw[c.name], c) for c in rest}
        kinds = {c.name: self._kind(c, text[c.name]) for c in rest}
        readings = {
            name: self._readings(name, text[name]) for name in text if kinds[name] in ("number", "count")
        }
        self.marks = self.marks.union(*map(marks_shown, readings.values()))
        for column in rest:
            try:
                rows.values[column.name] = self._convert(
                    column, kinds[column.name], text[column.name], readings.get(column.name)
                )
            except RowError as error:
                may_be_labels = column.kind == "any" and error.problem.endswith("number.")
                hint = " If the column holds categories, name it in --category." if may_be_labels else ""
                raise rows.error(error.row, column.name, error.value, error.problem + hint) from None
        counts = [rows.values[c.name] for c in columns if c.kind == "count"]
        refuse_inner_totals(self.source, counts)
        if rows.kept[-1] and ends_in_sums(counts):
            self._settle_last_row("has the sums of the other rows")
        self._drop_missing(raw, text)

    def _blank_missing(self, raw: Array, column: Column) -> Array:
        known = set(map(label_key, column.known))
        tokens = set() if self.reading.keep_na and column.kind in ("any", "label") else TOKENS - known
        cells = set(raw.tolist())
        blank = {cell for cell in cells if len(cell) <= LONGEST_TOKEN and key(cell) in {"", *tokens}}
        blank |= {cell for cell in cells if is_error_cell(cell) and label_key(cell) not in known}
        is_blank = (
            np.fromiter(map(blank.__contains__, raw.tolist()), bool, len(raw)) if blank - {""} else False
        )
        return np.where(is_blank | ~self.rows.kept, "", raw)

    def _kind(self, column: Column, text: Array) -> str:
        if column.kind != "any":
            return column.kind
        filled = text[text != ""]
        some = filled[:: len(filled) // _HEAD + 1]
        if looks_like_times(some, self.db):
            return "time"
        # One mistyped number must not turn a column into categories, and nor must units.
        if not len(some) or any(re.match(r"\W{0,3}\d", cell) for cell in some):
            return "number"
        self.rows.notes.append(f"The column {column.name!r} is text, so it is taken as categories.")
        return "label"

    def _convert(self, column: Column, kind: str, text: Array, readings: Array | None) -> Array:
        if kind == "time":
            values, order = times(text, self.reading.dates, self.db)
            if order:
                self.rows.conventions[column.name] = f"{order} dates"
            return values
        if readings is not None:
            if (readings[0] != readings[1])[text != ""].any() and (
                "comma" in self.marks or self.reading.decimal == "comma"
            ):
                self.rows.rewritten.add(column.name)
            values = numbers(text, readings, self._decimal(column.name), self.marks, self.points_by_default)
            require(~np.isinf(values), text, "", "it is too large.")
            if len(shown := marks_shown(readings)) == 1:
                self.rows.conventions[column.name] = f"decimal {shown.pop()}s"
            return values
        found, merged = labels(text, column.known, self.reading.keep_case)
        if merged:
            listed = "; ".join(" = ".join(map(repr, spellings)) for spellings in merged[:3])
            self.rows.notes.append(
                f"In the column {column.name!r}, spellings were taken as one: {listed}{', …' * (len(merged) > 3)}."
            )
        return found

    def _settle_last_row(self, reason: str) -> None:
        if self.reading.last_row is None:
            where = self.source.where(len(self.rows.kept) - 1)
            raise ValueError(
                f"{where}: the last row {reason}. Leave it out with --last-row total, or keep it with --last-row data."
            )
        if self.reading.last_row == "total":
            self.rows.kept[-1] = False
            self.rows.notes.append("Left out the last row, as a total.")

    def _drop_missing(self, raw: dict[str, Array], text: dict[str, Array]) -> None:
        rows, before = self.rows, int(self.rows.kept.sum())
        missing = {name: (cells == "") & rows.kept for name, cells in text.items()}
        if gaps := {name: int(each.argmax()) for name, each in missing.items() if each.any()}:
            name = min(gaps, key=gaps.__getitem__)
            if not self.reading.drop_missing:
                row, cell = gaps[name], raw[name][gaps[name]]
                hint = ", or --keep-na if it is a label" if cell and rows.values[name].dtype == object else ""
                what, hint = (
                    ("it is an error cell, so the value", "") if is_error_cell(cell) else ("a value", hint)
                )
                problem = f"{what} is missing. Use --drop-missing to leave such rows out{hint}."
                raise rows.error(row, name, cell, problem)
            rows.kept &= ~np.any(list(missing.values()), axis=0)
            rows.notes.append(
                f"Left out {before - rows.kept.sum():,} of {before:,} rows, which have a missing value."
            )
        if not rows.kept.any():
            raise NoRowError(f"{self.source.name} has no complete row.")
        if not rows.kept.all():
            rows.values = {name: values[rows.kept] for name, values in rows.values.items()}
