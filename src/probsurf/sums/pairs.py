"""Sums pair by pair, in one fused loop. With a tree of boxes, the same loop skips the far tiles."""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled
from probsurf.runtime.lanes import WIDTH, aligned_zeros, load, store
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums.kernels import Kernel, profile
from probsurf.sums.request import Request

LEAF = 32  # sources in a tile of the tree
_LEFT_OUT = 1e200  # added to the squared distance from a location to itself


@dataclass(frozen=True)
class Tree:
    """Boxes around runs of sources. Node i has children 2i and 2i + 1; the second half are the leaves."""

    low: Array
    high: Array
    leaf: int

    @classmethod
    def over(cls, points: Array) -> "Tree":
        """Return the tree of points that are sorted so that neighbours are together."""
        starts = np.arange(0, len(points), LEAF)
        n_leaves = 1 << max(len(starts) - 1, 0).bit_length()
        corners = []
        for outermost, empty in (np.minimum, np.inf), (np.maximum, -np.inf):
            corner = np.full((2 * n_leaves, points.shape[1]), empty)
            for j, column in enumerate(points.T):
                corner[n_leaves : n_leaves + len(starts), j] = outermost.reduceat(column, starts)
            for size in (n_leaves >> level for level in range(1, n_leaves.bit_length())):
                children = corner[2 * size : 4 * size]
                corner[size : 2 * size] = outermost(children[::2], children[1::2])
            corners.append(corner)
        return cls(corners[0], corners[1], LEAF)

    @classmethod
    def single(cls, points: Array) -> "Tree":
        """Return the tree with one leaf, which skips nothing."""
        everywhere = np.full((2, points.shape[1]), np.inf)
        return cls(-everywhere, everywhere, len(points))


@compiled
def _sweep(
    queries: Array,
    own: Array,
    points: Array,
    columns: Array,
    tree: tuple[Array, Array, int],
    inverse: Array,
    n_numeric: int,
    kernel: tuple[int, int, bool],
    reach2: float,
    first: int,
    last: int,
    out: Array,
) -> None:
    # A tile of queries lies across the lanes, and sources pass by one at a time. So no sum runs across
    # lanes, each query adds its terms in one fixed order, and inputs and columns are plain inner loops.
    low, high, leaf = tree
    code, order, squared = kernel
    n_axes = len(inverse)
    n_columns = columns.shape[1]
    n_slopes = len(out) - 1
    n_leaves = len(low) // 2
    tile = aligned_zeros((n_axes + 1) * WIDTH)
    shares = aligned_zeros(n_axes * WIDTH)
    sums = aligned_zeros(len(out) * n_columns * WIDTH)
    box = np.empty((2, n_axes))
    zero = load(sums, 0)
    for start in range(first, last, WIDTH):
        for j in range(n_axes):
            box[0, j], box[1, j] = np.inf, -np.inf
            for lane in range(WIDTH):
                i = min(start + lane, last - 1)
                tile[j * WIDTH + lane], tile[n_axes * WIDTH + lane] = queries[i, j] * inverse[j], own[i]
                box[0, j], box[1, j] = min(box[0, j], queries[i, j]), max(box[1, j], queries[i, j])
        first_own, last_own = len(points), -1
        for i in range(start, min(start + WIDTH, last)):
            first_own, last_own = min(first_own, own[i]), max(last_own, own[i])
        node = 1
        while node:
            gap2 = 0.0
            for j in range(n_axes):
                gap = max(low[node, j] - box[1, j], box[0, j] - high[node, j], 0.0)
                gap2 += ((gap if j < n_numeric else min(gap, 1.0)) * inverse[j]) ** 2
            if gap2 < reach2 and node < n_leaves:
                node *= 2
                continue
            begin = (node - n_leaves) * leaf
            end = min(begin + leaf, len(points)) if gap2 < reach2 else begin
            for k in range(np.uintp(begin), np.uintp(end)):  # unsigned: no test for negative indices
                h2 = zero
                for j in range(np.uintp(n_numeric)):
                    step = points[k, j] * inverse[j] - load(tile, np.intp(j) * WIDTH)
                    h2 = h2 + step * step
                    if n_slopes > 1:
                        store(shares, np.intp(j) * WIDTH, step * step)
                for j in range(n_numeric, n_axes):
                    step = lanes.minimum(abs(load(tile, j * WIDTH) - points[k, j] * inverse[j]), inverse[j])
                    h2 = h2 + step * step
                    store(shares, j * WIDTH, step * step)
                if first_own <= k <= last_own:
                    h2 = h2 + lanes.equal(load(tile, n_axes * WIDTH), k) * _LEFT_OUT
                weight, slope = profile(code, order, h2, float, lanes.exp, lanes.sqrt)
                if squared:
                    weight = weight * weight
                if n_slopes == 1:
                    store(shares, 0, h2)
                for c in range(np.uintp(n_columns)):
                    value, at = columns[k, c], np.intp(c) * len(out) * WIDTH
                    if value == 0:  # a label is one count among many classes
                        continue
                    store(sums, at, load(sums, at) + weight * value)
                    for g in range(n_slopes):
                        at += WIDTH
                        store(sums, at, load(sums, at) + (slope * value) * load(shares, g * WIDTH))
            while node & 1:
                node >>= 1
            node += node > 0
        for slot in range(n_columns * len(out)):
            for lane in range(min(WIDTH, last - start)):
                out[slot % len(out), slot // len(out), start + lane] = sums[slot * WIDTH + lane]
            store(sums, slot * WIDTH, zero)


def sum_pairs(request: Request, points: Array, columns: Array, tree: Tree) -> Array:
    """Return the sums over the sources within the request's reach, and some beyond."""
    queries = request.queries
    own = request.own
    metric = request.metric
    kernel = request.kernel
    reach = request.reach
    assert isinstance(kernel, Kernel)
    out = np.empty((1 + request.n_slopes, columns.shape[1], len(queries)))
    arguments = (
        queries,
        own,
        points,
        columns,
        (tree.low, tree.high, tree.leaf),
        metric.inverse,
        metric.n_numeric,
        (kernel.code, kernel.order, kernel.squared),
        reach * reach,
    )
    # A task is long enough to repay waking a thread, and short enough for Ctrl-C.
    work = WIDTH * max(len(points), 1) * (8 + points.shape[1] + len(out) * columns.shape[1])
    tiles = min(max(len(queries) / WIDTH / 8, 4e6 / work), 4e9 / work)
    tasks = blocks(len(queries), WIDTH * int(tiles + 1))
    run_all(lambda rows: _sweep(*arguments, rows.start, rows.stop, out), tasks, "Summing")
    return request.by_group(out)
