"""What a term is: fixed features, and a normal prior for their weights that its hyperparameters set."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior
from probsurf.latent.rows import Rows
from probsurf.latent.solver.design import sparse_product
from probsurf.sums import Placement

# A curve or field seldom has an sd of more than a few in log odds. Where a class is absent from part of the space,
# the data alone would let it grow without end, so its prior has an exponential tail with this rate.
AMPLITUDE_RATE = 0.7


@dataclass(frozen=True)
class Features:
    """A term's features at some points, ``(points, k)``.

    A dense term has a column for each weight. A sparse one also gives the `indices` of the weights, negative for
    those that it does not keep. `left_out` has the share of the prior variance that the weights do not carry.
    """

    values: Array
    left_out: Array
    indices: Array | None = None

    def times(self, coefficients: Array) -> Array:
        """Return the features times ``(weights, k)`` coefficients."""
        if self.indices is None:
            return self.values @ coefficients
        return sparse_product(self.indices, self.values, np.ascontiguousarray(coefficients))


@dataclass(frozen=True)
class Usage:
    """What the current fit says of each row, from which a term judges how much detail it needs.

    `information` is the row's precision, `residual_precision` that of its leave-one-out residual, and
    `variance` the posterior variance of its log odds. `is_guess` says that there is no fit yet, and `is_final`
    that the basis is for predictions, at the rows too.
    """

    rows: Rows
    information: Array
    residual_precision: Array
    variance: Array
    is_guess: bool = False
    is_final: bool = False


@dataclass(frozen=True)
class Term(ABC):
    """A Gaussian process over the coordinates `axes`. Its `basis` holds still while its `parameters` are tuned."""

    axes: Array
    parameters: Array
    basis: Any

    is_sparse = False

    @property
    @abstractmethod
    def priors(self) -> list[Prior]:
        """The parameters' priors."""

    @property
    @abstractmethod
    def n_weights(self) -> int:
        """How many weights there are."""

    @abstractmethod
    def features(self, points: Array, placement: Placement) -> Features:
        """Return the features, which depend on the basis alone."""

    @abstractmethod
    def precision(self) -> tuple[Array, float]:
        """Return the weights' prior precision, a matrix or for a sparse term its diagonal, and its log determinant."""

    @abstractmethod
    def noise(self, points: Array, features: Features) -> Array:
        """Return the prior variance that the weights leave out at each point."""

    @abstractmethod
    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivatives of `noise`, ``(points, parameters)``."""

    @abstractmethod
    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the log evidence's gradient, and dK K⁻¹ b for the weights' prior covariance K.

        `mean` is b, ``(latent classes, weights)``. `covariance` is the posterior's, summed over the classes, in the
        shape of `precision`. The second result is ``(latent classes, weights, parameters)``.
        """

    @abstractmethod
    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Draw what the weights leave out, and return a function from points to its ``(points, n_columns)`` values."""

    def combine(self, points: Array, placement: Placement, coefficients: Array) -> Array:
        """Return the features times ``(weights, k)`` coefficients."""
        return self.features(points, placement).times(coefficients)

    @property
    def finest(self) -> float:
        """The width of the narrowest bump that the features can draw."""
        return np.inf

    @property
    def has_drifted(self) -> bool:
        """Whether the parameters have moved too far from those that the basis was made for."""
        return False

    def rebuilt(self, usage: Usage) -> Self:
        """Return the term with a basis that suits its parameters and the data."""
        return self

    @property
    def change(self) -> Array:
        """How far the parameters are from those that the basis was made for. Any that it lacked were 0."""
        change = self.parameters.copy()
        change[: len(self.basis.parameters)] -= self.basis.parameters
        return change

    def at(self, parameters: Array) -> Self:
        """Return the term with other parameters."""
        return replace(self, parameters=parameters)


def independent_derivatives(
    mean: Array, variance: Array, precision: Array, jacobian: Array
) -> tuple[Array, Array]:
    """Return `Term.derivatives` for independent weights, given the `jacobian` of their log prior variances."""
    excess = (np.einsum("sj,sj->j", mean, mean) + variance) * precision - len(mean)
    return excess @ jacobian / 2, mean[:, :, None] * jacobian
