"""Labels of any type, as positions in a list. Classes and categories both use this."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from probsurf.data.checks import NOT_FINITE, Array, RowError


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (np.inf, -np.inf)
    except TypeError:  # pandas' NA refuses to be true or false
        return True


def distinct(values: Array, argument: str, column: Any = None) -> list[Any]:
    """Return the sorted labels among `values`, none of which may be missing."""
    found = list(set(values.tolist())) if values.dtype.kind in "OU" else list(np.unique(values))
    if any(map(_is_missing, found)):
        row = next(row for row, label in enumerate(values) if _is_missing(label))
        raise RowError(argument, row, column, values[row], NOT_FINITE)
    try:
        return sorted(found)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in found}))
        raise ValueError(f"{argument} mixes labels of the types {kinds}. Use one type.") from None


def positions(values: Array, labels: Sequence[Any] | Array) -> Array:
    """Return the position of each value among `labels`, or −1."""
    lookup = {label: position for position, label in enumerate(labels)}
    if values.dtype.kind in "OU":
        return np.fromiter(map(lookup.get, values.tolist(), repeat(-1)), np.intp, len(values))
    found = np.unique(values)
    return np.array([lookup.get(label, -1) for label in found], np.intp)[np.searchsorted(found, values)]


def coded(values: Any, argument: str, n_rows: int) -> tuple[Array, Array]:
    """Check a label for each row. Return the sorted labels, and each row's position among them."""
    if (values := np.asarray(values)).shape != (n_rows,):
        raise ValueError(
            f"{argument} must have a label for each of the {n_rows} rows, not shape {values.shape}."
        )
    labels = np.array(distinct(values, argument))
    return labels, positions(values, labels)
