"""The Twin approximation: sums over a global subset, plus each point's nearest other locations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.data.metric import Metric
from probsurf.process import shepard
from probsurf.process.update import Columns, Process
from probsurf.runtime.threads import blocks, run_all, thread_count
from probsurf.sums.kernels import WENDLAND, Kernel, wendland_order


def euclidean(points: Array, unit: Metric, sizes: list[int]) -> Array:
    """Return coordinates whose plain distances are the unit box's. Categories become corners of a simplex."""
    codes = points[:, unit.n_numeric :].T
    corners = [
        (code[:, None] == np.arange(-1, n)) * np.sqrt(0.5) for code, n in zip(codes, sizes, strict=True)
    ]
    return np.column_stack([points[:, : unit.n_numeric], *corners]) if corners else points


def default_sizes(n: int, d: int) -> tuple[int, int]:
    """Return the published size of the global subset, and the number of neighbours before any cap."""
    return max(1, min(n - 1, 50 * d, max(int(np.sqrt(n)), 10 * d))), max(25, 3 * d)


def covering_radius(points: Array, subset: Array) -> float:
    """Return the largest distance from a point to the subset."""
    return float(KDTree(points[subset]).query(points, workers=thread_count())[0].max())


@dataclass(frozen=True)
class TwinProcess(Process):
    """A process whose `data` are the global subset, and whose other locations count only as neighbours."""

    others: Locations
    n_neighbors: int
    radius: float
    category_sizes: list[int]

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(euclidean(self.others.points, self.unit, self.category_sizes), balanced_tree=False)

    def neighbours(self, points: Array) -> tuple[Array, Array]:
        """Return the rows of each point's nearest other locations, and their Wendland weights."""
        if not self.n_neighbors:
            return np.zeros((len(points), 0), int), np.zeros((len(points), 0))
        ranks = range(1, self.n_neighbors + 1)
        distances, rows = self._tree.query(euclidean(points, self.unit, self.category_sizes), ranks)
        return rows, Kernel(WENDLAND, wendland_order(points.shape[1]))((distances / self.radius) ** 2)[0]

    def _sums_of(self, columns: Columns, floor: float) -> Any:
        over_subset, values = super()._sums_of(columns, floor), columns(self.others)

        def add_neighbours(points: Array, metric: Metric) -> Array:
            def local(rows: slice) -> Array:
                index, weight = self.neighbours(points[rows])
                return np.einsum("nk,nkc->cn", weight, values[index])

            parts = blocks(len(points), 1e5 / (1 + self.n_neighbors))
            return over_subset(points, metric) + np.hstack(run_all(local, parts, "Summing"))

        return add_neighbours

    def _largest_weight(self, points: Array, metric: Metric) -> Array:
        return np.maximum(
            super()._largest_weight(points, metric), self.neighbours(points)[1].max(axis=1, initial=0)
        )

    @cached_property
    def interpolated_trials(self) -> shepard.InterpolatedTrials:
        """Shepard's m_S, over all the locations."""
        assert isinstance(self.data, Locations)
        everywhere = Locations.joined([self.data, self.others])
        return shepard.InterpolatedTrials(everywhere, self.unit, self.placement.device)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}
