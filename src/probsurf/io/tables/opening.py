"""Opening a table by its file's name."""

import sys
from collections.abc import Sequence
from pathlib import Path

from probsurf.io.tables.parquet import PARQUET, open_parquet
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.source import Piece, Source
from probsurf.io.tables.sql import Workspace
from probsurf.io.tables.text import open_text
from probsurf.io.tables.workbooks import WORKBOOKS, open_workbook


def open_source(path: Path | Piece, wanted: Sequence[str], reading: Reading, work: Workspace) -> Source:
    """Return the table in a file, or on standard input if the path is ``-``, that has the `wanted` columns."""
    if isinstance(path, Piece):
        return open_parquet(path.path, work, path.rows)
    suffix = path.suffix.lower()
    if reading.sheet is not None and suffix not in WORKBOOKS:
        raise ValueError(f"--sheet applies to workbooks, and {path} is not one.")
    if str(path) == "-":
        return open_text(sys.stdin.buffer, "standard input", wanted, reading, work)
    with path.open("rb") as file:
        if suffix in WORKBOOKS:
            return open_workbook(path, wanted, reading, work)
        if suffix in PARQUET:
            return open_parquet(path, work)
        if file.peek(4)[:4] == b"PK\3\4":
            raise ValueError(
                f"{path} is a workbook or another archive, not text. A workbook's name ends in .xlsx."
            )
        return open_text(file, str(path), wanted, reading, work)
