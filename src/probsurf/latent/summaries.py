"""Ever larger summaries of the data. Hyperparameters are learned from the smallest that shows the surface's detail.

In up to three numeric coordinates, a summary is the totals in small boxes. Otherwise it is a sample.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.locations import Data, Locations
from probsurf.data.reductions import boxes_of, one_of_each, totals_by_key, totals_over_data
from probsurf.data.samples import sample
from probsurf.latent.chart import Chart
from probsurf.latent.rows import Rows

_FIRST_BOXES = (400, 900, 2000)  # by the number of coordinates: enough to show the dispersion
_FEWEST_BOXES = 0.4  # of those; fewer could not show it
_FIRST_SAMPLE = 3000  # rows; enough to choose among smooth terms
_ROWS_PER_LEVEL = 12  # of the largest category, at least
_SCREENED = 16_000  # about this many rows are searched for what the model has missed
_ROWS_PER_SCREENED_BOX = 24  # where the data are many more; finer detail could hardly be estimated
MOST_ROWS = 400_000  # the design matrix of a deep field then takes about 1 GB


@dataclass(frozen=True)
class Summaries:
    """The summaries of `data` in a `chart`. `some` are the coordinates of a sample."""

    data: Data
    chart: Chart
    some: Array
    category_sizes: tuple[int, ...]
    may_pool: bool  # a box's totals stand for its rows only if those record p itself

    @property
    def n_levels(self) -> int:
        """How many levels the largest category has."""
        return max(self.category_sizes, default=0)

    def rows_of(self, part: Locations, share: float = 1.0) -> Rows:
        """Return locations as rows."""
        return Rows(
            self.chart.points(part.x),
            part.counts,
            part.trials,
            0.0,
            share,
            1.0 if part.exposure is None else part.exposure,
        )

    def _boxes(self, points: Array, side: float) -> Array:
        boxes = points.copy()
        numeric = slice(self.chart.n_numeric)
        boxes[:, numeric] = boxes_of(points[:, numeric], side)
        return boxes

    def totals(self, source: Rows | None, side: float, columns: Callable[[Rows], Array]) -> Array:
        """Return the totals of ``columns(rows)`` in each box, over some rows or over all the data."""

        def keyed(rows: Rows) -> tuple[Array, Array]:
            return self._boxes(rows.points, side), columns(rows)

        if source is None:
            return totals_over_data(self.data, lambda part: keyed(self.rows_of(part)))
        return totals_by_key(*keyed(source))[1]

    def _pooled(self, source: Rows | None, side: float) -> Rows:
        def columns(rows: Rows) -> Array:
            trials = row_totals(rows.counts)
            return np.column_stack([rows.cluster * trials, rows.points * trials[:, None], rows.counts])

        squares, moments, counts = np.split(
            self.totals(source, side, columns), [1, 1 + self.some.shape[1]], axis=1
        )
        trials = row_totals(counts)
        points = moments / trials[:, None]
        points[:, self.chart.n_numeric :] = np.rint(points[:, self.chart.n_numeric :])
        return Rows(points, np.ascontiguousarray(counts), squares[:, 0] / trials, side)

    @cached_property
    def _dimension(self) -> int:
        """The numeric coordinates in which the data are spread: a sphere has two, and a period one."""
        return sum(len(self.chart.space.parts[g].columns) for g in self.chart.varying_parts)

    @property
    def _n_first_boxes(self) -> float:
        return max(_FIRST_BOXES[self._dimension - 1], _ROWS_PER_LEVEL * self.n_levels)

    @cached_property
    def _first_side(self) -> float:
        """The side of the first summary's boxes, or 0 if the data are not to be pooled."""
        if not (self.may_pool and 0 < self._dimension <= len(_FIRST_BOXES)):
            return 0.0
        wanted = self._n_first_boxes
        if len(self.some) < 2 * wanted:
            return 0.0
        points, side = (
            self.some[:: max(1, int(len(self.some) / (6 * wanted)))],
            wanted ** (-1 / self._dimension),
        )
        for _ in range(12):
            ratio = len(one_of_each(self._boxes(points, side))) / wanted
            if 0.75 < ratio < 1.33:
                return float(side)
            side *= ratio ** (1 / self._dimension)
        # The places are too few to fill more boxes, or the combinations of categories too many to fill fewer.
        return float(side) if _FEWEST_BOXES < ratio < 1 else 0.0

    def _sampled(self, size: float) -> Rows:
        is_all = len(self.data) <= 2 * size
        some = sample(self.data, len(self.data) if is_all else int(size), by_trials=True).locations
        return self.rows_of(
            some, 1.0 if len(some) == len(self.data) else some.totals.sum() / self.data.totals.sum()
        )

    @cached_property
    def screened(self) -> Rows:
        """The largest summary that is cheap to go through once."""
        if self._first_side and len(self.data) > 1.3 * _SCREENED:
            wanted = np.clip(len(self.data) / _ROWS_PER_SCREENED_BOX, _SCREENED, 8 * _SCREENED)
            halvings = round(np.log2(wanted / self._n_first_boxes) / self._dimension)
            return self._pooled(None, self._first_side / 2 ** max(halvings, 0))
        return self._sampled(max(_SCREENED, _ROWS_PER_LEVEL * self.n_levels))

    @cached_property
    def first(self) -> Rows:
        """The smallest summary."""
        return self._pooled(self.screened, self._first_side) if self._first_side else self.first_sample

    @cached_property
    def first_sample(self) -> Rows:
        """The smallest sample."""
        size = max(_FIRST_SAMPLE, _ROWS_PER_LEVEL * self.n_levels)
        return self.screened if len(self.data) <= 2 * size and not self.screened.side else self._sampled(size)

    def can_grow(self, rows: Rows) -> bool:
        """Say whether there is a larger summary than this one."""
        return bool(rows.side or rows.share < 1) and 2 * len(rows) <= MOST_ROWS

    def after(self, rows: Rows, steps: int = 1) -> Rows:
        """Return a summary with about four times the rows, that many times over."""
        size, screened = 4**steps * len(rows), self.screened
        if (
            len(screened) > len(rows)
            and len(screened) <= 2 * size
            and (len(screened) >= size / 2 or len(screened) == len(self.data))
        ):
            return screened
        if not rows.side or len(self.data) <= min(2 * size, MOST_ROWS):
            return self._sampled(min(size, MOST_ROWS / 2))
        side = rows.side / min(4**steps, MOST_ROWS / len(rows)) ** (1 / self._dimension)
        return self._pooled(screened if size < len(screened) else None, side)

    def resolving(self, rows: Rows, scale: float) -> Rows:
        """Return a larger summary than some boxes, whose own are no wider than a scale if there is room for that."""
        return self.after(rows, max(1, int(np.ceil(np.log2(rows.side / scale) * self._dimension / 2))))
