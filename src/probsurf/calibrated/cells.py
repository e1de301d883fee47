"""A summary of the data that is small enough to learn hyperparameters from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.curve import group_equal_rows
from probsurf.data.locations import Data, Locations
from probsurf.data.metric import Metric
from probsurf.data.reductions import boxes_of, totals_by_box
from probsurf.data.samples import lottery, sample

MOST_CELLS = 3000
_LEAST_CELLS = 700  # fewer would not show the dispersion
_BOXES_PER_SCALE = 2.5


@dataclass(frozen=True)
class Cells:
    """Points and counts. `cluster` is the trials at one location of a cell, as a trial there sees it."""

    points: Array
    counts: Array
    cluster: Array

    @classmethod
    def of(cls, locations: Locations) -> "Cells":
        """Return a cell for each location."""
        return cls(locations.points, locations.counts, locations.trials)

    @cached_property
    def luck(self) -> Array:
        """A factor near 1 for each cell, to break ties."""
        return 1 + 1e-3 * lottery(self.points)


def _occupied(points: Array, sides: Array) -> int:
    boxes = boxes_of(points, sides)
    return len(group_equal_rows(boxes, extremes(boxes))[1])


def cell_sides(data: Data, metric: Metric) -> Array | None:
    """Return the sides of boxes to pool the data in, or None if they cannot be pooled or little would be saved.

    Boxes are well under the length scales of `metric`, as far as a sensible number of them allows.
    """
    if len(data) <= 2 * _LEAST_CELLS or len(metric.inverse) > 3 or metric.n_categories:
        return None
    points = sample(data, 8 * MOST_CELLS).locations.points
    sides = np.minimum(1 / metric.inverse, 8 * metric.scales.min()) / _BOXES_PER_SCALE
    wanted = np.clip(found := _occupied(points, sides), _LEAST_CELLS, 0.95 * MOST_CELLS)
    if len(data) <= min(2 * wanted, MOST_CELLS):
        return None
    if found == wanted:
        return sides
    low, high = (0.0, 6.0) if found > wanted else (-12.0, 0.0)
    while high - low > 0.05:
        middle = (low + high) / 2
        low, high = (middle, high) if _occupied(points, sides * np.exp(middle)) > wanted else (low, middle)
    return sides * np.exp(high)


def pool(data: Data, sides: Array) -> Cells:
    """Return each box's counts, at the centre of its trials."""
    totals = totals_by_box(
        data, sides, lambda b: np.column_stack([b.trials**2, b.points * b.trials[:, None], b.counts])
    )
    squares, moments, counts = np.split(totals, [1, 1 + len(sides)], axis=1)
    trials = row_totals(counts)
    return Cells(moments / trials[:, None], counts, squares[:, 0] / trials)
