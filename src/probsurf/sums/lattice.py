"""Values on a regular lattice of up to three dimensions: spread onto it, and read off it.

Both use the same 8-point Lagrange weights along each axis, so one is the transpose of the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled, inlined
from probsurf.runtime.lanes import store
from probsurf.runtime.threads import blocks, run_all

STENCIL = 8
_BEFORE = STENCIL // 2 - 1  # nodes of a stencil that lie before the point's own cell
_load = lanes.loader(STENCIL)

# Row p holds each node's coefficient of t^p, where t is the point's place in its cell, from −½ to ½.
_LAGRANGE = np.linalg.inv(np.vander(np.arange(STENCIL) - _BEFORE - 0.5, increasing=True))


@inlined
def _stencil(points: Array, i: int, frame: Array, lagrange: Array, weights: Array) -> int:
    """Fill the last rows of `weights` for point i, and return its first node's flat position, or −1."""
    at = 0
    for j in range(points.shape[1]):
        place = points[i, j] * frame[0, j]
        cell = np.floor(place)
        node = cell - _BEFORE - frame[1, j]
        if not 0 <= node <= frame[2, j] - STENCIL:
            return -1
        at = at * int(frame[2, j]) + int(node)
        polynomial = _load(lagrange, (STENCIL - 1) * STENCIL)
        for power in range(STENCIL - 2, -1, -1):
            polynomial = polynomial * (place - cell - 0.5) + _load(lagrange, power * STENCIL)
        store(weights, (3 - points.shape[1] + j) * STENCIL, polynomial)
    return at


@compiled
def _transfer(
    points: Array,
    frame: Array,
    lagrange: Array,
    nodes: Array,
    values: Array,
    first: int,
    last: int,
    gather: bool,
) -> None:
    # Every lattice is taken as three-dimensional, with stencils of one node along the axes it lacks. A
    # stencil's last axis is contiguous, and fills one register.
    n_axes = points.shape[1]
    planes, rows = STENCIL if n_axes > 2 else 1, STENCIL if n_axes > 1 else 1
    row_step = int(frame[2, n_axes - 1])
    plane_step = row_step * int(frame[2, n_axes - 2])
    weights = np.ones((3, STENCIL))
    for i in range(first, last):
        corner = _stencil(points, i, frame, lagrange, weights)
        if corner < 0:
            continue
        along = _load(weights, 2 * STENCIL)
        for c in range(len(nodes)):
            lanes_sum = along * (0.0 if gather else values[c, i])
            for plane in range(planes):
                at = c * nodes.shape[1] + corner + plane * plane_step
                for row in range(rows):
                    weight = weights[0, plane] * weights[1, row]
                    if gather:
                        lanes_sum = lanes_sum + _load(nodes, at) * weight
                    else:
                        store(nodes, at, _load(nodes, at) + lanes_sum * weight)
                    at += row_step
            if gather:
                values[c, i] = lanes.total(lanes_sum * along)


def node_range(region: Array, density: Array) -> tuple[Array, Array]:
    """Return the first node and the node counts that the stencils of all points in `region` need."""
    cells = np.floor(region * density[:, None])
    return cells[:, 0] - _BEFORE, cells[:, 1] - cells[:, 0] + STENCIL


@dataclass(frozen=True)
class Lattice:
    """`values[c, i, j]` lies at ``(first + (i, j)) / density``, so lattices of one density line up."""

    density: Array
    first: Array
    values: Array

    @property
    def shape(self) -> Array:
        """The number of nodes along each axis."""
        return np.array(self.values.shape[1:])

    def _frame(self) -> Array:
        return np.array([self.density, self.first, self.shape], dtype=float)

    @classmethod
    def spread(cls, points: Array, columns: Array, region: Array, density: Array) -> "Lattice":
        """Return node values whose smooth sums equal those of `columns` at `points`, all in `region`."""
        first, shape = node_range(region, density)
        lattice = cls(density, first, np.zeros((columns.shape[1], *shape.astype(int))))
        frame, nodes = lattice._frame(), lattice.values.reshape(columns.shape[1], 1, -1)

        def spread_column(c: int) -> None:  # a thread to a column: no two write the same node
            for rows in blocks(len(points), 1 << 16):
                values = np.array(columns[rows, c])[None]
                _transfer(points[rows], frame, _LAGRANGE, nodes[c], values, 0, values.size, False)

        run_all(spread_column, range(columns.shape[1]))
        return lattice

    def gather(self, points: Array) -> Array:
        """Return the values interpolated at points, ``(columns, points)``; NaN off the lattice."""
        out = np.full((len(self.values), len(points)), np.nan)
        frame, nodes = self._frame(), self.values.reshape(len(out), -1)
        tasks = blocks(len(points), np.clip(len(points) / 4, 2048, 65536))
        run_all(
            lambda rows: _transfer(points, frame, _LAGRANGE, nodes, out, rows.start, rows.stop, True), tasks
        )
        return out

    def coarsened(self, density: Array) -> "Lattice":
        """Return the same masses on a lattice of lower density, by spreading the nodes."""
        axes = [(f + np.arange(n)) / d for f, n, d in zip(self.first, self.shape, self.density, strict=True)]
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        region = np.array([axis[[0, -1]] for axis in axes])
        return Lattice.spread(points, self.values.reshape(len(self.values), -1).T, region, density)

    @staticmethod
    def added(lattices: Sequence["Lattice"]) -> "Lattice":
        """Return the sum of lattices of one density."""
        first = np.min([lattice.first for lattice in lattices], axis=0)
        stop = np.max([lattice.first + lattice.shape for lattice in lattices], axis=0)
        values = np.zeros((len(lattices[0].values), *(stop - first).astype(int)))
        for lattice in lattices:
            start = (lattice.first - first).astype(int)
            values[:, *map(slice, start, start + lattice.shape)] += lattice.values
        return Lattice(lattices[0].density, first, values)
