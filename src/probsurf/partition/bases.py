"""Partitions of unity, and their values at points."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.special import comb

from probsurf.data.checks import Array, as_floats, require

MAX_FUNCTIONS = 4096
MAX_DEGREE = 512  # a Bernstein polynomial's binomial coefficients overflow soon after
KINDS = ("bernstein", "spline", "step", "sharp")


@dataclass(frozen=True)
class Design:
    """Basis functions at n points, as a product over axes.

    Along axis a there are `sizes[a]` functions, and at point i those from `first[i, a]` on have the values
    `values[a][i]`. The others are 0.
    """

    first: Array
    values: list[Array]
    sizes: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.first)

    @property
    def n_functions(self) -> int:
        """The size of the basis."""
        return math.prod(self.sizes)

    @cached_property
    def strides(self) -> Array:
        """How far apart neighbours along each axis are among all the functions."""
        return np.array([math.prod(self.sizes[a + 1 :]) for a in range(len(self.sizes))])

    def expanded(self, n_axes: int | None = None) -> tuple[Array, Array, Array]:
        """Multiply out the first `n_axes`: each point's first function, the steps from it, and the values."""
        steps, product = np.zeros(1, np.intp), np.ones((len(self), 1))
        for values, stride in list(zip(self.values, self.strides, strict=True))[:n_axes]:
            steps = (steps[:, None] + stride * np.arange(values.shape[1])).ravel()
            product = (product[:, :, None] * values[:, None]).reshape(len(self), -1)
        return self.first @ self.strides, steps, product

    def matrix(self) -> Any:
        """Return φ_j(x_i) as an (n, functions) matrix, sparse if most of it is 0."""
        start, steps, values = self.expanded()
        if len(steps) == self.n_functions:
            return values
        ends = np.arange(len(self) + 1) * len(steps)
        matrix = sparse.csr_array(
            (values.ravel(), (start[:, None] + steps).ravel(), ends), (len(self), self.n_functions)
        )
        return matrix if 20 * len(steps) < self.n_functions else matrix.toarray()

    def take(self, rows: Array | slice) -> "Design":
        """Return the design at some of the points."""
        return Design(self.first[rows], [values[rows] for values in self.values], self.sizes)

    def shares(self, columns: Array) -> Array:
        """Return Σ_i φ_j(x_i) · columns[i]: how much of each column falls to each function."""
        step = max(1, (1 << 17) // math.prod(values.shape[1] for values in self.values))
        parts = (slice(start, start + step) for start in range(0, len(self), step))
        return np.sum([self.take(rows).matrix().T @ columns[rows] for rows in parts], axis=0)


def bernstein(u: Array, degree: int) -> Array:
    """Return C(n, j) u^j (1 − u)^(n − j) for j from 0 to n, ``(points, n + 1)``."""
    rising = np.vander(u, degree + 1, increasing=True)
    falling = np.vander(1 - u, degree + 1)
    return comb(degree, np.arange(degree + 1)) * rising * falling


@dataclass(frozen=True)
class TensorBasis:
    """Products of `degrees[a]` + 1 functions along each axis of the unit box.

    The `kind` is "bernstein" for Bernstein polynomials, "spline" for quadratic B-splines on even knots, or
    "step" for the sharpest boundaries: each function rises and falls by one smooth step, 3t² − 2t³, and is the
    sum of two cubic B-splines with double knots. "sharp" has the splines too, but each class's mixture of them is
    raised to a high power, and the results are rescaled to sum to 1.
    """

    kind: str
    degrees: tuple[int, ...]

    @property
    def n_functions(self) -> int:
        """The size of the basis."""
        return math.prod(degree + 1 for degree in self.degrees)

    @property
    def is_sharp(self) -> bool:
        """Whether the mixtures are raised to a power."""
        return self.kind == "sharp"

    def pieces(self, degree: int) -> tuple[int, int]:
        """Return how many polynomial pieces there are along an axis, and their degree."""
        if self.kind == "step" and degree:
            return degree, 3
        return (degree - 1, 2) if self.kind != "bernstein" and degree > 2 else (1, degree)

    def along(self, u: Array, degree: int) -> tuple[Array, Array]:
        """Return the first function that is not 0 at each of `u`, and the values from it on."""
        n, k = self.pieces(degree)
        if self.kind == "step" and degree:
            first = np.minimum((u * n).astype(np.intp), n - 1)
            return first, bernstein(u * n - first, k).reshape(-1, 2, 2).sum(axis=2)
        if n == 1:
            return np.zeros(len(u), np.intp), bernstein(u, degree)
        matrix = BSpline.design_matrix(
            u, np.pad(np.linspace(0, 1, n + 1), k, mode="edge"), k, extrapolate=True
        )
        return matrix.indices[:: k + 1].astype(np.intp), matrix.data.reshape(-1, k + 1)

    def design(self, x: Array, points: Array) -> Design:
        """Return the values at unit-box `points`, those outside moved to the nearest point inside."""
        axes = [self.along(u, n) for u, n in zip(np.clip(points, 0, 1).T, self.degrees, strict=True)]
        return Design(
            np.column_stack([a[0] for a in axes]), [a[1] for a in axes], tuple(n + 1 for n in self.degrees)
        )


@dataclass(frozen=True)
class OwnBasis:
    """A user's function from inputs to the values of a partition of unity."""

    function: Callable[[Any], Any]
    present: Callable[[Array], Any]
    is_sharp = False

    def design(self, x: Array, points: Array) -> Design:
        """Return the values at encoded inputs `x`, checked to be a partition of unity."""
        values = self.function(self.present(x))
        values = as_floats(values.toarray() if sparse.issparse(values) else values, "The basis's result")
        if values.ndim != 2 or len(values) != len(x):
            raise ValueError(f"basis must return shape ({len(x)}, functions), but returned {values.shape}.")
        check_size(values.shape[1], "Your basis")
        require(values >= -1e-12, values, "The basis's result", "a partition of unity is never negative.")
        totals = values.sum(axis=1)
        require(np.abs(totals - 1) < 1e-6, totals, "The sum of the basis", "a partition of unity sums to 1.")
        return Design(
            np.zeros((len(x), 1), np.intp), [np.maximum(values, 0) / totals[:, None]], values.shape[1:]
        )


Basis = TensorBasis | OwnBasis


def check_size(n_functions: int, what: str) -> None:
    """Refuse a basis that is too large."""
    if n_functions > MAX_FUNCTIONS:
        raise ValueError(
            f"{what} has {n_functions:,} functions, and is too large: the limit is {MAX_FUNCTIONS:,}. Use a lower "
            "degree or fewer inputs, or CalibratedKernelProcess, which has no such limit."
        )
