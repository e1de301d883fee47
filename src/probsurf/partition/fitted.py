"""A sampled posterior, evaluated at points."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import qmc

from probsurf.data.boxes import contains
from probsurf.data.checks import Array
from probsurf.data.locations import NEXT_TO_NO_DATA, Locations
from probsurf.data.space import Space
from probsurf.partition.bases import Basis, TensorBasis
from probsurf.posterior import DrawBlock, DrawPosterior, View
from probsurf.runtime.threads import blocks, run_all


def probes(basis: Basis, data: Locations) -> Array:
    """Return the basis at the points where convergence is watched: some of the data, and all over the box."""
    some = data.take(slice(None, None, len(data) // 64 + 1))
    points = some.points
    if isinstance(basis, TensorBasis):
        points = np.vstack([points, _spread_points(points.shape[1])])
    matrix = basis.design(some.x, points).matrix()
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@cache
def _spread_points(d: int) -> Array:
    return 1.1 * qmc.Halton(d, scramble=False).random(128) - 0.05  # those outside land on the edges


@dataclass(frozen=True)
class Fitted:
    """A basis and draws of its coefficients, ``(draws, functions, classes)``."""

    basis: Basis
    space: Space
    data: Locations
    draws: Array

    def _matrix(self, x: Array) -> Any:
        return self.basis.design(x, self.space.embed(x)).matrix()

    @cached_property
    def _means_and_locations(self) -> Array:
        mean = self.draws.mean(axis=0, dtype=float)
        locations = self.basis.design(self.data.x, self.data.points).shares(np.ones((len(self.data), 1)))
        return np.column_stack([mean / mean.sum(axis=1, keepdims=True), locations])

    def posterior(self, x: Array, view: View) -> DrawPosterior:
        """Return the posterior at encoded inputs."""
        columns = self._means_and_locations
        sums = np.vstack(
            run_all(lambda rows: self._matrix(x[rows]) @ columns, blocks(len(x), 1e6 / len(columns)))
        )
        extrapolated = sums[:, -1] < NEXT_TO_NO_DATA
        if isinstance(self.basis, TensorBasis):
            extrapolated |= ~contains(self.space.box, x)
        mean = view.select(sums[:, :-1])

        @cache
        def coefficients() -> Array:
            return np.ascontiguousarray(np.moveaxis(view.select(self.draws), 0, -1)).reshape(len(columns), -1)

        def draws(rows: slice) -> Array:
            return (self._matrix(x[rows]).astype(np.float32) @ coefficients()).reshape(*mean[rows].shape, -1)

        return DrawPosterior(view, extrapolated, mean, draws, len(self.draws))

    def surfaces(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[DrawBlock]:
        """Yield blocks of joint draws: which draws, which rows, and the values."""
        picks = np.resize(rng.permutation(len(self.draws)), n_draws)
        for draws in blocks(n_draws, 256):
            chosen = self.draws[picks[draws]].astype(float)
            chosen = np.moveaxis(view.select(chosen / chosen.sum(axis=-1, keepdims=True)), 1, 0)
            flat = chosen.reshape(len(chosen), -1)
            for rows in blocks(len(x), 2e6 / max(flat.shape)):
                values = (self._matrix(x[rows]) @ flat).reshape(-1, *chosen.shape[1:])
                yield draws, rows, np.moveaxis(values, 0, 1).clip(0, 1)
