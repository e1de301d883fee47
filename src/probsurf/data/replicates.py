"""Rows at one place: people merge into one cluster, and replicates stay rows of their own.

A replicate is a row that came with several trials. A mask marks them, and None says that there are none.
"""

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.curve import add_runs, group_equal_rows, merge

Rows = tuple[Array, Array, Array | None]  # encoded inputs, counts, and which rows are replicates


def join_masks(masks: list[Array | None], sizes: list[int]) -> Array | None:
    """Return the mask of several sets of rows, one after another."""
    if all(mask is None for mask in masks):
        return None
    return np.concatenate([np.zeros(n, bool) if m is None else m for m, n in zip(masks, sizes, strict=True)])


def with_trials(x: Array, counts: Array, replicate: Array | None) -> Rows:
    """Return the rows that have any trials."""
    if (tried := row_totals(counts) > 0).all():
        return x, counts, replicate
    return x[tried], counts[tried], None if replicate is None else replicate[tried]


def merge_people(x: Array, counts: Array, replicate: Array | None, box: Array) -> tuple[Rows, Array]:
    """Sort along the curve, and add up the people at each place. Return the rows, and the distinct places.

    At each place the people's cluster comes first, and then the replicates in the order of their counts.
    """
    if replicate is None:
        x, counts = merge(x, counts, box)
        return (x, counts, None), x
    order, starts = group_equal_rows(x, box)
    if len(starts) == len(order):
        x, counts = add_runs(x, counts, order, starts)
        return (x, counts, replicate if replicate.all() else replicate.take(order)), x
    sizes = np.diff(starts, append=len(x))
    # Only places that a replicate shares need sorting. People's keys are all 0, so they come first.
    is_mixed = (sizes > 1) & np.logical_or.reduceat(replicate[order], starts)
    mixed = np.repeat(is_mixed, sizes)
    rows, place = order[mixed], np.repeat(starts[is_mixed], sizes[is_mixed])
    order[mixed] = rows[np.lexsort([*(counts[rows].T * replicate[rows]), place])]
    replicate = replicate[order]
    begins = replicate.copy()
    begins[starts] = True
    return (*add_runs(x, counts, order, np.flatnonzero(begins)), replicate[begins]), x[order[starts]]


def place_starts(x: Array) -> Array:
    """Return the first row of each place, among rows in which those of one place are adjacent."""
    is_first = np.zeros(len(x), bool)
    is_first[:1] = True
    for column in x.T:
        is_first[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(is_first)
