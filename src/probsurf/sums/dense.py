"""Sums a block of weights at a time, by matrix products: for many inputs, and for a user's own kernel."""

import numpy as np
from scipy.spatial.distance import cdist

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled
from probsurf.runtime.lanes import WIDTH, load, store
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums.kernels import AnyKernel, DistanceKernel, Kernel, PairKernel, profile
from probsurf.sums.request import Request

_QUERY_BLOCK, _SOURCE_BLOCK = 128, 768  # a block of weights stays in the second-level cache
_COLUMN_BAND = 96
_LARGEST_NORM = 1e5  # ‖a‖² + ‖b‖² − 2a·b is then good to 1e-10


@compiled
def _apply_profile(code: int, order: int, values: Array, slopes: Array) -> None:
    for at in range(0, len(values), WIDTH):
        k, slope = profile(code, order, lanes.maximum(load(values, at), 0.0), float, lanes.exp, lanes.sqrt)
        store(values, at, k)
        if len(slopes):
            store(slopes, at, slope)


def _centred(a: Array, b: Array, metric: Metric) -> tuple[Array, Array]:
    """Return the numeric coordinates of both, in length scales from the middle one of `a`."""
    numeric = slice(metric.n_numeric)
    origin, inverse = a[len(a) // 2, numeric], metric.inverse[numeric]
    return (a[:, numeric] - origin) * inverse, (b[:, numeric] - origin) * inverse


def squared_distances(a: Array, b: Array, metric: Metric, out: Array, *, by_product: bool) -> None:
    """Fill `out` with h² for every pair: by a matrix product if that is asked for and loses no digits."""
    left, right = _centred(a, b, metric)
    norms = np.vecdot(left, left)
    if by_product and norms.max() < _LARGEST_NORM:  # a far row of b is then far from all of a
        left = np.column_stack([-2 * left, norms, np.ones(len(a))])
        right = np.column_stack([right, np.ones(len(b)), np.vecdot(right, right)])
        np.matmul(left, right.T, out=out)
    else:
        cdist(left, right, "sqeuclidean", out=out)
    for j in range(metric.n_numeric, a.shape[1]):
        out += (a[:, j, None] != b[:, j]) * metric.inverse[j] ** 2


def weights(a: Array, b: Array, metric: Metric, kernel: AnyKernel, *, slopes: bool = False) -> list[Array]:
    """Return the kernel's weight for every pair of a point of `a` and one of `b`, and if asked its slope."""
    if isinstance(kernel, PairKernel):
        return [kernel.weights(a, b)]
    size = len(a) * len(b)
    space = np.empty((1 + slopes, size + -size % WIDTH))  # whole lanes
    space[0, size:] = 0
    out = [flat[:size].reshape(len(a), len(b)) for flat in space]
    squared_distances(a, b, metric, out[0], by_product=isinstance(kernel, Kernel))
    if isinstance(kernel, DistanceKernel):
        return list(kernel(out[0])) if slopes else [kernel.weights(np.sqrt(out[0]))]
    _apply_profile(kernel.code, kernel.order, space[0], space[-1, : space.shape[1] * slopes])
    if kernel.squared:
        out[0] *= out[0]
    return out


def slope_sums(slope: Array, a: Array, b: Array, columns: Array, metric: Metric) -> Array:
    """Return Σ_b slope · column · (a group's share of h²), ``(groups, columns, len(a))``.

    Expanding the square turns the sums for all inputs into one matrix product.
    """
    left, right = _centred(a, b, metric)
    n_numeric, n_columns = right.shape[1], columns.shape[1]
    shares = np.empty((a.shape[1], n_columns, len(a)))
    powers = np.column_stack([np.ones(len(b)), right, right * right])
    moments = (powers[:, :, None] * columns[:, None]).reshape(len(b), -1).T @ slope.T
    zeroth, first, second = np.split(moments.reshape(-1, n_columns, len(a)), [1, 1 + n_numeric])
    shares[:n_numeric] = left.T[:, None] * (left.T[:, None] * zeroth - 2 * first) + second
    for j in range(n_numeric, a.shape[1]):
        shares[j] = ((slope * (a[:, j, None] != b[:, j])) @ columns).T * metric.inverse[j] ** 2
    return np.add.reduceat(shares, metric.starts, axis=0)


def sum_blocks(request: Request, points: Array, columns: Array) -> Array:
    """Return the sums over all the sources."""
    queries = request.queries
    own = request.own
    metric = request.metric
    kernel = request.kernel
    slopes = request.slopes
    out = np.zeros((1 + slopes * len(metric.ends), columns.shape[1], len(queries)))

    # The calibrated model's columns form a triangle, so each band of them stops at its last row that is used.
    last_rows = len(columns) - 1 - (columns[::-1] != 0).argmax(axis=0) if len(columns) else np.empty(0)

    def add(rows: slice, part: slice) -> None:
        block = weights(queries[rows], points[part], metric, kernel, slopes=slopes)
        inside = np.flatnonzero((own[rows] >= part.start) & (own[rows] < part.stop))
        for matrix in block:
            matrix[inside, own[rows][inside] - part.start] = 0
        for band in blocks(columns.shape[1], _COLUMN_BAND):
            if used := np.clip(last_rows[band].max() + 1 - part.start, 0, part.stop - part.start):
                out[0, band, rows] += columns[part, band][:used].T @ block[0][:, :used].T
        if slopes:
            out[1:, :, rows] += slope_sums(block[1], queries[rows], points[part], columns[part], metric)

    def fill(rows: slice) -> None:
        for part in blocks(len(points), _SOURCE_BLOCK):
            add(rows, part)

    size = (
        np.clip(len(queries) / 8, _QUERY_BLOCK, 4 * _QUERY_BLOCK)
        if isinstance(kernel, Kernel)
        else _QUERY_BLOCK / 2
    )
    run_all(fill, blocks(len(queries), min(size, 1e8 / max(len(points), 1))), "Summing")
    return out
