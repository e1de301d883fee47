"""Noticing rows that are totals of others."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from probsurf.data.checks import Array
from probsurf.io.tables.header import key
from probsurf.io.tables.source import Source

_TOTALS = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|suma|gesamt|overall)\b.{0,12}")
_LARGEST_BY_HAND = 4 << 20  # bytes; a larger table is an export, and has no subtotals


def _is_marked(cells: Iterable[str]) -> bool:
    return any(_TOTALS.fullmatch(key(cell).strip('"')) for cell in cells)


def is_marked_as_total(source: Source) -> bool:
    """Say whether a text table's last row has a word such as "total", and the rows before it do not."""
    if source.body is None:
        return False
    with source.body.open("rb") as file:
        file.seek(max(0, source.body.stat().st_size - 65536))
        tail = file.read().decode(errors="ignore").split("\n")
    *others, last = [line for line in tail if line.strip(f' \t"{source.delimiter}')] or [""]
    before = (cell for line in others[-50:] for cell in line.split(source.delimiter))
    return _is_marked(last.split(source.delimiter)) and not _is_marked(before)


def refuse_inner_totals(source: Source, columns: Sequence[Array]) -> None:
    """Refuse a row, other than the last, that is marked as a total and has the sums of the rows around it."""
    if not columns or source.body is None or source.body.stat().st_size > _LARGEST_BY_HAND:
        return
    if not _TOTALS.search(source.body.read_text("utf-8").casefold()):
        return
    counts = np.nan_to_num(np.column_stack(columns))
    marked = [
        row for row, (_, cells) in enumerate(source.records()) if row < len(counts) and _is_marked(cells)
    ]
    runs = np.array([run[bool(k) :].sum(axis=0) for k, run in enumerate(np.split(counts, marked))])
    whole = runs.sum(axis=0)
    for row, above, below in zip(marked, runs, runs[1:], strict=False):
        is_sum = np.isclose(counts[row], [above, below, whole], rtol=1e-9).all(axis=1).any()
        if is_sum and counts[row].any() and row < len(counts) - 1:
            raise ValueError(
                f"{source.where(row)}: this row is a total of others, which would then count twice. Delete the totals."
            )


def ends_in_sums(columns: Sequence[Array]) -> bool:
    """Say whether every column of counts ends in the sum of its others, with too many of them for chance."""
    counts = [np.nan_to_num(column) for column in columns]
    fewest = 3 if len(counts) == 1 else 2
    enough = any(np.count_nonzero(each[:-1]) >= fewest for each in counts)
    return enough and all(np.isclose(each[-1], each[:-1].sum(), rtol=1e-9) for each in counts)
