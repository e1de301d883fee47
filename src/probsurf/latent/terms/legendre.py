"""Sparse features: products of Legendre polynomials along numeric axes, for each level of some categories."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial import legendre

from probsurf.data.checks import Array
from probsurf.latent.solver.dissection import UNBOUNDED
from probsurf.latent.terms.effects import Effects

MOST_DEGREES = (15, 6, 4)  # by the number of numeric axes: 16, 28 or 35 polynomials
DRAWN_DEGREES = 2  # beyond those kept, in joint draws; one alone would be zero in places
_FAINTEST = 1e-9  # of the variance, in any polynomial, so that no precision is infinite
_NODES, _WEIGHTS = legendre.leggauss(48)  # about half the shortest range apart


@cache
def orders_up_to(n_axes: int, degree: int) -> Array:
    """Return each polynomial's degree along each axis, ``(polynomials, axes)``, the lowest total first."""
    orders = (each for each in product(range(degree + 1), repeat=n_axes) if sum(each) <= degree)
    return np.array(sorted(orders, key=sum))


def _legendre(t: Array, degree: int) -> Array:
    """Return the polynomials up to a degree, along a new last axis. Each has the mean square 1 from −1 to 1."""
    return legendre.legvander(t, degree) * np.sqrt(2 * np.arange(degree + 1) + 1)


_AT_NODES = _legendre(_NODES, max(MOST_DEGREES)) * _WEIGHTS[:, None] / 2
_SQUARED_STEPS = np.subtract.outer(_NODES, _NODES) ** 2 / 4


def shares(reach: float, widths: Array) -> Array:
    """Return each possible polynomial's share of the variance in a box, under the correlation exp(−d² / reach²)."""
    correlations = np.exp(-_SQUARED_STEPS * (widths[:, None, None] / reach) ** 2)
    along = np.maximum(np.sum(correlations @ _AT_NODES * _AT_NODES, axis=1), 0)
    orders = orders_up_to(len(widths), MOST_DEGREES[len(widths) - 1])
    return along[np.arange(len(widths)), orders].prod(axis=1) + _FAINTEST


@dataclass(frozen=True)
class Expansion:
    """The polynomials up to a total `degree` in a `box`, for each level that `levels` has a weight for.

    `information` is the precision of the rows of a usual row's level. Each column of `loadings` combines the first
    polynomials into one more feature, a factor.
    """

    levels: Effects
    box: Array
    degree: int
    information: float
    loadings: Array

    @property
    def size(self) -> int:
        """How many weights a level has: the factors' come first."""
        return self.loadings.shape[1] + len(orders_up_to(len(self.box), self.degree))

    @property
    def supports(self) -> Array:
        """The box in which each weight's feature is not zero: lows and highs, ``(2, axes, weights)``."""
        of_levels = self.levels.basis.supports.repeat(self.size, axis=2)
        everywhere = np.full((2, len(self.box), of_levels.shape[2]), UNBOUNDED)
        everywhere[0] *= -1
        return np.hstack([everywhere, of_levels])

    def at(self, x: Array, degree: int) -> tuple[Array, Array]:
        """Return the factors and the polynomials at the box's nearest points, and the squared distances to those."""
        (low, high), inside = self.box.T, np.clip(x, *self.box.T)
        n_wanted = len(orders_up_to(len(low), degree))
        possible = orders_up_to(len(low), MOST_DEGREES[len(low) - 1] + DRAWN_DEGREES)
        orders = possible[: max(n_wanted, len(self.loadings))]
        along = _legendre((2 * inside - low - high).T / np.maximum(high - low, 1e-300)[:, None], orders.max())
        values = np.prod([each[:, columns] for each, columns in zip(along, orders.T, strict=True)], axis=0)
        features = np.hstack([values[:, : len(self.loadings)] @ self.loadings, values[:, :n_wanted]])
        return features, np.sum(np.minimum(np.abs(x - inside), UNBOUNDED) ** 2, axis=1)
