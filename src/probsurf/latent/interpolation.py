"""The posterior at the cells of a large map, by interpolation from far fewer nodes.

A point's exact variance costs the square of the dense weights. An interpolated one costs the same in any model.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.runtime.jit import compiled, inlined
from probsurf.runtime.threads import blocks, run_all

_FEWEST_POINTS = 50_000
# The first nodes add 3% to the time if they fail. The second are tried if the first came near enough to succeeding.
_POINTS_PER_NODE, _NEAR = (32, 5), 20.0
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


def _largest_in_each_stencil(values: Array, width: tuple[int, int]) -> Array:
    """Return for each block of four by four nodes the largest value that touches it. Each spans `width` nodes."""
    for span in width:
        padded = np.pad(values, [(span - 1, span - 1), (0, 0)])
        values = reduce(np.maximum, (padded[k : len(padded) - span - 2 + k] for k in range(span + 3))).T
    return values


def _excess(values: Array, points: Array, finest: float) -> Array:
    """Return for each block of nodes the estimated error over its tolerance.

    The estimate is from fourth differences. It is infinite where a feature could hide between two nodes.
    """
    tolerances, found = np.repeat(_TOLERANCES, values.shape[2] // 2), []
    for axis in range(2):
        errors = (_CUBIC_ERROR / tolerances * np.abs(np.diff(values, 4, axis))).max(axis=-1)
        is_wide = np.linalg.norm(np.diff(points, axis=axis), axis=-1) > finest / 2
        found.append(_largest_in_each_stencil(errors, (1, 5) if axis else (5, 1)))
        found.append(_largest_in_each_stencil(np.where(is_wide, np.inf, 0), (1, 2) if axis else (2, 1)))
    return np.nan_to_num(np.max(found, axis=0), nan=np.inf)


def _nodes(x: Array, box: Array, chart: Chart, n_nodes: float) -> Array:
    """Return a grid of inputs over a box, about equally fine along its two sides, as shares of the data's extent."""
    varying = np.flatnonzero(extent := box[:, 1] - box[:, 0])
    lengths = extent[varying] / np.maximum(np.diff(chart.space.box[varying])[:, 0], 1e-6 * extent[varying])
    sizes = np.clip(np.sqrt(n_nodes * lengths / lengths[::-1]), 6, n_nodes / 6).astype(int)
    nodes = np.tile(x[0], (*sizes, 1))
    nodes[..., varying] = np.stack(
        np.meshgrid(*map(np.linspace, *box[varying].T, sizes), indexing="ij"), axis=-1
    )
    return nodes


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
    for points_per_node in _POINTS_PER_NODE:
        nodes = _nodes(x, box, chart, len(x) / points_per_node)
        sizes, flat = nodes.shape[:2], nodes.reshape(-1, x.shape[1])
        alpha, beta, flags = exact(flat)
        values = np.log(np.hstack([alpha / beta, alpha + beta])).reshape(*sizes, -1)
        excess = _excess(values, chart.points(flat).reshape(*sizes, -1), finest)
        if np.mean((excess > 1) & (excess < _NEAR)) < 2 / _POINTS_PER_NODE[-1]:
            break
    flags = flags.reshape(sizes)
    is_mixed = _largest_in_each_stencil(flags, (1, 1)) & _largest_in_each_stencil(~flags, (1, 1))
    states = np.where((excess > 1) | is_mixed, -1, flags[:-3, :-3]).astype(np.int8, order="C")
    low, density = box[varying, 0], np.subtract(sizes, 1) / np.diff(box[varying])[:, 0]
    if (states < 0).all():
        return exact(x)
    alpha, beta = np.empty((2, len(x), alpha.shape[1]))
    state = np.empty(len(x), np.int8)

    def fill(rows: slice) -> None:
        logs = np.empty((rows.stop - rows.start, values.shape[2]))
        _interpolate(values, states, (x[rows][:, varying] - low) * density, logs, state[rows])
        odds, total = np.split(np.exp(logs, out=logs), 2, axis=1)
        np.divide(total, 1 + odds, out=beta[rows])
        np.multiply(beta[rows], odds, out=alpha[rows])

    run_all(fill, blocks(len(x), _TASK_POINTS), "Predicting")
    flags = state > 0
    if len(rest := np.flatnonzero(state < 0)):
        alpha[rest], beta[rest], flags[rest] = exact(x[rest])
    return alpha, beta, flags
