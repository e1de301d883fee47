"""The columns to read from a table, and the rows that were read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from probsurf.data.checks import Array, RowError, show
from probsurf.data.inputs import Inputs, Table
from probsurf.io.tables.source import Source

_FLAGS = {
    "sample_weight": "--weights",
    "give trials": "use --successes and --trials",
    "in classes": "in --classes",
}


@dataclass(frozen=True)
class Column:
    """A column to read. A "count" is a number that a last row might total; "any" lets the cells decide."""

    name: str
    kind: Literal["any", "number", "count", "time", "label"]
    known: Sequence[Any] = ()


def columns_of(inputs: Inputs) -> list[Column]:
    """Return the columns that a fitted model needs."""
    return [
        Column(name, "label", inputs.categories[j])
        if j in inputs.categories
        else Column(name, "time" if j in inputs.times else "number")
        for j, name in enumerate(inputs.names)
    ]


@dataclass
class Rows:
    """The columns that were read, by the names that were asked for, and what to tell the user of the reading.

    `kept` marks the source's rows that are here. `rewritten` names the columns whose text was not plain.
    `conventions` has the order of dates, or the decimal mark, that a column's own cells showed.
    """

    source: Source
    positions: dict[str, int]
    values: dict[str, Array] = field(default_factory=dict)
    kept: Array = field(default_factory=lambda: np.empty(0, bool))
    rewritten: set[str] = field(default_factory=set)
    conventions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def table(self, names: Sequence[str]) -> Table:
        """Return some columns as an estimator's X."""
        columns = [self.values[name] for name in names]
        return Table(
            columns, list(names), None, frozenset(j for j, each in enumerate(columns) if each.dtype == object)
        )

    def drop(self, rows: Array) -> None:
        """Leave out the rows of a mask over those that are here."""
        self.kept[np.flatnonzero(self.kept)[rows]] = False
        self.values = {name: values[~rows] for name, values in self.values.items()}

    def where(self, rows: Array) -> str:
        """Return where the first few rows of such a mask are in the file."""
        found = np.flatnonzero(self.kept)[rows].tolist()
        return "; ".join(map(self.source.where, found[:3])) + f"; and {len(found) - 3:,} more" * (
            len(found) > 3
        )

    def error(self, row: int, name: str, value: Any, problem: str) -> ValueError:
        """Return the error for one cell, given its row among all the source's."""
        cell = "is empty" if isinstance(value, str) and not value else f"has {show(value)}"
        return ValueError(
            f"{self.source.where(row)}: the column {self.source.header[self.positions[name]]!r} {cell}: {problem}"
        )

    @contextmanager
    def blaming(self, arguments: Mapping[str, str | Sequence[str]]) -> Iterator[None]:
        """Reword an estimator's errors in the file's terms. `arguments` has the column or columns behind each."""
        try:
            yield
        except RowError as error:
            names = arguments.get(error.argument, ())
            name = error.column
            if isinstance(names, str):
                name = names
            elif isinstance(name, int) and names:
                name = names[name]
            if name not in self.positions:
                raise
            problem = error.problem
            for argument, flag in _FLAGS.items():
                problem = problem.replace(argument, flag)
            raise self.error(int(np.flatnonzero(self.kept)[error.row]), name, error.value, problem) from None
