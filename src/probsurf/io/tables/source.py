"""An open table, of any format: a query with the columns c0, c1 and so on."""

import csv
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from probsurf.data.checks import Array

LONGEST_ROW = 1 << 24  # characters: room for a detailed outline written out in one cell
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


@dataclass(frozen=True)
class Piece:
    """Some consecutive rows of a Parquet file, in whole row groups."""

    path: Path
    rows: range

    def __str__(self) -> str:
        return f"{self.path.name} (rows {self.rows.start + 1:,} to {self.rows.stop:,})"


@dataclass(frozen=True)
class Source:
    """A table's rows that are not blank. A text table's cells are all text, and are kept in the file `body`."""

    name: str
    header: list[str]
    query: str
    body: Path | None = None
    delimiter: str = ","
    lines_before: int = 0
    unit: str = "line"
    typed: frozenset[int] = frozenset()  # the columns that a Parquet file does not hold as text
    fields: Mapping[int, Any] = field(default_factory=dict)  # its columns as Arrow describes them
    pieces: tuple[Piece, ...] = ()  # where its rows are
    numbers: Mapping[int, Array] = field(default_factory=dict)  # a workbook's, with NaN for its other cells

    def cell(self, j: int) -> str:
        """Return the SQL for a column's value. A duration is in seconds."""
        is_duration = j in self.fields and str(self.fields[j].type).startswith("duration")
        return f"(c{j} / {_TICKS_A_SECOND[self.fields[j].type.unit]})" if is_duration else f"c{j}"

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row of a text table with its line. This is slow, and is for messages and first looks."""
        if self.body is None:
            return
        with self.body.open(encoding="utf-8", newline="") as file:
            reader, line = csv.reader(file, delimiter=self.delimiter, skipinitialspace=True, strict=True), 0
            try:
                for row in reader:
                    if "".join(row).strip():
                        yield self.lines_before + line + 1, row
                    line = reader.line_num if self.unit == "line" else line + 1
            except csv.Error as error:
                problem = f"a quotation mark is out of place ({error})"
                if "field limit" in str(error):
                    problem = f"a cell has over {LONGEST_ROW:,} characters, or a quotation mark is not closed"
                raise ValueError(f"{self.name}, line {self.lines_before + line + 1}: {problem}.") from None

    def where(self, row: int) -> str:
        """Return where a row is, as the user would look for it."""
        line = (
            self.lines_before + row + 1 if self.body is None else next(islice(self.records(), row, None))[0]
        )
        return f"{self.name}, {self.unit} {line}"

    def _holds_rows(self, cell: str) -> bool:
        return cell[0] in (self.delimiter, "\n") and cell.count(self.delimiter) >= max(
            len(self.header) - 1, 1
        )

    def check_rows(self) -> None:
        """Raise an error for the first row that is too long, or is badly quoted."""
        for line, row in self.records():
            if any(self._holds_rows(cell) for cell in row if "\n" in cell):
                raise ValueError(
                    f"{self.name}, {self.unit} {line}: a lone quotation mark, such as a ditto mark, makes one cell of "
                    "the rows up to the next. Remove it."
                )
            if "".join(row[len(self.header) :]).strip():
                hint = ""
                if self.delimiter == ",":
                    hint = " Are there commas inside numbers or text, without quotation marks?"
                raise ValueError(
                    f"{self.name}, {self.unit} {line}: there are more cells than the header's {len(self.header)}.{hint}"
                )
