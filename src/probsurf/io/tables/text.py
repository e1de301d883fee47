"""Opening delimited text."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from probsurf.io.tables.header import MOST_TITLE_ROWS, rank, tidy
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.source import LONGEST_ROW, Source
from probsurf.io.tables.sql import Workspace, file_literal, literal

_DELIMITERS = ",;\t|"


def open_text(file: Any, name: str, wanted: Sequence[str], reading: Reading, work: Workspace) -> Source:
    """Return the table in a binary stream that has the `wanted` columns."""
    body, quotes, is_suspect = work.folder / "body.csv", 0, False
    try:
        text = io.TextIOWrapper(file, reading.encoding)
        head = list(islice(text, MOST_TITLE_ROWS))
        readings = [(row, end, d) for d in _DELIMITERS for row, end in _rows_with_ends(head, d)]
        header, end, delimiter = max(
            readings, key=lambda each: rank(each[0], each[1], wanted), default=([], 0, ",")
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
    source = text_source(name, header, body, delimiter, end, "line", quoted=quotes > 0)
    # DuckDB would drop, in silence, all that follows a quotation mark that is never closed.
    if quotes % 2 or is_suspect:
        source.check_rows()
    return source


def _rows_with_ends(lines: list[str], delimiter: str) -> Iterator[tuple[list[str], int]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield row, reader.line_num
    except csv.Error:
        return


def text_source(
    name: str, header: list[str], body: Path, delimiter: str, before: int, unit: str, *, quoted: bool
) -> Source:
    """Return the table whose rows are in `body`, and come after `before` lines of the user's file."""
    header = list(map(tidy, header))
    cells = [f"c{j}" for j in range(len(header) + 1)]  # one more, to notice a row that is too long
    types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
    options = (
        f"delim = {literal(delimiter)}, quote = '\"', escape = '\"', header = false, auto_detect = false"
    )
    # Short rows are padded, which DuckDB cannot do in parallel if a quoted cell might span lines.
    padding = f"null_padding = true, parallel = {not quoted}"
    sizes = f"max_line_size = {LONGEST_ROW}, buffer_size = {2 * LONGEST_ROW}"
    table = f"read_csv({file_literal(body)}, columns = {{{types}}}, {options}, {padding}, {sizes})"
    filled = f"c0 >= '!' AND c0 < '~' OR regexp_matches(concat({', '.join(cells)}), '[^\\s\\pZ]')"
    fits = f"CASE WHEN trim({cells[-1]}) <> '' THEN error('a long row') ELSE {filled} END"
    query = f"SELECT * EXCLUDE ({cells[-1]}) FROM {table} WHERE {fits}"
    return Source(name, header, query, body, delimiter, before, unit)
