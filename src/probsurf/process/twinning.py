"""Data twinning (Vakayil and Joseph 2022): a small subset that is distributed like the whole."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime.jit import compiled


@compiled
def _squared_distances(coordinates: Array, n: int, origin: Array, out: Array) -> None:
    out[:n] = 0
    for j in range(len(origin)):
        axis, centre = coordinates[j], origin[j]
        for i in range(n):
            out[i] += (axis[i] - centre) ** 2


def twin(points: Array, size: int, start: int | None) -> Array:
    """Return the rows of a subset, starting from the row `start` or else the one farthest from the mean.

    Each step takes a point into the subset, discards its nearest n / size − 1 remaining neighbours, and
    moves on to the remaining point that is nearest to the farthest of those.
    """
    coordinates = np.array((points - points.mean(axis=0)).T, order="C")
    coordinates /= np.maximum(coordinates.std(axis=1, keepdims=True), 1e-12)
    n, rows, distances = len(points), np.arange(len(points)), np.empty(len(points))
    here = int(np.argmax((coordinates**2).sum(axis=0))) if start is None else start
    chosen = []
    for left in range(size, 0, -1):
        chosen.append(rows[here])
        if left == 1:
            break
        _squared_distances(coordinates, n, coordinates[:, here].copy(), distances)
        distances[here] = -1
        cluster = n // left
        edge = np.partition(distances[:n], cluster - 1)[cluster - 1]
        near = np.flatnonzero(distances[:n] <= edge)
        near = near[np.argsort(distances[near], kind="stable")[:cluster]]
        farthest = coordinates[:, near[-1]].copy()
        n -= cluster  # the last rows that remain fill the holes
        holes = near[near < n]
        kept = np.setdiff1d(np.arange(n, n + cluster), near[near >= n], assume_unique=True)
        coordinates[:, holes], rows[holes] = coordinates[:, kept], rows[kept]
        _squared_distances(coordinates, n, farthest, distances)
        here = int(np.argmin(distances[:n]))
    return np.sort(chosen)
