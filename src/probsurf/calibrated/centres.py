"""Choosing the centres of a kernel expansion: as few as the data can tell from more."""

import numpy as np
from scipy.linalg import lapack

from probsurf.checks import Array
from probsurf.kernels import Kernel
from probsurf.locations.samples import lottery
from probsurf.metric import Metric
from probsurf.runtime.jit import compiled
from probsurf.sums.dense import weights

_UNRESOLVED = 0.06  # the most that the variance left out at a centre may be, over the data's variance there
_LEAST_INFORMATION = 4.0  # so that a term keeps a few centres however faint it is


@compiled
def _farthest_first(axes: Array, caps: Array, priority: Array, chosen: Array, nearest: Array) -> int:
    """Fill `chosen` with points, each the farthest from those before; `nearest` gets each point's closest."""
    n = len(priority)
    gaps, h2, best = np.full(n, np.inf), np.empty(n), 0
    for i in range(n):
        best = i if priority[i] > priority[best] else best
    for m in range(len(chosen)):
        chosen[m] = best
        h2[:] = 0
        for j in range(len(axes)):
            axis, centre, cap = axes[j], axes[j, best], caps[j]
            for i in range(n):
                h2[i] += min((axis[i] - centre) ** 2, cap)
        for i in range(n):
            nearest[i] = m if h2[i] < gaps[i] else nearest[i]
            gaps[i] = min(gaps[i], h2[i])
        widest = 0.0
        for i in range(n):
            gap = min(gaps[i], 9.0) * priority[i]
            if gap > widest:
                best, widest = i, gap
        if widest == 0:
            return m + 1
    return len(chosen)


def choose_centres(points: Array, information: Array, metric: Metric, kernel: Kernel, most: int) -> Array:
    """Return up to `most` of the points. `information` is each one's precision times the prior's variance.

    Candidates are spread out, more densely where there is more information. A pivoted Cholesky factorisation
    then keeps those that the others do not already explain.
    """
    caps = np.where(np.arange(points.shape[1]) < metric.n_numeric, np.inf, metric.inverse**2)
    priority = (information + information.mean() + 1e-9) ** 0.4 * (
        1 + 1e-3 * lottery(points)
    )  # no ties on a grid
    stretch = metric.inverse * (1 + 1e-4 * np.sqrt(np.arange(len(caps))))
    chosen = np.empty(min(most, len(points)), np.intp)
    nearest = np.zeros(len(points), np.intp)
    chosen = chosen[
        : _farthest_first(np.ascontiguousarray((points * stretch).T), caps, priority, chosen, nearest)
    ]
    candidates = points[chosen]
    root = np.sqrt(
        (np.bincount(nearest, information, len(chosen)) + _LEAST_INFORMATION)
        * (1 + 1e-3 * lottery(candidates))
    )
    matrix = weights(candidates, candidates, metric, kernel)[0] * root * root[:, None]
    _, pivots, rank, _ = lapack.dpstrf(
        matrix.T, tol=max(_UNRESOLVED, 1e-9 * root.max() ** 2), overwrite_a=True
    )
    return candidates[pivots[: max(rank, 1)] - 1]
