"""Shepard's effective sample size: the data count for max_i k_i · m_S(x) trials."""

import numpy as np
from scipy.spatial import KDTree

from probsurf.data.checks import Array
from probsurf.data.locations import Data, Locations
from probsurf.data.metric import Metric
from probsurf.data.samples import Sample
from probsurf.runtime.threads import blocks, run_all, thread_count
from probsurf.sums import Own, Placement
from probsurf.sums.dense import weights
from probsurf.sums.kernels import INVERSE_SQUARE, AnyKernel, Kernel, PairKernel


def _trials_and_ones(part: Locations) -> Array:
    return np.column_stack([part.trials, np.ones(len(part))])


class InterpolatedTrials:
    """m_S: the trials, interpolated with weights 1 / distance² in the unit box."""

    def __init__(self, data: Data, unit: Metric, device: str) -> None:
        ranges = np.array(
            data.map(lambda part: (part.trials.min(initial=np.inf), part.trials.max(initial=0)))
        )
        self.least, self.most = ranges[:, 0].min(), ranges[:, 1].max()
        self._sums = Placement("exact", device).sums(data, _trials_and_ones, Kernel(INVERSE_SQUARE), 0, 1)
        self._unit = unit

    def at(self, points: Array, left_out: Sample | None = None) -> Array:
        """Return m_S at points, which may be locations that leave themselves out."""
        if self.least >= self.most:
            return np.full(len(points), self.most)
        own = None if left_out is None else Own(left_out.index, _trials_and_ones(left_out.locations))
        weighted, total = self._sums(points, self._unit, own=own)[0]
        return weighted / total


def largest_weight(
    data: Data, points: Array, own: Array, metric: Metric, kernel: AnyKernel, slopes: bool
) -> Array:
    """Return max_i k_i and its derivatives, ``(1 + groups, points)``. `own` is left out, unless negative."""
    found = np.array(data.map(lambda part: _largest_in(part, points, own - part.offset, metric, kernel)))
    best = found[found[:, :, 0].argmax(axis=0), np.arange(len(points))]
    if not slopes or isinstance(kernel, PairKernel):
        return best[:, :1].T
    steps = np.abs(points - best[:, 1:])
    steps[:, metric.n_numeric :] = steps[:, metric.n_numeric :] > 0
    shares = np.add.reduceat((steps * metric.inverse).T ** 2, metric.starts)
    return np.vstack([best[:, 0], (best[:, 0] > 0) * kernel(shares.sum(axis=0))[1] * shares])


def _largest_in(part: Locations, points: Array, own: Array, metric: Metric, kernel: AnyKernel) -> Array:
    """Return, for each point, the largest weight in one partition and then that source's coordinates."""
    if len(part) == 0:
        return np.zeros((len(points), 1 + points.shape[1]))
    is_source = (own >= 0) & (own < len(part))
    if isinstance(kernel, Kernel) and not metric.n_categories and len(part) > 1:  # the nearest is the largest
        tree = KDTree(part.points * metric.inverse, balanced_tree=False)
        distance, index = tree.query(points * metric.inverse, k=2, workers=thread_count())
        pick = np.arange(len(points)), (is_source & (index[:, 0] == own)).astype(int)
        return np.column_stack([kernel(distance[pick] ** 2)[0], part.points[index[pick]]])

    def search(rows: slice) -> Array:
        k = weights(points[rows], part.points, metric, kernel)[0].copy()
        k[np.flatnonzero(is_source[rows]), own[rows][is_source[rows]]] = 0
        return np.column_stack([k.max(axis=1), part.points[k.argmax(axis=1)]])

    return np.concatenate(run_all(search, blocks(len(points), 1e5 / len(part))))


def rescale(counts: Array, largest: Array, trials: Array) -> Array:
    """Return c · Σ k_i Y_i and its derivatives, from Σ k_i Y_i, max_i k_i and theirs."""
    total = counts.sum(axis=1, keepdims=True)
    divisor = np.where(total[0] > 1e-300, total[0], np.inf)
    shares = counts / divisor
    shares[1:] -= shares[0] * (total[1:] / divisor)
    scaled = shares * largest[0]
    scaled[1:] += shares[0] * largest[1:, None]
    return scaled * trials
