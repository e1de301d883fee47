"""The posterior at the cells of a large map, by interpolation from far fewer nodes.

A point's exact variance costs the square of the dense weights. An interpolated one costs the same in any model.
"""

from collections.abc import Callable

import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.runtime.jit import compiled, inlined
from probsurf.runtime.threads import blocks, run_all

_FEWEST_POINTS = 50_000
_POINTS_PER_NODE = 32  # so that, where interpolation fails, the nodes add 3% to the time
_CUBIC_ERROR = 1 / 24  # times the fourth difference: the most for a cubic through four nodes, even at an end
# In the logs of the shapes' ratio and sum: 1e-5 in the mean, and a twentieth of a percent of the sd.
_TOLERANCES = np.array([2e-5, 5e-4])
_TASK_POINTS = 1 << 15

Shapes = Callable[[Array], tuple[Array, Array, Array]]


@inlined
def _stencil(position: float, n_nodes: int) -> tuple[int, tuple[float, float, float, float]]:
    """Return the first of four nodes around a position, and Lagrange's weights for them."""
    first = min(max(int(position) - 1, 0), n_nodes - 4)
    a = position - first
    b, c, d = a - 1, a - 2, a - 3
    return first, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)


@compiled
def _interpolate(values: Array, states: Array, positions: Array, out: Array, state: Array) -> None:
    for i in range(len(positions)):
        row, down = _stencil(positions[i, 0], values.shape[0])
        column, across = _stencil(positions[i, 1], values.shape[1])
        state[i] = states[row, column]
        for c in range(values.shape[2]):
            total = 0.0
            for a in range(4):
                for b in range(4):
                    total += down[a] * across[b] * values[row + a, column + b, c]
            out[i, c] = total


def _in_each_stencil(found: Array, width: tuple[int, int]) -> Array:
    """Say for each block of four by four nodes whether any is `found` in or beside it.

    Each entry of `found` spans `width` nodes along the two axes.
    """
    for axis, span in enumerate(width):
        padded = np.pad(found, [(span - 1, span - 1) if k == axis else (0, 0) for k in range(2)])
        found = np.asarray(np.lib.stride_tricks.sliding_window_view(padded, span + 3, axis).any(axis=-1))
    return found


def _states(values: Array, flags: Array, points: Array, finest: float) -> Array:
    """Return for each block of nodes their common flag, or −1 if interpolation cannot be trusted there.

    It cannot where the fourth differences are large, or where a feature could hide between two nodes.
    """
    tolerances = np.repeat(_TOLERANCES, values.shape[2] // 2)
    is_doubtful = _in_each_stencil(flags, (1, 1)) & _in_each_stencil(~flags, (1, 1))
    for axis in range(2):
        is_rough = ~np.asarray((_CUBIC_ERROR * np.abs(np.diff(values, 4, axis)) < tolerances).all(axis=-1))
        is_wide = np.linalg.norm(np.diff(points, axis=axis), axis=-1) > finest / 2
        is_doubtful |= _in_each_stencil(is_rough, (1, 5) if axis else (5, 1))
        is_doubtful |= _in_each_stencil(is_wide, (1, 2) if axis else (2, 1))
    return np.where(is_doubtful, -1, flags[:-3, :-3]).astype(np.int8)


def interpolated(exact: Shapes, x: Array, chart: Chart, finest: float) -> tuple[Array, Array, Array]:
    """Return ``exact(x)``, which is the Beta shapes and a flag: by interpolation, if just two inputs vary.

    `finest` is the width, in the chart, of the surface's narrowest feature.
    """
    if len(x) < _FEWEST_POINTS:
        return exact(x)
    box = extremes(x)
    varying = np.flatnonzero(box[:, 1] > box[:, 0])
    categories = [part.columns[0] for part in chart.space.parts if part.kind == "category"]
    if len(varying) != 2 or np.isin(varying, categories).any():
        return exact(x)
    low, extent = box[varying, 0], box[varying, 1] - box[varying, 0]
    # The nodes are about equally far apart along both inputs, as shares of the data's own extent.
    lengths = extent / np.maximum(np.diff(chart.space.box[varying])[:, 0], 1e-6 * extent)
    n_nodes = len(x) / _POINTS_PER_NODE
    sizes = np.clip(np.sqrt(n_nodes * lengths / lengths[::-1]), 6, n_nodes / 6).astype(int)
    nodes = np.tile(x[0], (*sizes, 1))
    nodes[..., varying] = np.stack(
        np.meshgrid(*map(np.linspace, *box[varying].T, sizes), indexing="ij"), axis=-1
    )
    alpha, beta, flags = exact(flat := nodes.reshape(-1, x.shape[1]))
    values = np.log(np.hstack([alpha / beta, alpha + beta])).reshape(*sizes, -1)
    states = _states(values, flags.reshape(sizes), chart.points(flat).reshape(*sizes, -1), finest)
    if (states < 0).all():
        return exact(x)
    alpha, beta = np.empty((2, len(x), alpha.shape[1]))
    state = np.empty(len(x), np.int8)

    def fill(rows: slice) -> None:
        logs = np.empty((rows.stop - rows.start, values.shape[2]))
        _interpolate(values, states, (x[rows][:, varying] - low) * ((sizes - 1) / extent), logs, state[rows])
        odds, total = np.split(np.exp(logs, out=logs), 2, axis=1)
        np.divide(total, 1 + odds, out=beta[rows])
        np.multiply(beta[rows], odds, out=alpha[rows])

    run_all(fill, blocks(len(x), _TASK_POINTS), "Predicting")
    flags = state > 0
    if len(rest := np.flatnonzero(state < 0)):
        alpha[rest], beta[rest], flags[rest] = exact(x[rest])
    return alpha, beta, flags
