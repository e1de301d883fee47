"""A summary of the data that is small enough to learn hyperparameters from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.boxes import extremes
from probsurf.checks import Array
from probsurf.counts import row_totals
from probsurf.locations.curve import group_equal_rows
from probsurf.locations.data import Data, Locations
from probsurf.locations.reductions import boxes_of, totals_by_box
from probsurf.locations.samples import lottery, sample

MOST_CELLS = 3000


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


def cell_sides(data: Data, proportions: Array) -> Array:
    """Return the sides, in the given proportions, of boxes of which the data occupy about `MOST_CELLS`."""
    points = sample(data, 8 * MOST_CELLS).locations.points
    low, high = -14.0, 2.0
    for _ in range(9):
        boxes = boxes_of(points, proportions * np.exp(middle := (low + high) / 2))
        too_many = len(group_equal_rows(boxes, extremes(boxes))[1]) > 0.95 * MOST_CELLS
        low, high = (middle, high) if too_many else (low, middle)
    return proportions * np.exp(high)


def pool(data: Data, sides: Array) -> Cells:
    """Return each box's counts, at the centre of its trials."""
    totals = totals_by_box(
        data, sides, lambda b: np.column_stack([b.trials**2, b.points * b.trials[:, None], b.counts])
    )
    squares, moments, counts = np.split(totals, [1, 1 + len(sides)], axis=1)
    trials = row_totals(counts)
    return Cells(moments / trials[:, None], counts, squares[:, 0] / trials)
