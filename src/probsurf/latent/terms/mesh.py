"""Quadratic B-splines over the monotone inputs and their contexts. Weights that are monotone give a curve that is."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.interpolate import BSpline

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.solver.design import sparse_product
from probsurf.latent.terms.base import Features, Term
from probsurf.sums import Placement

_DEGREE = 2
# Knots beyond the data, in ranges. A monotone curve goes on much further than a context's effect can be known.
_TAILS, _CONTEXT_TAILS = np.array([0.15, 0.5, 1.3, 4.0, 20.0]), np.array([0.6])
# `Free` has a wide prior, with a long and rough correlation, so that it follows whatever the data show.
_USUAL_AMPLITUDE, _AMPLITUDE_SD, _RANGE, _NUGGET = 1.5, 1.0, 0.6, 1e-4


def matern(nodes: Array, reach: float) -> Array:
    """Return the Matérn 3/2 correlations among some values."""
    h = np.sqrt(3) * np.abs(np.subtract.outer(nodes, nodes)) / reach
    return np.asarray((1 + h) * np.exp(-h))


@dataclass(frozen=True)
class Direction:
    """A chart's `axis`, with `size` cells over the data or, if it `is_category`, that many levels.

    `sign` is 1 where the log odds rise along it, −1 where they fall, and 0 for a context, along which the curve may
    differ freely.
    """

    axis: int
    size: int
    sign: int = 0
    is_category: bool = False

    @cached_property
    def _knots(self) -> Array:
        tails = _TAILS if self.sign else _CONTEXT_TAILS
        edges = np.concatenate([-tails[::-1], np.linspace(0, 1, self.size + 1), 1 + tails])
        return np.pad(edges, _DEGREE, "edge")

    @cached_property
    def nodes(self) -> Array:
        """Where each spline stands: as weights, these draw a straight line. A category's last is for new levels."""
        return (
            np.append(np.arange(self.size), -1.0)
            if self.is_category
            else (self._knots[1:-2] + self._knots[2:-1]) / 2
        )

    def splines(self, x: Array) -> tuple[Array, Array]:
        """Return which splines are not zero at each x, and their values. Past the last knot nothing changes."""
        if self.is_category:
            return np.where((x < 0) | (x >= self.size), self.size, x).astype(np.int32)[:, None], np.ones(
                (len(x), 1)
            )
        matrix = BSpline.design_matrix(np.clip(x, *self._knots[[0, -1]]), self._knots, _DEGREE)
        return matrix.indices.reshape(len(x), -1), matrix.data.reshape(len(x), -1)


@dataclass(frozen=True)
class Mesh:
    """The products of the splines along any `contexts`, and then along one or two `monotone` directions."""

    contexts: tuple[Direction, ...]
    monotone: tuple[Direction, ...]

    @property
    def directions(self) -> tuple[Direction, ...]:
        """All the directions, of which the last changes fastest among the weights."""
        return self.contexts + self.monotone

    @property
    def axes(self) -> Array:
        """The chart's coordinates that it is over."""
        return np.array([each.axis for each in self.directions])

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return int(np.prod([len(each.nodes) for each in self.directions]))

    def splines(self, points: Array) -> tuple[Array, Array]:
        """Return which weights matter at each point, and their factors."""
        indices, values = np.zeros((len(points), 1), np.int32), np.ones((len(points), 1))
        for each in self.directions:
            own, factors = each.splines(points[:, each.axis])
            indices = (indices[:, :, None] * len(each.nodes) + own[:, None]).reshape(len(points), -1)
            values = (values[:, :, None] * factors[:, None]).reshape(len(points), -1)
        return indices.astype(np.int32), values

    def times(self, points: Array, weights: Array) -> Array:
        """Return the log odds, ``(points, k)``, for ``(weights, k)`` weights."""
        return sparse_product(*self.splines(points), weights)


@dataclass(frozen=True)
class Free(Term):
    """A mesh's curves with no constraint. The one parameter is their log amplitude.

    Fitted beside other terms, it shows what the data say of the mesh's weights, whatever those terms are.
    """

    basis: Mesh

    @classmethod
    def over(cls, mesh: Mesh) -> "Free":
        """Return the term at its prior's mode."""
        return cls(mesh.axes, np.log([_USUAL_AMPLITUDE]), mesh)

    @property
    def priors(self) -> list[Prior]:
        """The parameter's prior."""
        return [amplitude(_USUAL_AMPLITUDE, _AMPLITUDE_SD)]

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return self.basis.n_weights

    def features(self, points: Array, placement: Placement) -> Features:
        """Return every spline's value."""
        values = np.zeros((len(points), self.n_weights))
        np.put_along_axis(values, *self.basis.splines(points), axis=1)
        return Features(values, np.empty((len(points), 0)))

    @cached_property
    def _inverse_correlations(self) -> tuple[Array, float]:
        along = [
            np.linalg.inv(
                (1 + np.eye(len(each.nodes))) / 2
                if each.is_category
                else matern(each.nodes, _RANGE) + _NUGGET * np.eye(len(each.nodes))
            )
            for each in self.basis.directions
        ]
        return reduce(np.kron, along), sum(
            np.linalg.slogdet(each)[1] * self.n_weights / len(each) for each in along
        )

    def precision(self) -> tuple[Array, float]:
        """Return the prior precision, and its log determinant."""
        inverse, log_determinant = self._inverse_correlations
        return inverse * np.exp(
            -2 * self.parameters[0]
        ), log_determinant - 2 * self.n_weights * self.parameters[0]

    def noise(self, points: Array, features: Features) -> Array:
        """Return 0: the weights leave nothing out."""
        return np.zeros(len(points))

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivative of `noise`."""
        return np.zeros((len(points), 1))

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return draws of 0."""
        return lambda points: np.zeros((len(points), n_columns))

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the gradient, and dK K⁻¹ b."""
        excess = np.vdot(mean.T @ mean + covariance, self.precision()[0]) - mean.size
        return np.array([excess]), 2 * mean[..., None]
