"""A sampled posterior, evaluated at points."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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
from probsurf.partition.sharpening import mixture_levels, noise_rates, sharpen
from probsurf.partition.topology import Topology, topology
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
class Member:
    """A basis and draws of its coefficients, ``(draws, functions, classes)``. `totals` counts each class."""

    basis: Basis
    draws: Array
    totals: Array

    @cached_property
    def noise(self) -> Array:
        """Each draw's rate of label noise, which only a sharp basis has."""
        return noise_rates(len(self.draws), self.totals)

    @cached_property
    def mean_coefficients(self) -> Array:
        """The posterior mean of the coefficients, ``(functions, classes)``."""
        mean = self.draws.mean(axis=0, dtype=float)
        return mean / mean.sum(axis=1, keepdims=True)

    def evaluator(self, picks: Array | slice, view: View, real: Any) -> Callable[[Array, Array], Array]:
        """Return a function from inputs and their unit-box points to some draws, ``(points[, q], draws)``."""
        is_sharp, chosen = self.basis.is_sharp, self.draws[picks].astype(real, copy=False)
        if real is not np.float32:  # they are stored in single precision
            chosen /= chosen.sum(axis=-1, keepdims=True)
        chosen = np.ascontiguousarray(np.moveaxis(chosen if is_sharp else view.select(chosen), 0, -1))

        def at(x: Array, points: Array) -> Array:
            matrix = self.basis.design(x, points).matrix().astype(real)
            values = (matrix @ chosen.reshape(len(chosen), -1)).reshape(len(x), *chosen.shape[1:])
            if not is_sharp:
                return values
            sharpen(values, self.noise[picks])
            return np.moveaxis(view.select(np.moveaxis(values, -1, 0)), 0, -1)

        return at

    def mean(self, x: Array, points: Array, view: View) -> Array:
        """Return the posterior mean at inputs."""
        is_sharp = self.basis.is_sharp
        draws = self.evaluator(slice(None), view, np.float32) if is_sharp else None

        def at(rows: slice) -> Array:
            if draws is None:
                return view.select(self.basis.design(x[rows], points[rows]).matrix() @ self.mean_coefficients)
            mean = draws(x[rows], points[rows]).mean(axis=-1, dtype=float)
            return mean if mean.ndim == 1 else mean / mean.sum(axis=1, keepdims=True)

        width = max(self.draws.shape[1], is_sharp * len(self.draws) * len(self.totals))
        return np.concatenate(run_all(at, blocks(len(x), 1e6 / width)))


@dataclass(frozen=True)
class Fitted:
    """The draws of the chosen basis, then those of any finer ones. Every draw has the same weight."""

    members: list[Member]
    space: Space
    data: Locations

    @cached_property
    def _sizes(self) -> Array:
        return np.array([len(member.draws) for member in self.members])

    @cached_property
    def _locations_of_each_function(self) -> Array:
        design = self.members[0].basis.design(self.data.x, self.data.points)
        return design.shares(np.ones((len(self.data), 1)))[:, 0]

    def _extrapolated(self, x: Array, points: Array) -> Array:
        basis, locations = self.members[0].basis, self._locations_of_each_function
        parts = blocks(len(x), 1e6 / len(locations))
        nearby = run_all(lambda rows: basis.design(x[rows], points[rows]).matrix() @ locations, parts)
        is_outside = ~contains(self.space.box, x) if isinstance(basis, TensorBasis) else False
        return (np.concatenate(nearby) < NEXT_TO_NO_DATA) | is_outside

    def posterior(self, x: Array, view: View) -> DrawPosterior:
        """Return the posterior at encoded inputs."""
        points = self.space.embed(x)
        mean = np.average([each.mean(x, points, view) for each in self.members], axis=0, weights=self._sizes)

        @cache
        def evaluators() -> list[Callable[[Array, Array], Array]]:
            return [member.evaluator(slice(None), view, np.float32) for member in self.members]

        def draws(rows: slice) -> Array:
            return np.concatenate([at(x[rows], points[rows]) for at in evaluators()], axis=-1)

        return DrawPosterior(view, self._extrapolated(x, points), mean, draws, int(self._sizes.sum()))

    def surfaces(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[DrawBlock]:
        """Yield blocks of joint draws: which draws, which rows, and the values."""
        picks, points = np.resize(rng.permutation(self._sizes.sum()), n_draws), self.space.embed(x)
        ends = np.cumsum(self._sizes)
        width = max(256 * len(self.data.totals), *(member.draws.shape[1] for member in self.members))
        for draws in blocks(n_draws, 256):
            owner = np.searchsorted(ends, picks[draws], side="right")
            within = picks[draws] - (ends - self._sizes)[owner]
            evaluators = [
                self.members[k].evaluator(within[owner == k], view, float) for k in np.unique(owner)
            ]
            order = np.argsort(np.argsort(owner, kind="stable"))
            for rows in blocks(len(x), 2e6 / width):
                values = np.concatenate([at(x[rows], points[rows]) for at in evaluators], axis=-1)
                yield draws, rows, np.moveaxis(values, -1, 0)[order].clip(0, 1)

    def topology(self, level: float, positive: int, window: Array | None) -> Topology:
        """Return the topology of {p = level}: all of it in a unit-box `window`, or else what the data support."""
        classes, parts = slice(None, None, 1 if positive else -1), []
        data = replace(self.data, counts=self.data.counts[:, classes]) if window is None else None
        for member in self.members:
            assert isinstance(member.basis, TensorBasis)
            mixtures = mixture_levels(level, member.noise) if member.basis.is_sharp else None
            box = np.array([[0.0, 1.0]] * 2) if window is None else window
            parts.append(topology(member.basis, member.draws[..., classes], level, box, data, mixtures))
        return Topology.joined(parts)
