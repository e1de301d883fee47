"""Noticing a last row that is a total of the others."""

import re
from collections.abc import Sequence

import numpy as np

from probsurf.checks import Array
from probsurf.io.header import key
from probsurf.io.sources import Source

_TOTALS = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|suma|gesamt|overall)\b.{0,12}")


def is_marked_as_total(source: Source) -> bool:
    """Say whether a text table's last row has a word such as "total", and the rows before it do not."""
    if source.body is None:
        return False
    with source.body.open("rb") as file:
        file.seek(max(0, source.body.stat().st_size - 65536))
        tail = file.read().decode(errors="ignore").split("\n")
    *others, last = [line for line in tail if line.strip(f' \t"{source.delimiter}')] or [""]

    def is_marked(line: str) -> bool:
        return any(_TOTALS.fullmatch(key(cell).strip('"')) for cell in line.split(source.delimiter))

    return is_marked(last) and not any(map(is_marked, others[-50:]))


def ends_in_sums(columns: Sequence[Array]) -> bool:
    """Say whether every column of counts ends in the sum of its others, with too many of them for chance."""
    counts = [np.nan_to_num(column) for column in columns]
    fewest = 3 if len(counts) == 1 else 2
    enough = any(np.count_nonzero(each[:-1]) >= fewest for each in counts)
    return enough and all(np.isclose(each[-1], each[:-1].sum(), rtol=1e-9) for each in counts)
