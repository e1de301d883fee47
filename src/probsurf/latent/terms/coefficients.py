"""The slopes that a user asks for. Their prior is wide and fixed, so that they read as a regression's do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior
from probsurf.latent.terms.base import Features, Term
from probsurf.latent.terms.slopes import FARTHEST
from probsurf.sums import Placement

_EFFECT_SD = 2.5  # log odds for one sd of the input: it only keeps separated classes finite


@dataclass(frozen=True)
class Coefficients(Term):
    """A straight line along each axis, which goes on beyond the data. The `basis` is each input's mean and sd."""

    basis: Array

    @classmethod
    def over(cls, axes: Array, points: Array) -> "Coefficients":
        """Return the term for inputs that lie as some points do."""
        sds = points[:, axes].std(axis=0)
        return cls(axes, np.empty(0), np.array([points[:, axes].mean(axis=0), np.where(sds > 0, sds, 1)]))

    @property
    def priors(self) -> list[Prior]:
        """None: there are no hyperparameters."""
        return []

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return len(self.axes)

    def features(self, points: Array, placement: Placement) -> Features:
        """Return the standardised inputs."""
        x = np.clip(points[:, self.axes] - self.basis[0], -FARTHEST, FARTHEST)
        return Features(x / self.basis[1], np.empty((len(x), 0)))

    def precision(self) -> tuple[Array, float]:
        """Return the prior precision, and its log determinant."""
        return np.eye(self.n_weights) / _EFFECT_SD**2, -2 * self.n_weights * np.log(_EFFECT_SD)

    def noise(self, points: Array, features: Features) -> Array:
        """Return 0: the weights leave nothing out."""
        return np.zeros(len(points))

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return no derivatives."""
        return features.left_out

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return draws of 0."""
        return lambda points: np.zeros((len(points), n_columns))

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return no derivatives."""
        return np.empty(0), np.empty((*mean.shape, 0))
