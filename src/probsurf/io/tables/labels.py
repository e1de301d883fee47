"""Cells of trimmed text, in which "" is missing, as labels."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from probsurf.data.checks import Array, RowError
from probsurf.io.tables.header import key, tidy

BOOLEANS = (("0", "1"), ("false", "true"), ("no", "yes"))


def label_key(label: Any, keep_case: bool = False) -> str:
    """Return what the spellings of one label share: 1.0 is 1, and "YES." is "yes"."""
    text = tidy(str(label)) if keep_case else key(str(label))
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text.removesuffix(".") or text)


def labels(
    cells: Array, known: Sequence[Any] = (), keep_case: bool = False, counts: Counter[str] | None = None
) -> tuple[Array, list[list[str]]]:
    """Return a column's labels, None where missing, and the groups of spellings that were taken as one.

    Each takes the spelling of a `known` label, or else its commonest. Whole numbers become integers.
    `counts` says how common each is, if the cells stand for more rows.
    """
    keep_case |= len(set(map(label_key, known))) < len(known)  # such as the genotypes AA, Aa and aa
    shared = partial(label_key, keep_case=keep_case)
    spellings: dict[str, list[str]] = {}
    for cell, _ in sorted((counts or Counter(cells.tolist())).items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(shared(cell), []).append(cell)
    spellings.pop("", None)
    names: dict[str, Any] = {each: tidy(found[0]) for each, found in spellings.items()}
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", each) for each in names)
    if are_whole and not any(isinstance(label, str) for label in known):
        names = {each: int(each) for each in names}
    elif any(set(names) <= set(pair) for pair in BOOLEANS):
        names = {each: each for each in names}
    elif known and not isinstance(known[0], str):
        row = next(
            row for row, cell in enumerate(cells) if cell and not re.fullmatch(r"-?\d+", label_key(cell))
        )
        raise RowError("", row, None, cells[row], f"the model's categories are like {known[0]!r}.")
    elif not known and len(spellings) == 1 and len(set(map(tidy, *spellings.values()))) > 1:
        row = int(np.argmax(cells == next(iter(spellings.values()))[-1]))
        problem = "the labels differ only in case or spelling. Keep them apart with --keep-case, or spell them alike."
        raise RowError("", row, None, cells[row], problem)
    names |= {shared(label): label for label in known}
    lookup = {cell: names[each] for each, found in spellings.items() for cell in found}
    # A model from Python may know both "a" and "a.".
    lookup |= {label: label for label in known if label in lookup}
    merged = [sorted(set(map(tidy, found))) for found in spellings.values()]
    values = np.fromiter(map(lookup.get, cells.tolist()), object, len(cells))
    return values, [found for found in merged if len(found) > 1]
