"""Random fields, for the part of a joint draw that no data inform."""

from collections.abc import Callable

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.metric import Metric

_WAVES = 48


def random_field(metric: Metric, n_columns: int, rng: np.random.Generator) -> Callable[[Array, Array], Array]:
    """Return a function from points and standard deviations to ``(n_columns, points)`` values, each exactly normal.

    They are sums of random waves, whose correlation is exp(−h²/2) on average: that of two Gaussian kernel sums
    over evenly spread noise.
    """
    frequencies = rng.standard_normal((len(metric.inverse), _WAVES)) * metric.inverse[:, None] / (2 * np.pi)
    heights = rng.standard_normal((2 * _WAVES, n_columns)) / np.sqrt(_WAVES)
    seed, numeric = int(rng.integers(2**63)), slice(metric.n_numeric)

    def at(points: Array, deviations: Array) -> Array:
        turns = points[:, numeric] @ frequencies[numeric]
        for j in range(metric.n_numeric, points.shape[1]):  # each category shifts the waves in its own way
            codes, position = np.unique(points[:, j].astype(int), return_inverse=True)
            shifts = [np.random.default_rng([seed, j, code + 1]).standard_normal(_WAVES) for code in codes]
            turns += np.array(shifts)[position] * (metric.inverse[j] / (2 * np.pi * np.sqrt(2)))
        angles = ((turns - np.floor(turns)) * (2 * np.pi)).astype(np.float32)  # single precision vectorises
        return heights.T @ (np.hstack([np.cos(angles), np.sin(angles)]) * deviations[:, None]).T

    return at
