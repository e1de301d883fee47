"""What is summed: columns of values at points. Sources here, on a GPU and on a cluster share one interface."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from probsurf.data.boxes import enclosing, extremes
from probsurf.data.checks import Array
from probsurf.data.curve import curve_order
from probsurf.sums.dense import sum_blocks
from probsurf.sums.kernels import Kernel
from probsurf.sums.lattice import Lattice
from probsurf.sums.pairs import Tree, sum_pairs
from probsurf.sums.request import Request

_SKETCH = 1024
_GRIDDED = (-0.5, 1.5)  # sources farther from the unit box than this stay off every lattice


@dataclass(frozen=True)
class Outline:
    """What planning needs to know of the sources.

    `mass` bounds the sum of any columns' sizes. `region` holds all but the strays, which no lattice covers.
    `sketch` is an even selection of the points.
    """

    n_points: int
    n_columns: int
    mass: float
    region: Array
    n_strays: int
    sketch: Array

    @classmethod
    def joined(cls, outlines: list["Outline"]) -> "Outline":
        """Return the outline of several partitions together."""
        n_points = sum(o.n_points for o in outlines)
        sketches = [_evenly(o.sketch, _SKETCH * o.n_points / n_points) for o in outlines]
        return cls(
            n_points,
            outlines[0].n_columns,
            sum(o.mass for o in outlines),
            enclosing([o.region for o in outlines]),
            sum(o.n_strays for o in outlines),
            np.concatenate(sketches),
        )


def _evenly(points: Array, size: float) -> Array:
    return points[:: max(1, int(len(points) / max(size, 1)))].copy()


class Sources(Protocol):
    """Columns of values at points, wherever they are held."""

    pair_cost: float  # of one pair, against one core of this machine

    @property
    def outline(self) -> Outline:
        """What planning needs to know."""

    @property
    def strays(self) -> "Sources":
        """The sources outside the outline's region, numbered as they are among all."""

    def pairwise(self, request: Request) -> Array:
        """Return sums taken pair by pair, ``(1 + slopes, columns, queries)``."""

    def spread(self, density: Array) -> Lattice:
        """Return the columns of all but the strays, spread on a lattice."""


class LocalSources:
    """Sources in this process's memory, sorted so that neighbours are together."""

    pair_cost = 1.0

    def __init__(self, points: Array, columns: Array, numbers: Array | None = None) -> None:
        """Take `numbers`, each source's number among a larger set, where they are not 0, 1, 2 and so on."""
        self.points = np.require(points, float, ["C", "W"])
        self.columns = np.require(columns, float, ["C", "W"])
        self._numbers = numbers

    @cached_property
    def _is_stray(self) -> Array:
        outside = (self.points < _GRIDDED[0]) | (self.points > _GRIDDED[1])
        return outside @ np.ones(self.points.shape[1], bool)

    @cached_property
    def outline(self) -> Outline:
        """What planning needs to know."""
        region, n_strays = extremes(self.points), 0
        if region[:, 0].min() < _GRIDDED[0] or region[:, 1].max() > _GRIDDED[1]:
            region = extremes(self.points[~self._is_stray])
            n_strays = int(self._is_stray.sum())
        signed = self.columns.min(initial=0) < 0
        mass = float((np.abs(self.columns) if signed else self.columns).sum())
        return Outline(
            len(self.points), self.columns.shape[1], mass, region, n_strays, _evenly(self.points, _SKETCH)
        )

    @cached_property
    def strays(self) -> "LocalSources":
        """The sources outside the outline's region, numbered as they are among all."""
        rows = np.flatnonzero(self._is_stray)
        return LocalSources(self.points[rows], self.columns[rows], rows)

    @cached_property
    def tree(self) -> Tree:
        """Boxes around runs of the points."""
        return Tree.over(self.points)

    def pairwise(self, request: Request) -> Array:
        """Return sums taken pair by pair, ``(1 + slopes, columns, queries)``."""
        queries, own = request.queries, request.own
        if self._numbers is not None:
            request = replace(
                request, own=np.where(np.isin(own, self._numbers), np.searchsorted(self._numbers, own), -1)
            )
        if request.algorithm == "product" or not isinstance(request.kernel, Kernel):
            return sum_blocks(request, self.points, self.columns)
        if request.algorithm != "tree":
            return sum_pairs(request, self.points, self.columns, Tree.single(self.points))
        if own.max(initial=-1) >= 0:  # queries that are sources come sorted
            return sum_pairs(request, self.points, self.columns, self.tree)
        order = curve_order(queries, np.clip(extremes(queries), -2, 3))[0]
        sums = sum_pairs(
            replace(request, queries=queries.take(order, axis=0)), self.points, self.columns, self.tree
        )
        out = np.empty_like(sums)
        out[..., order] = sums
        return out

    def spread(self, density: Array) -> Lattice:
        """Return the columns of all but the strays, spread on a lattice."""
        rows = ~self._is_stray if self.outline.n_strays else slice(None)
        return Lattice.spread(self.points[rows], self.columns[rows], self.outline.region, density)
