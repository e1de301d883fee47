"""Opening a sheet of a workbook."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.io.tables.header import MOST_TITLE_ROWS, key, likeness, rank
from probsurf.io.tables.missing import is_error_cell
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.source import Source
from probsurf.io.tables.sql import Workspace
from probsurf.io.tables.text import text_source
from probsurf.runtime.extras import extra

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ISO_DURATION = re.compile(r"PT(\d+)H(\d+)M([\d.]+)S")


def _number(cell: Any) -> float:
    """Return a cell's number, a duration's seconds, or NaN."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return cell if type(cell) in (int, float) else np.nan


def _text(cell: Any) -> str:
    """Return a cell as it appears in labels, messages and outputs."""
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n").replace("\r", "\n")
    if hasattr(cell, "value"):  # an error, whose spelling depends on the program
        return cell.value if is_error_cell(cell.value) else "#ERROR!"
    return repr(number).removesuffix(".0") if (number := _number(cell)) == number else str(cell)


def _duration(cell: Any) -> timedelta | None:
    """Return a cell that is a duration, which OpenDocument writes as text from a day on."""
    if isinstance(cell, str) and (found := _ISO_DURATION.fullmatch(cell)):
        return timedelta(hours=int(found[1]), minutes=int(found[2]), seconds=float(found[3]))
    return cell if isinstance(cell, timedelta) else None


def _settle_durations(rows: list[list[Any]], j: int) -> int | None:
    """If a column has durations, make its times of day durations too. Return a row whose unit is in doubt, if any."""
    if all(_duration(row[j]) is None for row in rows):
        return None
    for k, row in enumerate(rows):
        if isinstance(row[j], time):
            row[j] = datetime.combine(date.min, row[j]) - datetime.min
        elif (duration := _duration(row[j])) is not None:
            row[j] = duration
        elif _text(row[j]).strip()[:1].isdigit():
            return k
    return None


def open_workbook(path: Path, wanted: Sequence[str], reading: Reading, work: Workspace) -> Source:
    """Return the sheet that has the `wanted` columns."""
    calamine = extra("python_calamine", "excel", "Reading a workbook")
    try:
        book = calamine.CalamineWorkbook.from_object(io.BytesIO(path.read_bytes()))
        names = [
            name for name in book.sheet_names if reading.sheet is None or key(name) == key(reading.sheet)
        ]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except calamine.CalamineError as error:
        raise ValueError(f"{path} is damaged, or is not a workbook: {error}") from None
    if not sheets:
        raise ValueError(f"{path} has no sheet {reading.sheet!r}. Its sheets are {book.sheet_names}.")
    headers = {}
    for name, sheet in sheets.items():
        head = [
            list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=MOST_TITLE_ROWS)
        ]
        headers[name] = max(
            zip(head, range(1, len(head) + 1), strict=True),
            key=lambda each: rank(each[0], each[1], wanted),
            default=([], 0),
        )
    whole = [name for name, (row, _) in headers.items() if likeness(row, wanted)[0] == len(wanted)]
    if len(whole) > 1:
        raise ValueError(f"In {path}, the sheets {whole} all have these columns. Choose one with --sheet.")
    name = max(headers, key=lambda name: likeness(headers[name][0], wanted))
    (header, end), body = headers[name], work.folder / "body.csv"
    rows = sheets[name].to_python(skip_empty_area=False, preserve_errors=True)[end:]
    for j in (j for j, cell in enumerate(header) if key(cell) in map(key, wanted)):
        if (k := _settle_durations(rows, j)) is not None:
            raise ValueError(
                f"{path}, sheet {name!r}, row {end + k + 1}: the column {header[j]!r} has durations, but this cell "
                f"is {_text(rows[k][j])!r}. Format it as the others are."
            )
    texts = [list(map(_text, row)) for row in rows]
    with body.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(row if "".join(row).strip() else [] for row in texts)
    filled = [row for row, text in zip(rows, texts, strict=True) if "".join(text).strip()]
    numbers = {j: np.array([_number(row[j]) for row in filled], float) for j in range(len(header))}
    return replace(
        text_source(f"{path}, sheet {name!r}", header, body, ",", end, "row", quoted=True), numbers=numbers
    )
