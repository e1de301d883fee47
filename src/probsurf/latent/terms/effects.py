"""An effect for each level of a category, or for each combination of several categories' levels."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.terms.base import Features, Term, Usage, independent_derivatives
from probsurf.latent.terms.splines import Splines, left_out_draws, stand_ins
from probsurf.sums import Placement

_USUAL_AMPLITUDE, _AMPLITUDE_SD = 0.5, 2.0  # log odds; two levels say little of their spread, so this matters


@dataclass(frozen=True)
class Effects(Term):
    """Independent effects, whose log standard deviation is the one parameter. Any other level gets the prior."""

    basis: Splines
    most_weights: int = 1 << 30

    is_sparse = True

    @classmethod
    def over(cls, axes: Array) -> "Effects":
        """Return the term with no levels yet."""
        return cls(axes, np.log([_USUAL_AMPLITUDE]), Splines.empty(np.empty(0), len(axes)))

    @property
    def priors(self) -> list[Prior]:
        """The parameter's prior."""
        return [amplitude(_USUAL_AMPLITUDE, _AMPLITUDE_SD)]

    @property
    def variance(self) -> float:
        """The variance among the levels."""
        return float(np.exp(2 * self.parameters[0]))

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return len(self.basis.keys)

    def features(self, points: Array, placement: Placement) -> Features:
        """Return each point's level."""
        return self.basis.features(points[:, self.axes])

    def precision(self) -> tuple[Array, float]:
        """Return the prior precisions, and the sum of their logs."""
        return np.full(self.n_weights, 1 / self.variance), -2 * self.parameters[0] * self.n_weights

    def noise(self, points: Array, features: Features) -> Array:
        """Return the prior variance at levels that have no weight."""
        return features.left_out[:, 0] * self.variance

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivative of `noise`."""
        return 2 * self.variance * features.left_out

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the gradient, and dK K⁻¹ b."""
        return independent_derivatives(
            mean, covariance, self.precision()[0], np.full((len(covariance), 1), 2.0)
        )

    def with_every_level(self, n_levels: int) -> "Effects":
        """Return the term of one category with a weight for each of its levels, if it may have that many."""
        if n_levels > self.most_weights:
            return self
        keys = self.basis.sums(np.arange(float(n_levels))[:, None], 0, np.ones((n_levels, 1)), (1,))[0]
        return replace(self, basis=replace(self.basis, keys=keys, starts=np.array([0, n_levels])))

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return joint draws of the levels that have no weight."""
        table = stand_ins(n_columns, rng)
        return lambda points: left_out_draws(
            self.basis.features(points[:, self.axes]), np.sqrt([self.variance]), table
        )

    def information(self, usage: Usage) -> tuple[Array, Array]:
        """Return the keys of the levels in the rows, and the total information of each."""
        x = np.ascontiguousarray(usage.rows.points[:, self.axes])
        keys, totals = self.basis.sums(x, 0, usage.information[:, None], (1,))
        return keys, totals[:, 0]

    def rebuilt(self, usage: Usage) -> "Effects":
        """Return the term with a weight for every level in the rows, or for the `most_weights` best known."""
        keys, information = self.information(usage)
        if len(keys) > self.most_weights:
            keys = keys[np.argsort(-information, kind="stable")[: self.most_weights]]
        return replace(self, basis=replace(self.basis, keys=np.sort(keys), starts=np.array([0, len(keys)])))
