"""Sums on an NVIDIA GPU, by numba's CUDA target, from the same kernel formulas as on the CPU.

Single precision keeps the error bound in two ways. Coordinates are centred on each block of queries in double
precision first, and a block that is too wide for that is summed in double precision. And each tile of sources
is summed on its own, then added to a double-precision total.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numba import config, cuda

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.curve import curve_order
from probsurf.runtime.threads import blocks
from probsurf.sums.kernels import INVERSE_SQUARE, Kernel, profile
from probsurf.sums.request import Request
from probsurf.sums.sources import LocalSources

THREADS = 128
WIDEST_SINGLE = 6.0  # length scales from a block's centre: rounding then moves a weight by 1e-6 of itself
BLOCKS_WANTED = 2048  # sources are split among blocks until there are enough to fill the device
_REGISTERS = 48  # for one thread's queries and partial sums
_PAIRS_AT_ONCE = 2e11
_UNROLLED = (
    4  # sources in one turn of the loop: with few axes, counting turns is a quarter of its instructions
)
_FAR = 1e15  # length scales: no weight is left, and the square is still finite in single precision

_profile = cuda.jit(device=True)(profile)


@cuda.jit(device=True)
def _squared_gap(one: Any, other: Any, inverse: Any, n_numeric: int) -> float:
    """Return the squared distance between two boxes, in length scales."""
    gap2 = 0.0
    for j in range(min(n_numeric, len(inverse))):  # a length unknown to the compiler keeps this a loop
        gap2 += (max(one[0, j] - other[1, j], other[0, j] - one[1, j], 0.0) * inverse[j]) ** 2
    return gap2


@cuda.jit(device=True)
def _centred(value: float, centre: float, inverse: float) -> float:
    return min(max((value - centre) * inverse, -_FAR), _FAR)


@cuda.jit
def _centre_queries(queries: Any, boxes: Any, inverse: Any, n_numeric: int, out: Any) -> None:
    """Fill `out`, ``(axes, queries)``, with offsets from each block's centre.

    Inside the sweep, this step would hold three doubles for each axis at once, and halve the threads that fit.
    """
    block, size = cuda.blockIdx.x, len(queries) // len(boxes)
    for i in range(block * size + cuda.threadIdx.x, (block + 1) * size, cuda.blockDim.x):
        for j in range(len(inverse)):
            value = queries[i, j]
            out[j, i] = _centred(value, boxes[block, 2, j], inverse[j]) if j < n_numeric else value


def _tile_size(n_axes: int) -> int:
    return max(1, min(THREADS, 4096 // (n_axes + 16)))  # within 32 KiB of shared memory, in either precision


@cache
def build(
    kernel: Kernel,
    real: Any,
    n_axes: int,
    n_numeric: int,
    n_slopes: int,
    each: int,
    leaves_out: bool,
    n_columns: int,
) -> Any:
    """Return the device function for one shape of problem. With fixed sizes its small arrays are registers.

    A thread takes `each` queries, so that every source read from shared memory serves several pairs.
    """
    code = kernel.code
    order = kernel.order
    squared = kernel.squared
    tile = _tile_size(n_axes)
    unrolled = math.gcd(tile, _UNROLLED if n_axes <= 8 else 1)
    n_sums = 1 + n_slopes
    # The special-function unit's own exponential, which the simulator lacks.
    exp = cuda.libdevice.fast_expf if real is np.float32 and not config.ENABLE_CUDASIM else math.exp

    def sweep(
        queries: Any,
        own: Any,
        boxes: Any,
        points: Any,
        columns: Any,
        tiles: Any,
        inverse: Any,
        reach2: float,
        column: int,
        out: Any,
    ) -> None:
        block, lane = cuda.blockIdx.x, cuda.threadIdx.x
        sources = cuda.shared.array((tile, n_axes), real)
        values = cuda.shared.array((tile, n_columns), real)
        here = cuda.local.array((each, n_axes), real)
        left_out = cuda.local.array(each, np.int32)
        shares, caps = cuda.local.array(n_axes, real), cuda.local.array(n_axes, real)
        of_tile = cuda.local.array((each, n_sums, n_columns), real)
        totals = cuda.local.array((each, n_sums, n_columns), np.float64)
        for r in range(each):
            i = (block * each + r) * cuda.blockDim.x + lane
            left_out[r] = own[i]
            for j in range(n_axes):
                here[r, j] = queries[j, i]
                caps[j] = inverse[j] ** 2
            for g in range(n_sums):
                for c in range(n_columns):
                    totals[r, g, c] = of_tile[r, g, c] = 0
        for t in range(cuda.blockIdx.y, len(tiles), cuda.gridDim.y):
            if _squared_gap(tiles[t], boxes[block], inverse, n_numeric) >= reach2:
                continue  # every thread of the block does, so none waits alone below
            cuda.syncthreads()
            # Neighbouring threads read neighbouring numbers, and none keeps a whole centre in its registers.
            for at in range(lane, tile * n_axes, cuda.blockDim.x):
                k, j = divmod(at, n_axes)
                value = points[min(t * tile + k, len(points) - 1), j]
                sources[k, j] = _centred(value, boxes[block, 2, j], inverse[j]) if j < n_numeric else value
            for at in range(lane, tile * n_columns, cuda.blockDim.x):
                k, c = divmod(at, n_columns)
                values[k, c] = columns[t * tile + k, column + c] if t * tile + k < len(points) else 0
            cuda.syncthreads()
            for run in range(tile // unrolled):
                for pair in range(unrolled * each):
                    k, r = run * unrolled + pair // each, pair % each
                    h2 = real(0)
                    for j in range(n_axes):
                        step = here[r, j] - sources[k, j]
                        shares[j] = step * step if j < n_numeric else min(step * step, real(1)) * caps[j]
                        h2 += shares[j]
                    weight, slope = _profile(code, order, h2, real, exp, math.sqrt)
                    if squared:
                        weight *= weight
                    if leaves_out and left_out[r] == np.int32(t * tile + k):
                        weight = slope = real(0)
                    for c in range(n_columns):
                        of_tile[r, 0, c] += weight * values[k, c]
                        for g in range(n_slopes):
                            of_tile[r, 1 + g, c] += (
                                slope * (h2 if n_slopes == 1 else shares[g]) * values[k, c]
                            )
            for r in range(each):
                for g in range(n_sums):
                    for c in range(n_columns):
                        totals[r, g, c] += of_tile[r, g, c]
                        of_tile[r, g, c] = 0
        for r in range(each):
            for g in range(n_sums):
                for c in range(n_columns):
                    cuda.atomic.add(
                        out, (g, column + c, (block * each + r) * cuda.blockDim.x + lane), totals[r, g, c]
                    )

    return cuda.jit(fastmath=real is np.float32)(sweep)


def _boxes(points: Array, size: int) -> Array:
    """Return the low corner, the high corner and the centre of each run of `size` points."""
    starts = np.arange(0, len(points), size)
    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    return np.stack([low, high, (low + high) / 2], axis=1)


class CudaSources(LocalSources):
    """Sources that are copied to the GPU once, and stay there for all of tuning."""

    pair_cost = 2e-3

    @cached_property
    def _on_device(self) -> list[Any]:
        tiles = _boxes(self.points, _tile_size(self.points.shape[1]))
        return [cuda.to_device(array) for array in (self.points, self.columns, tiles)]

    @cached_property
    def _has_cancellation(self) -> bool:
        return bool(self.columns.min() < 0)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_on_device"}

    def pairwise(self, request: Request) -> Array:
        """Return sums taken pair by pair, ``(1 + slopes, columns, queries)``."""
        metric, kernel, n_axes = request.metric, request.kernel, self.points.shape[1]
        if not isinstance(kernel, Kernel) or not len(self.points) or not len(request.queries):
            return super().pairwise(request)
        n_slopes, leaves_out = request.n_slopes, bool(request.own.max() >= 0)
        n_columns = max(1, min(self.columns.shape[1], 16, _REGISTERS // (1 + n_slopes)))
        each = int(np.clip(_REGISTERS // (n_axes + n_columns * (1 + n_slopes)), 1, 4))
        order = curve_order(request.queries, np.clip(extremes(request.queries), -2, 3))[0]
        rows = np.pad(order, (0, -len(order) % (THREADS * each)), mode="edge").reshape(-1, THREADS * each)
        boxes = _boxes(request.queries[rows.ravel()], THREADS * each)
        radii = np.linalg.norm(((boxes[:, 1] - boxes[:, 2]) * metric.inverse)[:, : metric.n_numeric], axis=1)
        is_single = (radii <= WIDEST_SINGLE) & (kernel.code != INVERSE_SQUARE and not self._has_cancellation)
        out = np.empty((1 + n_slopes, self.columns.shape[1], len(order)))
        for real, chosen in (np.float32, np.flatnonzero(is_single)), (np.float64, np.flatnonzero(~is_single)):
            sweep_for = partial(build, kernel, real, n_axes, metric.n_numeric, n_slopes, each, leaves_out)
            for batch in blocks(len(chosen), _PAIRS_AT_ONCE / (rows.shape[1] * len(self.points))):
                picked = rows[chosen[batch]].ravel()
                out[..., picked] = self._launch(
                    request, picked, boxes[chosen[batch]], real, n_columns, sweep_for
                )
        return request.by_group(out)

    def _launch(
        self,
        request: Request,
        rows: Array,
        boxes: Array,
        real: Any,
        n_columns: int,
        sweep_for: Callable[[int], Any],
    ) -> Array:
        points, columns, tiles = self._on_device
        own = np.clip(request.own[rows], -1, len(self.points)).astype(np.int32)
        queries, own, on_device, inverse = map(
            cuda.to_device, (request.queries[rows], own, boxes, request.metric.inverse)
        )
        centred = cuda.device_array(queries.shape[::-1], real)
        _centre_queries[len(boxes), THREADS](queries, on_device, inverse, request.metric.n_numeric, centred)
        out = cuda.to_device(np.zeros((1 + request.n_slopes, self.columns.shape[1], len(rows))))
        grid = len(boxes), int(np.clip(BLOCKS_WANTED // len(boxes), 1, len(tiles)))
        for part in blocks(self.columns.shape[1], n_columns):
            sweep_for(part.stop - part.start)[grid, THREADS](
                centred, own, on_device, points, columns, tiles, inverse, request.reach**2, part.start, out
            )
        return out.copy_to_host()
