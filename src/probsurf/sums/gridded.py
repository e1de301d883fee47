"""Sums at one length scale, kept as a lattice, for a model that does without its rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.fields import POSITIVE, checked_array, checked_number, expect
from probsurf.data.metric import Metric
from probsurf.sums import grid
from probsurf.sums.engine import FINE, TAIL_SHARE, KernelSums
from probsurf.sums.lattice import STENCIL, Lattice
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
            error = float(np.max(np.abs(field.values[-1]) / (counts + sums.floor)))
            found = field, error + TAIL_SHARE * FINE.grid
            if found[1] <= FINE.grid:
                break
        if found is None:
            return None
        field, bound = found
        points, columns = np.empty((0, len(metric.inverse))), np.empty((0, n_columns))
        if sums.sources.outline.n_strays and isinstance(strays := sums.sources.strays, PartitionedSources):
            points, columns = strays.collect()
        strays_alone = KernelSums(LocalSources(points, columns), sums.kernel, "exact")
        return cls(replace(field, values=field.values[:-1]), bound, strays_alone)

    def content(self) -> dict[str, Any]:
        """Return what a model file must hold."""
        strays = self.strays.sources
        assert isinstance(strays, LocalSources)
        return {
            "lattice": self.field,
            "error_bound": self.error_bound,
            "stray_points": strays.points,
            "stray_columns": strays.columns,
        }

    @classmethod
    def from_content(cls, content: dict[str, Any], sums: KernelSums, metric: Metric) -> "Gridded":
        """Check and take back what `content` returned, for a lattice that stands in for `sums`."""
        lattice, d, n_columns = content["lattice"], len(metric.inverse), sums.sources.outline.n_columns
        expect(
            d <= 3 and not metric.n_categories, "grids", "need at most three coordinates, and no categories"
        )
        checked_array(lattice.density, "lattice.density", (d,), low=POSITIVE)
        checked_array(lattice.first, "lattice.first", (d,))
        checked_array(lattice.values, "lattice.values", (n_columns, *[None] * d))
        expect(
            lattice.shape >= STENCIL, "lattice.values", f"must have {STENCIL} nodes or more along each axis"
        )
        points = checked_array(content["stray_points"], "stray_points", (None, d))
        columns = checked_array(
            content["stray_columns"],
            "stray_columns, for these stray_points,",
            (len(points), n_columns),
            low=0,
        )
        bound = checked_number(content["error_bound"], "error_bound", low=0)
        return cls(lattice, bound, KernelSums(LocalSources(points, columns), sums.kernel, "exact"))

    def __call__(self, queries: Array, metric: Metric) -> Array:
        """Return the sums, ``(1, columns, queries)``. Off the lattice the kernel has died away."""
        sums = np.fmax(self.field.gather(queries), 0)[None]
        return sums + self.strays(queries, metric) if self.strays.sources.outline.n_points else sums
