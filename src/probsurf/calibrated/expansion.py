"""The features whose weighted sum is a log odds: a linear trend, and kernel sums over centres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.sums import KernelSums, Placement
from probsurf.sums.dense import slope_sums, weights
from probsurf.sums.kernels import Kernel

_INTERCEPT = 1.5  # the prior's standard deviation about the overall log odds
_TREND_RANGE = 0.75  # from the middle of the box; a trend is not continued beyond


def inverse_cholesky(matrix: Array) -> Array:
    """Return the lower triangular R with RᵀR = matrix⁻¹."""
    return lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=True)[0].T


@dataclass(frozen=True)
class Term:
    """A Gaussian process on some `axes`, interpolated from its centres.

    Its standard deviation is `amplitude` times exp(relief), where the relief is another term's features with
    the weights `relief_weights`.
    """

    axes: Array
    kernel: Kernel
    metric: Metric
    amplitude: float
    centres: Array
    relief: "Term | None" = None
    relief_weights: Array | None = None

    @cached_property
    def correlations(self) -> list[Array]:
        """The kernel's weights among the centres, and its slopes."""
        return weights(self.centres, self.centres, self.metric, self.kernel, slopes=True)

    @cached_property
    def whitener(self) -> Array:
        """R, such that the weights of the features R · k(centres, x) are independent with variance 1."""
        return inverse_cholesky(self.correlations[0] + 1e-9 * np.eye(len(self.centres)))

    def deviation(self, points: Array, placement: Placement) -> Array:
        """Return the prior's standard deviation at points."""
        if self.relief is None or self.relief_weights is None:
            return np.full(len(points), self.amplitude)
        return self.amplitude * np.exp(self.relief.evaluate(points, placement, self.relief_weights[None])[0])

    def evaluate(self, points: Array, placement: Placement, coefficients: Array | None = None) -> Array:
        """Return the features ``(centres, points)``, or else their combinations by rows of `coefficients`."""
        return self.unscaled(points, placement, coefficients) * self.deviation(points, placement)

    def unscaled(self, points: Array, placement: Placement, coefficients: Array | None = None) -> Array:
        """Return what `evaluate` would, were the standard deviation 1."""
        columns = (self.whitener if coefficients is None else coefficients @ self.whitener).T
        # Columns of both signs cancel in these sums, so they are taken exactly.
        algorithm = "product" if columns.shape[1] > 30 and placement.device == "cpu" else "exact"
        sums = KernelSums(placement.sources(self.centres, columns), self.kernel, algorithm)
        return sums(points[:, self.axes], self.metric)[0]

    def slope_sums(self, columns: Array, factors: Array | float = 1.0) -> Array:
        """Return (`factors` ∘ dK) · `columns`, with dK the correlations' derivative in each log length scale."""
        return slope_sums(factors * self.correlations[1], self.centres, self.centres, columns, self.metric)


@dataclass(frozen=True)
class Expansion:
    """An intercept, a slope along each of `lines` with the standard deviations `trend`, and the terms' features.

    Every feature's weight has a standard normal prior.
    """

    lines: Array
    trend: Array
    terms: tuple[Term, ...]

    @property
    def n_linear(self) -> int:
        """How many features come before the terms'."""
        return 1 + len(self.lines)

    @cached_property
    def blocks(self) -> list[slice]:
        """Where each term's features lie among all."""
        ends = np.cumsum([self.n_linear, *(len(term.centres) for term in self.terms)])
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def size(self) -> int:
        """The number of features."""
        return self.n_linear + sum(len(term.centres) for term in self.terms)

    def _linear(self, points: Array) -> Array:
        offsets = np.clip(points[:, self.lines] - 0.5, -_TREND_RANGE, _TREND_RANGE)
        return np.vstack([np.full(len(points), _INTERCEPT), (self.trend * offsets).T])

    def features(self, points: Array, placement: Placement) -> tuple[Array, Array]:
        """Return the features ``(features, points)``, and the prior variance that they leave out at each point."""
        features, unresolved = np.empty((self.size, len(points))), np.zeros(len(points))
        features[: self.n_linear] = self._linear(points)
        for term, block in zip(self.terms, self.blocks, strict=True):
            values = term.unscaled(points, placement)
            deviation = term.deviation(points, placement)
            unresolved += deviation**2 * np.maximum(1 - np.einsum("ji,ji->i", values, values), 0)
            np.multiply(values, deviation, out=features[block])
        return features, unresolved

    def combine(self, points: Array, placement: Placement, coefficients: Array) -> Array:
        """Return ``coefficients @ features`` without forming the features: one kernel sum for each term."""
        values = coefficients[:, : self.n_linear] @ self._linear(points)
        for term, block in zip(self.terms, self.blocks, strict=True):
            values += term.evaluate(points, placement, coefficients[:, block])
        return values
