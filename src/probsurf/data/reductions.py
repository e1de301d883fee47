"""Totals over all the locations, a block at a time, on all threads of wherever the data are."""

from collections.abc import Callable, Iterable
from functools import reduce

import numpy as np

from probsurf.data.boxes import OFF_GRID, extremes
from probsurf.data.checks import Array
from probsurf.data.curve import group_equal_rows, merge
from probsurf.data.locations import Data, Locations
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks, run_all


def add_over_blocks(data: Data, function: Callable[[Locations], Array], size: int, label: str) -> Array:
    """Return the sum of a function over blocks of all the locations, holding only a few terms at once."""

    def in_partition(part: Locations) -> Array:
        running = np.zeros(())
        waves = blocks(len(part), 16 * size)
        with progress(label, len(waves)) as advance:
            for wave in map(part.take, waves):
                running = running + sum(
                    run_all(function, [wave.take(rows) for rows in blocks(len(wave), size)])
                )
                advance()
        return running

    return data.reduce(in_partition, total)


def boxes_of(points: Array, sides: Array | float) -> Array:
    """Return the whole-number coordinates of the box that each point is in. Boxes of half the side nest."""
    return np.floor((points + OFF_GRID) / sides)


def one_of_each(keys: Array) -> Array:
    """Return the number of one row for each distinct row of `keys`."""
    order, starts = group_equal_rows(keys, extremes(keys))
    return order[starts]


def totals_by_key(keys: Array, columns: Array) -> tuple[Array, Array]:
    """Return the distinct rows of `keys`, in an order that depends on them alone, and each one's totals."""
    return merge(keys, columns, extremes(keys))


def totals_over_data(data: Data, keyed: Callable[[Locations], tuple[Array, Array]]) -> Array:
    """Return the totals, for each key, of the keys and columns that a function makes of each block of the data."""

    def joined(pairs: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        return totals_by_key(*map(np.concatenate, zip(*pairs, strict=True)))

    def in_partition(part: Locations) -> tuple[Array, Array]:
        return joined(
            run_all(
                lambda rows: totals_by_key(*keyed(part.take(rows))), blocks(len(part), 1 << 15), "Pooling"
            )
        )

    return joined(data.map(in_partition))[1]


def totals_by_box(data: Data, sides: Array, columns: Callable[[Locations], Array]) -> Array:
    """Return the totals of ``columns(locations)`` in each box that has data, always in the same order."""
    return totals_over_data(data, lambda block: (boxes_of(block.points, sides), columns(block)))


def total(arrays: Iterable[Array]) -> Array:
    """Return the sum of one or more arrays."""
    return reduce(np.add, arrays)
