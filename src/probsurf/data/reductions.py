"""Totals over all the locations, a block at a time, on all threads of wherever the data are."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.curve import merge
from probsurf.data.locations import Data, Locations
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks, run_all


def add_over_blocks(data: Data, function: Callable[[Locations], Array], size: int, label: str) -> Array:
    """Return the sum of a function over blocks of all the locations, holding only a few terms at once."""

    def in_partition(part: Locations) -> Array:
        total = np.zeros(())
        waves = blocks(len(part), 16 * size)
        with progress(label, len(waves)) as advance:
            for wave in map(part.take, waves):
                total = total + sum(run_all(function, [wave.take(rows) for rows in blocks(len(wave), size)]))
                advance()
        return total

    return data.reduce(in_partition, partial(reduce, np.add))


def boxes_of(points: Array, sides: Array) -> Array:
    """Return the whole-number coordinates of the box that each point is in."""
    return np.floor(points / sides + 0.381966)  # off the round numbers where gridded data lie


def totals_by_box(data: Data, sides: Array, columns: Callable[[Locations], Array]) -> Array:
    """Return the totals of ``columns(locations)`` in each box that has data, always in the same order."""

    def add_up(table: Array) -> Array:
        boxes = np.ascontiguousarray(table[:, : len(sides)])
        return np.hstack(merge(boxes, table[:, len(sides) :], extremes(boxes)))

    def in_block(block: Locations) -> Array:
        return add_up(np.hstack([boxes_of(block.points, sides), columns(block)]))

    def in_partition(part: Locations) -> Array:
        return add_up(
            np.vstack(run_all(lambda rows: in_block(part.take(rows)), blocks(len(part), 1 << 15), "Pooling"))
        )

    return add_up(np.vstack(data.map(in_partition)))[:, len(sides) :]
