"""Choosing the centres of a smooth term: as few as the data can tell from more."""

import numpy as np
from scipy.linalg import lapack

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled
from probsurf.runtime.lanes import WIDTH, load, store
from probsurf.sums.dense import weights
from probsurf.sums.kernels import Kernel

_UNRESOLVED = 0.06  # the most variance that may be left out at a centre, over the data's variance there
# A term keeps a few centres however faint it is. Over many coordinates the same standard would take hundreds.
_LEAST_INFORMATION = (4.0, 2.0, 0.3)  # by the number of coordinates
_MOST_INFORMATION = 1e9 * _UNRESOLVED  # more would ask for centres whose difference is lost in rounding


@compiled
def _spread_out(axes: Array, priority: Array, best: int, chosen: Array, nearest: Array) -> int:
    # Each lane keeps its own widest gap and where that was, so the pass over the points has no branch.
    n = len(priority)
    gaps, tops = np.full(n, np.inf), np.empty(2 * WIDTH)
    for m in range(len(chosen)):
        chosen[m] = best
        widest = where = zero = load(priority, 0) * 0.0
        for at in range(0, n, WIDTH):
            h2 = zero
            for j in range(len(axes)):
                step = load(axes, j * n + at) - axes[j, best]
                h2 = h2 + step * step
            gap, closest = lanes.minimum(h2, load(gaps, at)), load(nearest, at)
            store(gaps, at, gap)
            store(nearest, at, closest + lanes.equal(gap, h2) * (m - closest))
            gap = lanes.minimum(gap, 9.0) * load(priority, at)
            widest = lanes.maximum(widest, gap)
            where = where + lanes.equal(widest, gap) * (at - where)
        store(tops, 0, widest)
        store(tops, WIDTH, where)
        top = 0
        for lane in range(WIDTH):
            top = lane if tops[lane] > tops[top] else top
        if tops[top] == 0:
            return m + 1
        best = int(tops[WIDTH + top]) + top
    return len(chosen)


def farthest_first(points: Array, priority: Array, most: int) -> tuple[Array, Array]:
    """Return up to `most` rows, each the farthest from those before, and which of them is nearest to each point.

    A point's gap is multiplied by its `priority`.
    """
    n, chosen = len(points), np.empty(min(most, len(points)), np.intp)
    padded = np.zeros((2 + points.shape[1], n + -n % WIDTH))
    padded[0, :n], padded[2:, :n] = priority, points.T
    found = _spread_out(padded[2:], padded[0], int(priority.argmax()), chosen, padded[1])
    return chosen[:found], padded[1, :n].astype(np.intp)


def choose_centres(
    points: Array,
    tie_breaker: Array,
    information: Array,
    variance: Array,
    metric: Metric,
    kernel: Kernel,
    most: int,
) -> Array:
    """Return up to `most` of the points. `information` is each one's precision, and `variance` the prior's there.

    Candidates are spread out, more densely where there is more information. A pivoted Cholesky factorisation
    then keeps those that the others do not already explain. `tie_breaker` is near 1, and breaks the ties of a grid.
    """
    information = information * variance
    priority = (information + information.mean() + 1e-9) ** 0.4 * tie_breaker
    stretch = metric.inverse * (1 + 1e-4 * np.sqrt(np.arange(points.shape[1])))
    chosen, nearest = farthest_first(points * stretch, priority, most)
    candidates = points[chosen]
    nearby = np.minimum(np.bincount(nearest, information, len(chosen)), _MOST_INFORMATION)
    least = _LEAST_INFORMATION[min(points.shape[1], len(_LEAST_INFORMATION)) - 1]
    root = np.sqrt((nearby + np.maximum(variance[chosen], least)) * tie_breaker[chosen])
    matrix = weights(candidates, candidates, metric, kernel)[0]
    matrix *= root
    matrix *= root[:, None]
    _, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=_UNRESOLVED, lower=True, overwrite_a=True)
    return candidates[pivots[: max(rank, 1)] - 1]
