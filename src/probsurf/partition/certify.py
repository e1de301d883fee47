"""The loops and arcs of the curve {f = 0}, certified, for f in Bernstein form on a grid of patches.

Cells are split until each has coefficients of one sign, or is monotone along an axis with at most one root on
each edge, and so holds at most one piece of the curve. The pieces are then joined across the edges.

The curve that is traced is {f = GAP}, because a spline's level often runs exactly along a line of knots. No
cell is accepted if it might hold a critical point, of f or of f along the window's edge, with a value between
0 and GAP. So the two curves have one topology.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime.jit import compiled, subroutine

MAX_DEPTH, MAX_CELLS = 28, 50_000
_SPLIT = 0.4921875  # off the middle, where symmetric curves are tangent; exact, and so is 1 − _SPLIT
_GAP = 2.0**-39
_EPSILON = 2.0**-52


@subroutine
def _split_rows(cell: Array, near: Array) -> None:
    """De Casteljau along the first axis: `near` gets the first part, and `cell` becomes the second."""
    n = len(cell)
    for level in range(n):
        for b in range(cell.shape[1]):
            near[level, b] = cell[0, b]
        for a in range(n - 1 - level):
            for b in range(cell.shape[1]):
                cell[a, b] = (1 - _SPLIT) * cell[a, b] + _SPLIT * cell[a + 1, b]


@subroutine
def _transpose(cell: Array) -> None:
    for a in range(len(cell)):
        for b in range(a):
            cell[a, b], cell[b, a] = cell[b, a], cell[a, b]


@subroutine
def _has_one_sign(cell: Array, margin: float) -> bool:
    above = below = 0
    for a in range(len(cell)):
        for b in range(len(cell)):
            above += cell[a, b] > margin
            below += cell[a, b] < -margin
    return max(above, below) == cell.size


@subroutine
def _is_monotone(cell: Array, margin: float) -> bool:
    rising = falling = rising_across = falling_across = 0
    for a in range(len(cell) - 1):
        for b in range(len(cell)):
            down, across = cell[a + 1, b] - cell[a, b], cell[b, a + 1] - cell[b, a]
            rising, falling = rising + (down > margin), falling + (down < -margin)
            rising_across = rising_across + (across > margin)
            falling_across = falling_across + (across < -margin)
    return max(rising, falling, rising_across, falling_across) == cell.size - len(cell)


@subroutine
def _roots_on_edge(cell: Array, axis: int, end: int, rounding: float, on_window: bool) -> int:
    """Return 0 or 1 for the edge at one `end` of `axis`, or −1 if that is not certain."""
    n, at = len(cell), end * (len(cell) - 1)
    margin = _GAP * on_window + rounding
    first = last = cell[0, at] if axis else cell[at, 0]
    changes, clear, rising, falling = 0, abs(first) > margin, True, True
    for k in range(1, n):
        value = cell[k, at] if axis else cell[at, k]
        changes += (value > 0) != (last > 0)
        clear &= abs(value) > margin
        rising &= value - last > 2 * rounding
        falling &= last - value > 2 * rounding
        last = value
    if (rising or falling) and min(abs(first), abs(last)) > rounding:
        return changes
    return changes if clear and changes <= (0 if on_window else 1) else -1


@compiled
def trace(patches: Array, crossings: Array, least_depth: int) -> int:
    """List where the curve leaves each cell. Return how many rows of `crossings` are filled, or −1.

    `patches` is ``(rows, columns, n, n)``, with coefficients of size 1 at most. A crossing is its axis, the
    line that it lies on, the cell's side of that line, and the edge's start. Rows 2k and 2k + 1 are the ends
    of one piece. Lines are numbered exactly, in units of the smallest cell. A cell that holds a piece is split
    at least `least_depth` times.
    """
    n, whole = patches.shape[2], 1 << MAX_DEPTH
    cells = np.empty((3 * MAX_DEPTH + 4, n, n))
    places = np.empty((len(cells), 3), np.int64)  # the corner along each axis, and the depth
    filled, budget = 0, MAX_CELLS
    for row in range(patches.shape[0]):
        for column in range(patches.shape[1]):
            for a in range(n):
                for b in range(n):
                    cells[0, a, b] = patches[row, column, a, b] - _GAP
            places[0, 0], places[0, 1], places[0, 2] = row * whole, column * whole, 0
            top = 0
            while top >= 0:
                cell, corner, depth = cells[top], (places[top, 0], places[top, 1]), places[top, 2]
                size, rounding = whole >> depth, 4 * _EPSILON * n * (depth + 4)
                if _has_one_sign(cell, _GAP + rounding):
                    top -= 1
                    continue
                found = filled if depth >= least_depth and _is_monotone(cell, 2 * rounding) else -1
                for edge in range(4 if found >= 0 else 0):
                    axis, end = edge // 2, edge % 2
                    line = corner[axis] + end * size
                    roots = _roots_on_edge(
                        cell, axis, end, rounding, line in (0, patches.shape[axis] * whole)
                    )
                    if roots < 0:
                        found = -1
                        break
                    crossings[found, 0], crossings[found, 1] = axis, line
                    crossings[found, 2], crossings[found, 3] = end, corner[1 - axis]
                    found += roots
                if found >= 0:
                    filled, top = found, top - 1
                    continue
                budget -= 4
                if depth == MAX_DEPTH or budget < 0:
                    return -1
                _split_rows(cell, cells[top + 1])
                for half in range(2):
                    _transpose(cells[top + half])
                    _split_rows(cells[top + half], cells[top + 2 + half])
                for child in range(4):
                    _transpose(cells[top + child])
                    places[top + child, 0] = corner[0] + (1 - child % 2) * (size // 2)
                    places[top + child, 1] = corner[1] + (1 - child // 2) * (size // 2)
                    places[top + child, 2] = depth + 1
                top += 3
    return filled


@subroutine
def root(parent: Array, node: Any) -> int:
    """Return the root of a node in a union-find forest, and shorten the path to it."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@compiled
def join(crossings: Array, order: Array) -> tuple[Array, Array]:
    """Return the number of each piece's curve, and which curves are arcs. The others are loops.

    `order` sorts the crossings. Along a line, the k-th from one side is the k-th from the other.
    """
    parent, is_loose = np.arange(len(order) // 2), np.zeros(len(order) // 2, np.bool_)
    start = 0
    while start < len(order):
        stop, first = start, crossings[order[start]]
        while (
            stop < len(order)
            and crossings[order[stop], 0] == first[0]
            and crossings[order[stop], 1] == first[1]
        ):
            stop += 1
        if crossings[order[stop - 1], 2] == first[2]:  # one side only: the window's edge
            for k in range(start, stop):
                is_loose[order[k] // 2] = True
        else:
            for k in range(start, (start + stop) // 2):
                parent[root(parent, order[k + (stop - start) // 2] // 2)] = root(parent, order[k] // 2)
        start = stop
    number, n_curves = np.full(len(parent), -1), 0
    is_arc = np.zeros(len(parent), np.bool_)
    for piece in range(len(parent)):
        first_piece = root(parent, piece)
        if number[first_piece] < 0:
            number[first_piece], n_curves = n_curves, n_curves + 1
        number[piece] = number[first_piece]
        is_arc[number[piece]] |= is_loose[piece]
    return number, is_arc[:n_curves]


@dataclass(frozen=True)
class Curves:
    """One function's sorted `crossings`, the `curve` of each, which curves are arcs, and its first corner's sign."""

    crossings: Array
    curve: Array
    is_arc: Array
    sign: int


def certified_curves(patches: Array, least_depth: int = 0) -> Iterator[Curves | None]:
    """Yield the curves of each of several functions, or None where they cannot be certified."""
    crossings = np.empty((2 * (MAX_CELLS + patches.shape[1] * patches.shape[2]) + 4, 4), np.int64)
    at_corners = patches[:, [0, 0, -1, -1], [0, -1, 0, -1], [0, 0, -1, -1], [0, -1, 0, -1]]
    for function, corners in zip(patches, at_corners, strict=True):
        if np.abs(corners).min() <= 3 * _GAP or (filled := trace(function, crossings, least_depth)) < 0:
            yield None
            continue
        order = np.lexsort(crossings[:filled].T[::-1])
        number, is_arc = join(crossings, order)
        yield Curves(crossings[order], number[order // 2], is_arc, 1 if corners[0] > 0 else -1)


def lines(cuts: Array, depth: int) -> Array:
    """Return where the cells' edges lie along an axis, once the patches between `cuts` are split `depth` times."""
    for _ in range(depth):
        cuts = np.insert(cuts, range(1, len(cuts)), cuts[:-1] + _SPLIT * np.diff(cuts))
    return cuts
