"""Sums at one length scale, kept as a lattice, for a model that does without its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.sums import grid
from probsurf.sums.engine import FINE, KernelSums
from probsurf.sums.kernels import AnyKernel
from probsurf.sums.lattice import Lattice
from probsurf.sums.partitioned import PartitionedSources
from probsurf.sums.sources import LocalSources

_MOST_STRAYS = 100_000


@dataclass(frozen=True)
class Gridded:
    """The sums as far as the kernel reaches, and the few far outliers that no lattice covers.

    `error_bound` is the greatest error anywhere, as a share of the counts there plus the prior's.
    """

    field: Lattice
    error_bound: float
    strays: KernelSums

    @classmethod
    def of(cls, sums: KernelSums, metric: Metric) -> "Gridded | None":
        """Return the coarsest lattice that keeps the usual bound, else the finest that fits, else None."""
        if not sums.can_grid(metric) or sums.sources.outline.n_strays > _MOST_STRAYS:
            return None
        n_columns, found = sums.sources.outline.n_columns, None
        for refinement in 1, 1.41, 2, 2.8, 4:
            plan = sums.grid_plan(metric, FINE, refinement, margin=1e9)
            if plan.n_nodes * (3 * n_columns + 4) > (2 if found else 4) * grid.MAX_VALUES:
                break
            field = sums.field(plan, metric, False)
            counts = np.maximum(field.values[: sums.n_counts].sum(axis=0), 0)
            found = field, float(np.max(np.abs(field.values[-1]) / (counts + sums.floor))) + 0.05 * FINE.grid
            if found[1] <= FINE.grid:
                break
        if found is None:
            return None
        field, bound = found
        points, columns = np.empty((0, len(metric.inverse))), np.empty((0, n_columns))
        if sums.sources.outline.n_strays and isinstance(strays := sums.sources.strays, PartitionedSources):
            points, columns = strays.collect()
        return cls.from_arrays(
            sums.kernel, field.density, field.first, field.values[:-1], bound, points, columns
        )

    @classmethod
    def from_arrays(
        cls,
        kernel: AnyKernel,
        density: Array,
        first: Array,
        values: Array,
        bound: float,
        points: Array,
        columns: Array,
    ) -> "Gridded":
        """Take back what `arrays` returned."""
        return cls(
            Lattice(density, first, values), bound, KernelSums(LocalSources(points, columns), kernel, "exact")
        )

    def arrays(self) -> tuple[Any, ...]:
        """Return what a file must hold."""
        strays = self.strays.sources
        assert isinstance(strays, LocalSources)
        return (
            self.field.density,
            self.field.first,
            self.field.values,
            self.error_bound,
            strays.points,
            strays.columns,
        )

    def __call__(self, queries: Array, metric: Metric) -> Array:
        """Return the sums, ``(1, columns, queries)``. Off the lattice the kernel has died away."""
        sums = np.fmax(self.field.gather(queries), 0)[None]
        return sums + self.strays(queries, metric) if self.strays.sources.outline.n_points else sums
