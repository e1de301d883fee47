"""Score tests for what a model has missed: detail at some scale, and interactions. They only propose.

Each takes the rows' `residual` r, the log likelihood's slope in the log odds, and its `variance` d under the model.
A feature φ that the model lacks has the score Σφr, whose variance is Σφ²d if it is not needed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import sparse

from probsurf.data.checks import Array
from probsurf.data.reductions import total
from probsurf.latent.terms.splines import KEY_BITS, Splines

_OVERLAP = 1.31  # Σ correlation² between a quadratic spline and those of its level, along one axis
_COARSEST_LEVEL = 2  # slopes and smooth terms take up anything coarser
_DEEP_LEVEL = 12  # beyond it, a level with no more splines than the last has only replicates under each
_FEW_PAIRS = 0.35  # of a level's information comes from different rows where each spline has about one
_MOST_COSINES = 160  # over all the parts, as far as that leaves each two
_BLOCKS = (1, 2, 3, 5, 8, 12)  # an interaction is tested with this many of each part's smoothest cosines
_MOST_PARTS_FOR_TRIPLES = 6  # which have 20 triples


@dataclass(frozen=True)
class Residuals:
    """Points, and ``(latent classes, points)`` residuals with their variances."""

    points: Array
    residual: Array
    variance: Array
    side: float = 0.0  # of the boxes, if the rows are pooled

    @property
    def robust_variance(self) -> Array:
        """Halfway to the squared residual, so that neither one rare event nor overdispersion makes a large score."""
        return (self.variance + self.residual**2) / 2

    @property
    def excess_sd(self) -> float:
        """The sd of the log odds that would explain how far the residuals' squares exceed their variances."""
        return float(np.sqrt(max(np.sum(self.residual**2 - self.variance), 0) / np.sum(self.variance**2)))


@dataclass(frozen=True)
class Detail:
    """Neighbours' residuals agree at a `scale`, by `z` standard errors, as they would in a field of this `sd`."""

    z: float
    scale: float
    sd: float


def strongest_detail(residuals: Residuals, axes: Array) -> Detail:
    """Return the scale at which pairs of different rows agree most, of all that have such pairs."""
    x, q = np.ascontiguousarray(residuals.points[:, axes]), len(residuals.residual)
    variance = residuals.variance
    inflation = max(1, float(np.sum(residuals.residual**2) / np.sum(variance)))
    squares = (residuals.residual**2).sum(axis=0), (variance**2).sum(axis=0)
    columns = np.vstack([residuals.residual, variance, *squares]).T.copy()
    if len(axes) == 1:  # in order, most rows have the last row's splines
        x, columns = x[order := np.argsort(x[:, 0])], columns[order]
    lattice, best, last = Splines.empty(np.ones(len(axes)), 0), Detail(0.0, 1.0, 0.0), 0
    for level in range(_COARSEST_LEVEL, lattice.bits - 3):
        if 0.5**level < 0.7 * residuals.side:
            break
        sums = lattice.sums(x, level, columns, (1,) * q + (2,) * q + (2, 4))[1]
        agreement = np.vdot(sums[:, :q], sums[:, :q]) - sums[:, -2].sum()
        pairs = (whole := np.vdot(sums[:, q : 2 * q], sums[:, q : 2 * q])) - sums[:, -1].sum()
        information = max(pairs, 1e-300) * _OVERLAP ** len(axes)
        if pairs > 1e-6 * whole and (z := agreement / inflation / np.sqrt(2 * information)) > best.z:
            best = Detail(float(z), 0.5**level, float(np.sqrt(agreement / information)))
        if pairs < _FEW_PAIRS * whole or len(sums) <= last:  # rows are alone, or with their replicates
            break
        last = len(sums) if level > _DEEP_LEVEL else 0
    return best


def _gain(chi_square: Array, freedom: Array | float) -> Array:
    """Return the log evidence that features gain under the best prior variance, if they are equally informed."""
    ratio = np.maximum(chi_square / np.maximum(freedom, 1), 1)
    return np.asarray(freedom * (ratio - 1 - np.log(ratio)) / 2)


def _cosines(x: Array, weights: Array, n: int) -> Array:
    """Return the n smoothest cosines over the unit box, ``(points, n)``, less their weighted means."""
    orders = np.array(list(product(range(n + 1 if x.shape[1] == 1 else 5), repeat=min(x.shape[1], 3))))
    orders = orders[np.argsort((orders**2).sum(axis=1), kind="stable")[1 : n + 1]]
    along = np.polynomial.chebyshev.chebvander(np.cos(np.pi * np.clip(x[:, :3], 0, 1)), orders.max())
    values = np.prod([along[:, axis, column] for axis, column in enumerate(orders.T)], axis=0)
    return values - weights @ values / weights.sum()


def _cells(
    points: Array, categories: Sequence[int], thorough: bool
) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Yield sets of categories, and a sparse matrix that adds up the rows of each combination of their levels."""
    sets = [*combinations(categories, 1), *combinations(categories, 2)]
    if thorough:
        sets += combinations(categories if len(categories) <= _MOST_PARTS_FOR_TRIPLES else (), 3)
        sets += [tuple(categories)] * (3 < len(categories) <= _MOST_PARTS_FOR_TRIPLES)
    for axes in sets:
        cell = np.zeros(len(points), np.int64)
        for axis in axes:
            cell = np.unique(cell << KEY_BITS // 2 | points[:, axis].astype(np.int64), return_inverse=True)[1]
        if (
            len(axes) == 1 or cell.max() < len(points) / 2
        ):  # with one row each, their effects would be dispersion
            yield axes, sparse.csc_array((np.ones(len(points)), cell, np.arange(len(points) + 1)))


def _products(waves: Array, parts: Sequence[int]) -> Array:
    """Return every product of some parts' two smoothest cosines, the smoothest first."""
    values = np.ones((len(waves), 1))
    for g in parts:
        values = (values[:, :, None] * waves[:, g, None, :2]).reshape(len(waves), -1)
    return values


def _pairs_chi_squares(features: Array, residual: Array, variance: Array) -> Array:
    """Return the squared score of each product of two features. Single precision is enough for a proposal."""
    scale, single = np.sqrt(variance.max()), features.astype(np.float32)
    scores = (single.T * (residual / scale).astype(np.float32)) @ single
    root = single**2 * (np.sqrt(variance) / scale).astype(np.float32)[:, None]
    return scores.astype(float) ** 2 / ((root.T @ root).astype(float) + 1e-30)


def interactions(
    residuals: Residuals, parts: Sequence[Array], categories: Sequence[int], thorough: bool
) -> Iterator[tuple[float, tuple[int, ...], tuple[int, ...]]]:
    """Yield the expected gain of each interaction, with its positions in `parts` and its categories' axes.

    Unless the search is `thorough`, an interaction with a category has two members.
    """
    points, variance = residuals.points, residuals.robust_variance
    by_class, q, few = (
        list(zip(residuals.residual, variance, strict=True)),
        len(variance),
        len(parts) <= _MOST_PARTS_FOR_TRIPLES,
    )
    n = int(np.clip(_MOST_COSINES / max(len(parts), 1) * min(1, np.sqrt(3000 / len(points))), 2, _BLOCKS[-1]))
    sizes, waves = np.array([size for size in _BLOCKS if size <= n]), np.empty((len(points), len(parts), n))
    for g, part in enumerate(parts):
        waves[:, g] = _cosines(points[:, part], variance.sum(axis=0), n)
    flat = waves.reshape(len(points), -1)

    def chi_squares(features: Array, cells: Any) -> Array:
        """Return each feature's squared score, summed over the classes and the cells."""
        scores = ((cells @ (features * r[:, None]), cells @ (features**2 * d[:, None])) for r, d in by_class)
        return total((score**2 / (spread + 1e-300)).sum(axis=0) for score, spread in scores)

    def product_gain(some: Sequence[int], cells: Any) -> float:
        chi, freedom = chi_squares(_products(waves, some), cells), q * cells.shape[0]
        return float(max(_gain(chi[0], freedom), _gain(chi.sum(), freedom * len(chi))))

    if len(parts) > 1:
        chi = total(_pairs_chi_squares(flat, r, d) for r, d in by_class)
        nested = chi.reshape(len(parts), n, len(parts), n).cumsum(axis=1).cumsum(axis=3)
        gains = _gain(nested[:, sizes - 1][..., sizes - 1], q * sizes[:, None, None] * sizes).max(axis=(1, 3))
        yield from ((float(gains[pair]), pair, ()) for pair in combinations(range(len(parts)), 2))
    for order in range(3, 1 + few * (len(parts) if thorough else 3)):
        for some in combinations(range(len(parts)), order):
            yield product_gain(some, np.ones((1, len(points)))), some, ()
    for axes, cells in _cells(points, categories, thorough):
        if len(axes) > 1:
            yield product_gain((), cells), (), axes
        if len(parts) and (len(axes) == 1 or (thorough and len(categories) <= _MOST_PARTS_FOR_TRIPLES)):
            nested = chi_squares(flat, cells).reshape(len(parts), n).cumsum(axis=1)[:, sizes - 1]
            gains = _gain(nested, q * (cells.shape[0] - 1) * sizes).max(axis=1)
            yield from ((float(gain), (g,), axes) for g, gain in enumerate(gains))
        for pair in combinations(range(len(parts) if thorough and few and len(axes) == 1 else 0), 2):
            yield product_gain(pair, cells), pair, axes
