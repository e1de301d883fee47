"""Opening CSV, workbook and Parquet files as one kind of thing: a query with the columns c0, c1 and so on."""

import csv
import io
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from probsurf.io.tables.header import MOST_TITLE_ROWS, key, likeness, tidy
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.sql import Workspace, file_literal, identifier, literal
from probsurf.runtime.extras import extra

_DELIMITERS = ",;\t|"
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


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
                raise ValueError(
                    f"{self.name}, line {self.lines_before + line + 1}: a quotation mark is out of place ({error})."
                ) from None

    def where(self, row: int) -> str:
        """Return where a row is, as the user would look for it."""
        line = row + 1 if self.body is None else next(islice(self.records(), row, None))[0]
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


def open_source(path: Path, wanted: Sequence[str], reading: Reading, work: Workspace) -> Source:
    """Return the table in a file, or on standard input if the path is ``-``, that has the `wanted` columns."""
    suffix = path.suffix.lower()
    if reading.sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"--sheet applies to workbooks, and {path} is not one.")
    if str(path) == "-":
        return _open_text(sys.stdin.buffer, "standard input", wanted, reading, work)
    with path.open("rb") as file:
        if suffix in WORKBOOKS:
            return _open_workbook(path, wanted, reading, work)
        if suffix in (".parquet", ".pq"):
            return _open_parquet(path, work)
        if file.peek(4)[:4] == b"PK\3\4":
            raise ValueError(
                f"{path} is a workbook or another archive, not text. A workbook's name ends in .xlsx."
            )
        return _open_text(file, str(path), wanted, reading, work)


def _open_parquet(path: Path, work: Workspace) -> Source:
    table = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    try:
        header, types = (relation := work.db.sql(f"FROM {table}")).columns, relation.types
    except duckdb.Error as error:
        raise ValueError(
            f"{path} is damaged, or is not a Parquet file: {str(error).splitlines()[0]}"
        ) from None
    columns = ", ".join(f"{identifier(name)} AS c{j}" for j, name in enumerate(header))
    typed = frozenset(j for j, kind in enumerate(types) if str(kind) != "VARCHAR")
    return Source(str(path), header, f"SELECT {columns} FROM {table}", unit="row", typed=typed)


def _open_text(file: Any, name: str, wanted: Sequence[str], reading: Reading, work: Workspace) -> Source:
    body, quotes, is_suspect = work.folder / "body.csv", 0, False
    try:
        text = io.TextIOWrapper(file, reading.encoding)
        head = list(islice(text, MOST_TITLE_ROWS))
        readings = [(row, end, d) for d in _DELIMITERS for row, end in _rows_with_ends(head, d)]
        header, end, delimiter = max(
            readings, key=lambda each: _rank(each[0], each[1], wanted), default=([], 0, ",")
        )
        if "\0" in "".join(head[:2]):
            raise UnicodeError("it has zero bytes, as UTF-16 and binary files do")
        with body.open("w", encoding="utf-8", newline="") as copy:
            chunk = "".join(head[end:])
            while chunk := chunk + text.read(1 << 20):
                if '"' in chunk:
                    quotes += chunk.count('"')
                    is_suspect |= any(f'{delimiter}"{after}' in chunk for after in (delimiter, "\n"))
                copy.write(chunk)
                chunk = ""
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {reading.encoding.removesuffix('-sig')} text: {error}. Name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise ValueError(f"--encoding {reading.encoding} is not a known encoding.") from None
    source = _text_source(name, header, body, delimiter, end, "line", quoted=quotes > 0)
    # DuckDB would drop, in silence, all that follows a quotation mark that is never closed.
    if quotes % 2 or is_suspect:
        source.check_rows()
    return source


def _rank(row: Sequence[str], line: int, wanted: Sequence[str]) -> tuple[int, ...]:
    """Return what orders the candidates for the header. The first row with all of several names wins."""
    n_found, n_cells = likeness(row, wanted)
    return (n_found, -line, n_cells) if n_found == len(wanted) > 1 else (n_found, n_cells, -line)


def _rows_with_ends(lines: list[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield row, reader.line_num
    except csv.Error:
        return


def _text_source(
    name: str, header: list[str], body: Path, delimiter: str, before: int, unit: str, *, quoted: bool
) -> Source:
    header = list(map(tidy, header))
    cells = [f"c{j}" for j in range(len(header) + 1)]  # one more, to notice a row that is too long
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    options = (
        f"delim = {literal(delimiter)}, quote = '\"', escape = '\"', header = false, auto_detect = false"
    )
    # Short rows are padded, which DuckDB cannot do in parallel if a quoted cell might span lines.
    padding = f"null_padding = true, parallel = {not quoted}"
    table = f"read_csv({file_literal(body)}, columns = {{{types}}}, {options}, {padding})"
    filled = f"c0 >= '!' AND c0 < '~' OR regexp_matches(concat({', '.join(cells)}), '[^\\s\\pZ]')"
    fits = f"CASE WHEN trim({cells[-1]}) <> '' THEN error('a long row') ELSE {filled} END"
    query = f"SELECT * EXCLUDE ({cells[-1]}) FROM {table} WHERE {fits}"
    return Source(name, header, query, body, delimiter, before, unit)


def _cell_text(value: Any, decimal: str | None = None) -> str:
    """Return a workbook's cell as text, with numbers in the style that its text cells are said to have."""
    if not isinstance(value, float):
        return str(value)
    return repr(value).removesuffix(".0").replace(".", "," if decimal == "comma" else ".")


def _open_workbook(path: Path, wanted: Sequence[str], reading: Reading, work: Workspace) -> Source:
    calamine = extra("python_calamine", "excel", "Reading a workbook")
    try:
        book = calamine.CalamineWorkbook.from_object(io.BytesIO(path.read_bytes()))
        names = [
            name for name in book.sheet_names if reading.sheet is None or key(name) == key(reading.sheet)
        ]
        sheets = {name: book.get_sheet_by_name(name) for name in names}
    except calamine.CalamineError as error:
        raise ValueError(f"{path} is damaged, or is not a workbook: {error}") from None
    if not sheets:
        raise ValueError(f"{path} has no sheet {reading.sheet!r}. Its sheets are {book.sheet_names}.")
    headers = {}
    for name, sheet in sheets.items():
        head = [
            list(map(_cell_text, row))
            for row in sheet.to_python(skip_empty_area=False, nrows=MOST_TITLE_ROWS)
        ]
        headers[name] = max(
            zip(head, range(1, len(head) + 1), strict=True),
            key=lambda each: _rank(each[0], each[1], wanted),
            default=([], 0),
        )
    whole = [name for name, (row, _) in headers.items() if likeness(row, wanted)[0] == len(wanted)]
    if len(whole) > 1:
        raise ValueError(f"In {path}, the sheets {whole} all have these columns. Choose one with --sheet.")
    name = max(headers, key=lambda name: likeness(headers[name][0], wanted))
    (header, end), body = headers[name], work.folder / "body.csv"
    with body.open("w", encoding="utf-8", newline="") as file:
        rows = sheets[name].to_python(skip_empty_area=False)[end:]
        csv.writer(file, lineterminator="\n").writerows(
            [_cell_text(cell, reading.decimal) for cell in row] for row in rows
        )
    return _text_source(f"{path}, sheet {name!r}", header, body, ",", end, "row", quoted=True)
