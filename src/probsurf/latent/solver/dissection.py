"""The order in which weights are eliminated: nested dissection of the boxes on which their features are not zero.

Space is cut in two, again and again. A node owns the weights whose boxes straddle its cut. Its front is those, and
then its ancestors' weights that reach into its region. So all the weights that matter at one point are in the front
of that point's leaf. Dense weights matter everywhere: the root owns them, and they end every front.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime.jit import compiled, subroutine

UNBOUNDED = 1e100  # the edge of a box along an axis that its feature does not depend on
_LEAF_WEIGHTS = 48  # below this, BLAS gains less from a cut than its calls cost
_SAMPLED = 96  # weights, from which a cut's position is judged
_WORST_CUT = 8.0  # a cut that frees an eighth of what it ties is not worth making
_SHARED_DEPTH = 3  # the subtrees at this depth are the threads' tasks
_WORTH_THREADS = 1e7  # multiplications; a task takes about 50 µs to hand over


class Nodes(NamedTuple):
    """The nodes, each before its children, as compiled code reads them. Weights are numbered as they are eliminated."""

    parent: Array
    children: Array  # (nodes, 2), or −1 at a leaf
    depth: Array
    axis: Array
    cut: Array
    n_own: Array
    starts: Array  # of each node's part of the next two
    fronts: Array  # ascending, so a node's own weights come first
    in_parent: Array  # where each of the others is in the parent's front


@subroutine
def _cut_along(low: Array, high: Array, inside: Array) -> float:
    """Return the edge of the widest box in the middle third, or NaN. Finer lattices share a coarse one's edges."""
    centres, n = np.empty(_SAMPLED + 1), 0
    for j in inside[
        :: len(inside) // _SAMPLED + 1
    ]:  # sorted by insertion: `np.sort` takes seconds to compile
        if high[j] < UNBOUNDED:
            k, centre = n, (low[j] + high[j]) / 2
            while k and centres[k - 1] > centre:
                centres[k], k = centres[k - 1], k - 1
            centres[k], n = centre, n + 1
    if n < 2:
        return np.nan
    first, middle, last = centres[n // 3], centres[n // 2], centres[2 * n // 3]
    cut, widest = np.nan, 0.0
    for j in inside:
        width = high[j] - low[j]
        for edge in low[j], high[j]:
            is_better = width > 1.01 * widest or (
                width > 0.99 * widest and abs(edge - middle) < abs(cut - middle)
            )
            if first <= edge <= last and is_better and width < UNBOUNDED:
                cut, widest = edge, width
    return cut


@subroutine
def _best_cut(low: Array, high: Array, inside: Array) -> tuple[int, float]:
    """Return the axis and the cut with the fewest straddling weights for each on its lesser side, or axis −1."""
    best_axis, best_cut, least = -1, 0.0, _WORST_CUT
    for axis in range(len(low) if len(inside) > _LEAF_WEIGHTS else 0):
        cut, below, above = _cut_along(low[axis], high[axis], inside), 0, 0
        for j in inside:
            below += high[axis, j] <= cut
            above += low[axis, j] >= cut
        ratio = (len(inside) - below - above + 1) / max(min(below, above), 1e-9)
        if ratio < least:
            best_axis, best_cut, least = axis, cut, ratio
    return best_axis, best_cut


@compiled
def _split(
    low: Array, high: Array, inside: Array, rest: Array, n_dense: int
) -> tuple[int, float, Array, list[tuple[Array, Array]]]:
    """Return a node's axis, cut and front, and for each half the weights inside it and its places in that front."""
    axis, cut = _best_cut(low, high, inside)
    front, n_own = np.empty(len(inside) + len(rest), np.int64), 0
    halves, n = np.empty((2, 2, len(front)), np.int64), np.zeros((2, 2), np.int64)
    for j in inside:
        if axis >= 0 and (high[axis, j] <= cut or low[axis, j] >= cut):
            half = int(low[axis, j] >= cut)
            halves[half, 0, n[half, 0]] = j
            n[half, 0] += 1
        else:
            front[n_own] = j
            n_own += 1
    for k in range(len(rest)):
        front[n_own + k] = rest[k]
    size = n_own + len(rest)
    for k in range(size if axis >= 0 else 0):
        for half in range(2):
            if k >= size - n_dense or (high[axis, front[k]] > cut if half else low[axis, front[k]] < cut):
                halves[half, 1, n[half, 1]] = k
                n[half, 1] += 1
    pairs = [
        (halves[half, 0, : n[half, 0]], halves[half, 1, : n[half, 1]])
        for half in range(2 if axis >= 0 else 0)
    ]
    return axis, cut, front[:size], pairs


def _dissect(low: Array, high: Array, n_dense: int) -> tuple[Array, Array, Array, Array]:
    """Return a row of integers for each node, the cuts, the fronts as first numbered, and the places in parents."""
    n_sparse, rows = low.shape[1], list[tuple[int, ...]]()
    pending = [(-1, 0, 0, np.arange(n_sparse), n_sparse + np.arange(n_dense), np.arange(n_dense))]
    cuts, fronts, places = [], [], []
    while pending:
        parent, side, depth, inside, rest, in_parent = pending.pop()
        axis, cut, front, halves = _split(low, high, inside, rest, n_dense)
        pending += [
            (len(rows), k, depth + 1, within, front[kept], kept) for k, (within, kept) in enumerate(halves)
        ]
        rows.append((parent, side, depth, axis, len(front) - len(rest) if depth else len(front), len(front)))
        cuts.append(cut)
        fronts.append(front)
        places += [front[: len(front) - len(rest)], in_parent]  # the first is a filler
    return np.array(rows), np.array(cuts), np.concatenate(fronts), np.concatenate(places)


@compiled
def _leaves_of(nodes: Nodes, points: Array) -> Array:
    leaves = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        node = 0
        while nodes.axis[node] >= 0:
            node = nodes.children[node, int(points[i, nodes.axis[node]] >= nodes.cut[node])]
        leaves[i] = node
    return leaves


@dataclass(frozen=True)
class Tree:
    """The `nodes`, and the `rank` of each weight in the elimination. The last `n_dense` weights keep their numbers."""

    nodes: Nodes
    rank: Array
    n_dense: int

    @classmethod
    def of(cls, supports: Array, n_dense: int) -> "Tree":
        """Return the tree for sparse weights with these boxes, ``(2, axes, weights)``, followed by dense ones."""
        table, cuts, fronts, in_parent = _dissect(supports[0], supports[1], n_dense)
        parent, side, depth, axis, n_own, sizes = np.ascontiguousarray(table.T)
        children = np.full((len(parent), 2), -1)
        children[parent[1:], side[1:]] = np.arange(1, len(parent))
        starts = np.concatenate(([0], np.cumsum(sizes)))
        first_own = np.cumsum(n_own[::-1])[::-1] - n_own
        owner = np.repeat(np.arange(len(parent))[::-1], n_own[::-1])
        rank = np.empty(len(owner), np.int64)
        rank[fronts[np.arange(len(owner)) + (starts[:-1] - first_own)[owner]]] = np.arange(len(owner))
        return cls(
            Nodes(parent, children, depth, axis, cuts, n_own, starts, rank[fronts], in_parent), rank, n_dense
        )

    def leaves_of(self, points: Array) -> Array:
        """Return the leaf that each point is in."""
        return _leaves_of(self.nodes, points)

    @cached_property
    def sizes(self) -> Array:
        """The size of each node's front."""
        return np.diff(self.nodes.starts)

    @cached_property
    def work(self) -> float:
        """About how many multiplications a factor takes."""
        sizes = self.sizes.astype(float)
        return float(np.sum(sizes**3 - (sizes - self.nodes.n_own) ** 3) / 3)

    @cached_property
    def panels(self) -> Array:
        """Where each node's columns of the factor start, in one flat array, and last its length."""
        return np.concatenate(([0], np.cumsum(self.sizes * self.nodes.n_own)))

    @cached_property
    def n_leaf_values(self) -> int:
        """How many values the leaves' square blocks hold."""
        return int(np.sum(self.sizes[self.nodes.axis < 0] ** 2))

    @cached_property
    def blocks(self) -> Array:
        """Where each node's square block starts, in one flat array, and last its length.

        The leaves come first. Within one task, the other nodes of one depth and side take turns in one place.
        """
        nodes, numbers = self.nodes, np.arange(len(self.sizes))
        task = np.maximum.accumulate(np.where(nodes.depth <= _SHARED_DEPTH, numbers, 0))
        side = nodes.children[nodes.parent, 1] == numbers
        turns = (task * (nodes.depth.max() + 1) + nodes.depth) * 2 + side
        place = np.unique(np.where(nodes.axis < 0, numbers - len(numbers), turns), return_inverse=True)[1]
        room = np.zeros(place.max() + 1, np.int64)
        np.maximum.at(room, place, self.sizes**2)
        return np.append((np.cumsum(room) - room)[place], room.sum())

    @cached_property
    def stages(self) -> list[list[tuple[int, int]]]:
        """Ranges of nodes, from the root down. Those of one stage can be worked on at once."""
        depth = self.nodes.depth
        if self.work < _WORTH_THREADS:
            return [[(0, len(depth))]]
        tops = np.flatnonzero(depth <= _SHARED_DEPTH).tolist()
        ranges = list(zip(tops, [*tops[1:], len(depth)], strict=True))
        return [[each for each in ranges if depth[each[0]] == d] for d in range(_SHARED_DEPTH + 1)]
