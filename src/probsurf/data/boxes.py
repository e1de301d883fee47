"""Boxes around points, as ``(d, 2)`` arrays of lows and highs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probsurf.data.checks import Array, as_floats, require

_OUTLIER = 10  # a gross outlier is this many times the bulk's width beyond it
OFF_GRID = (
    0.381966  # the golden section: keeps the edges of cells off the round numbers where gridded data lie
)


def outlier_fences(x: Array) -> Array:
    """Return, for each column, the values beyond which lie gross outliers, ``(d, 2)``."""
    fences = np.tile([-np.inf, np.inf], (x.shape[1], 1))
    trim = max(len(x) // 10, min(1, len(x) // 5))
    for j in range(x.shape[1] if trim else 0):
        column = np.array(x[:, j])
        column.partition(trim)  # one rank at a time is vectorised; two at once is not
        low = column[trim]
        column[trim:].partition(len(x) - 1 - 2 * trim)
        if (high := column[len(x) - 1 - trim]) > low:
            fences[j] = low - _OUTLIER * (high - low), high + _OUTLIER * (high - low)
    return fences


def extremes(x: Array, fences: Array | None = None) -> Array:
    """Return each column's least and greatest value, ``(d, 2)``, or those within its `fences`."""
    box = np.empty((x.shape[1], 2))
    for j, column in enumerate(x.T):
        box[j] = column.min(initial=np.inf), column.max(initial=-np.inf)
        if fences is not None and (box[j, 0] < fences[j, 0] or box[j, 1] > fences[j, 1]):
            box[j] = extremes(column[(column >= fences[j, 0]) & (column <= fences[j, 1]), None])
    return box


def bulk_box(x: Array) -> Array:
    """Return each column's least and greatest value, gross outliers aside."""
    return extremes(x, outlier_fences(x)) if len(x) else np.zeros((x.shape[1], 2))


def contains(box: Array, x: Array) -> Array:
    """Say which rows of x lie in the box."""
    return np.asarray(((x >= box[:, 0]) & (x <= box[:, 1])).all(axis=1))


def enclosing(boxes: Sequence[Array]) -> Array:
    """Return the box around several."""
    return np.column_stack([np.min(boxes, axis=0)[:, 0], np.max(boxes, axis=0)[:, 1]])


def read_bounds(bounds: Any, n_columns: int, argument: str = "bounds") -> Array:
    """Check a box: a low and a high for each input."""
    box = np.atleast_2d(as_floats(bounds, argument))
    if box.shape != (n_columns, 2):
        raise ValueError(
            f"{argument} must have shape ({n_columns}, 2), a low and a high for each input; not {box.shape}."
        )
    require(box[:, 0] < box[:, 1], box[:, 1], argument, "the high end must be above the low end.")
    return box.copy()
