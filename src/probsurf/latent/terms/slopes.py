"""The intercept, and a slope along each numeric coordinate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.terms.base import Features, Term, independent_derivatives
from probsurf.sums import Placement

_INTERCEPT_SD = 1.5  # about the overall log odds, which is seldom further from a typical place's
# The prior expects an input's sd to move the log odds by 0.3. It is wide, so that a useless slope can vanish.
USUAL_EFFECT, _EFFECT_SD = 0.29, 1.5
_INPUT_SDS = (0.01, 12**-0.5)  # of the range: from that of a very heavy tail to that of an even spread
FARTHEST = 1e4  # ranges from the data, beyond which nothing more changes


@dataclass(frozen=True)
class Trend(Term):
    """A weight for each of the `axes`, after any with `fixed_sds`. The `parameters` are their log prior sds.

    The `basis` is the data's box, and `usual` is the centre of each sd's own prior.
    """

    basis: Array
    usual: Array

    fixed_sds: ClassVar[tuple[float, ...]] = ()

    @cached_property
    def priors(self) -> list[Prior]:
        """The parameters' priors."""
        return [amplitude(each, _EFFECT_SD) for each in self.usual]

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return len(self.fixed_sds) + len(self.axes)

    def _split(self, points: Array) -> tuple[Array, Array]:
        """Return the nearest coordinates in the box, and how far beyond those the points are."""
        inside = np.clip(x := points[:, self.axes], *self.basis.T)
        return inside, np.clip(x - inside, -FARTHEST, FARTHEST)

    def precision(self) -> tuple[Array, float]:
        """Return the prior precision, and its log determinant."""
        logs = -2 * np.append(np.log(self.fixed_sds), self.parameters)
        return np.diag(np.exp(logs)), float(logs.sum())

    def noise(self, points: Array, features: Features) -> Array:
        """Return the variance of how the trend goes on beyond the box."""
        return features.left_out @ np.exp(2 * self.parameters)

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivatives of `noise`."""
        return features.left_out * (2 * np.exp(2 * self.parameters))

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return joint draws of how the trend goes on."""
        slopes = np.exp(self.parameters)[:, None] * rng.standard_normal((len(self.axes), n_columns))

        def at(points: Array) -> Array:
            side = np.sign(points[:, self.axes] - self.basis[:, 0])
            return (side * np.sqrt(self.features(points, Placement()).left_out)) @ slopes

        return at

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the gradient, and dK K⁻¹ b."""
        jacobian = 2 * np.eye(self.n_weights)[:, len(self.fixed_sds) :]
        return independent_derivatives(mean, covariance.diagonal(), self.precision()[0].diagonal(), jacobian)


@dataclass(frozen=True)
class Slopes(Trend):
    """The intercept and a linear trend.

    Beyond the box the trend levels off over about one range. At least half of what the slope would add
    there is an sd, so that an interval covers both a slope that goes on and one that stops.
    """

    fixed_sds = (_INTERCEPT_SD,)

    @classmethod
    def over(cls, box: Array, points: Array) -> "Slopes":
        """Return the slopes along every coordinate of the box, with priors that suit the spread of some points."""
        usual = USUAL_EFFECT / np.clip(np.clip(points[:, : len(box)], *box.T).std(axis=0), *_INPUT_SDS)
        return cls(np.arange(len(box)), np.log(usual), box, usual)

    def only(self, axes: Array) -> "Slopes":
        """Return some of the slopes over every coordinate."""
        return Slopes(axes, self.parameters[axes], self.basis[axes], self.usual[axes])

    def features(self, points: Array, placement: Placement) -> Features:
        """Return 1 and the coordinates from the box's middle."""
        inside, beyond = self._split(points)
        values = np.ones((len(points), self.n_weights))
        values[:, 1:] = inside - self.basis.sum(axis=1) / 2
        if beyond.any():
            values[:, 1:] += np.tanh(beyond)
        return Features(values, np.maximum(np.abs(beyond) / 2, np.abs(beyond) - 1) ** 2)
