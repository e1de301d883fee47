"""A smooth curve or surface for each level of a category, as a few Legendre polynomials with independent weights.

It is a Gaussian process, less the correlations between its polynomials' weights. Its first members are a mixed
model's random intercepts and slopes. Where levels have little data each, it is far cheaper than splines.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.terms.base import AMPLITUDE_RATE, Features, Term, Usage, independent_derivatives
from probsurf.latent.terms.effects import Effects
from probsurf.latent.terms.legendre import DRAWN_DEGREES, MOST_DEGREES, Expansion, orders_up_to, shares
from probsurf.latent.terms.splines import STAND_INS, left_out_draws, stand_ins
from probsurf.sums import Placement

_USUAL_AMPLITUDE, _AMPLITUDE_SD = 0.3, 2.5  # as a rough field's
_USUAL_RANGE, _RANGE_SD, _RANGES = 0.5, 1.1, (0.05, 20.0)  # of the data's extent
_LEAST_DEGREE = 2  # fewer could not show the range
_WORTH_KEEPING = 0.1  # a degree's prior variance, times a usual level's information
_STEP = 1e-5  # of a difference quotient in the log range
_SALT = 2 * 397  # between the stand-ins of one level's polynomials: even, to keep the sign's bit


@dataclass(frozen=True)
class Polynomials(Term):
    """The parameters are the logs of the amplitude, the range and each factor's sd.

    The numeric axes come before the categories. Beyond the box a level's surface keeps its value at the edge,
    and how far it might have moved is noise.
    """

    basis: Expansion
    most_weights: int = 1 << 30

    is_sparse = True
    is_uneven = False

    @classmethod
    def over(cls, box: Array, axes: Array) -> "Polynomials":
        """Return the term with no levels yet. `box` holds the data along its numeric axes."""
        blank = Expansion(Effects.over(axes[len(box) :]), box, _LEAST_DEGREE, 0.0, np.empty((0, 0)))
        return cls(axes, np.log([_USUAL_AMPLITUDE, _USUAL_RANGE]), blank)

    @property
    def ranges(self) -> Array:
        """The distance along each numeric axis at which the correlation has fallen to 1/e."""
        return np.full(len(self.basis.box), np.exp(self.parameters[1]))

    @property
    def finest(self) -> float:
        """The width of the narrowest bump that the features can draw, which is at an edge."""
        return float(np.diff(self.basis.box).max() / MOST_DEGREES[len(self.basis.box) - 1] ** 2)

    @property
    def priors(self) -> list[Prior]:
        """The parameters' priors."""
        return [
            amplitude(_USUAL_AMPLITUDE, _AMPLITUDE_SD, AMPLITUDE_RATE),
            Prior(np.log(_USUAL_RANGE), _RANGE_SD, *np.log(_RANGES)),
            *[amplitude(_USUAL_AMPLITUDE, _AMPLITUDE_SD, AMPLITUDE_RATE)] * (len(self.parameters) - 2),
        ]

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return self.basis.levels.n_weights * self.basis.size

    def features(self, points: Array, placement: Placement) -> Features:
        """Return the features of each point's level.

        `left_out` says if the level is new, and then has the squared distance to the box, and a new level's factors².
        """
        level, size = self.basis.levels.features(points, placement), self.basis.size
        assert level.indices is not None
        values, beyond = self.basis.at(points[:, self.axes[: len(self.basis.box)]], self.basis.degree)
        indices = np.where(level.indices < 0, -1, level.indices * size + np.arange(size, dtype=np.int32))
        factors = level.left_out * values[:, : self.basis.loadings.shape[1]] ** 2
        return Features(values, np.column_stack([level.left_out, beyond, factors]), indices)

    @cached_property
    def _possible_spectra(self) -> Array:
        """The variances of all the polynomials that a level may have, and those at a range that is one step longer."""
        (sd, reach), widths = np.exp(self.parameters[:2]), np.diff(self.basis.box)[:, 0]
        return sd**2 * np.array([shares(reach * np.exp(step), widths) for step in (0, _STEP)])

    @property
    def _spectra(self) -> Array:
        return self._possible_spectra[:, : self.basis.size - self.basis.loadings.shape[1]]

    @property
    def prior_variances(self) -> Array:
        """Those of one level's weights."""
        return np.append(np.exp(2 * self.parameters[2:]), self._spectra[0])

    def precision(self) -> tuple[Array, float]:
        """Return the prior precisions, and the sum of their logs."""
        n_levels, variances = self.basis.levels.n_weights, self.prior_variances
        return np.tile(1 / variances, n_levels), -n_levels * float(np.log(variances).sum())

    def _noises(self, features: Features) -> Array:
        """Return the polynomials' part of `noise`, and that at a range that is one step longer."""
        (is_new, beyond), variance = features.left_out.T[:2], np.exp(2 * self.parameters[0])
        reach = np.exp(self.parameters[1] + np.array([[0], [_STEP]]))
        higher = np.maximum(variance - self._spectra.sum(axis=1, keepdims=True), 0)
        return np.where(is_new > 0, variance, higher - 2 * variance * np.expm1(-beyond / reach**2))

    def noise(self, points: Array, features: Features) -> Array:
        """Return the variance of the higher degrees, of the change beyond the box, and of new levels."""
        return self._noises(features)[0] + features.left_out[:, 2:] @ np.exp(2 * self.parameters[2:])

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivatives of `noise`."""
        now, ahead = self._noises(features)
        return np.column_stack(
            [2 * now, (ahead - now) / _STEP, 2 * features.left_out[:, 2:] * np.exp(2 * self.parameters[2:])]
        )

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the gradient, and dK K⁻¹ b."""
        n_factors = len(self.parameters) - 2
        jacobian = 2 * np.eye(self.basis.size, len(self.parameters), 2)
        jacobian[n_factors:, 0] = 2
        jacobian[n_factors:, 1] = np.diff(np.log(self._spectra), axis=0)[0] / _STEP
        jacobian = np.tile(jacobian, (self.basis.levels.n_weights, 1))
        return independent_derivatives(mean, covariance, self.precision()[0], jacobian)

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return joint draws of `noise`: a new level's own polynomials, and for the others the next two degrees."""
        table, basis = stand_ins(n_columns, rng), self.basis
        unknown, sds = Effects.over(basis.levels.axes), np.sqrt(self.prior_variances)

        def at(points: Array) -> Array:
            features = self.features(points, Placement())
            slots = unknown.features(points, Placement()).indices
            assert slots is not None
            x, is_new = points[:, self.axes[: len(basis.box)]], features.left_out[:, :1]
            values = basis.at(x, basis.degree + DRAWN_DEGREES)[0]
            values[:, : basis.size] *= sds * is_new
            values[:, basis.size :] *= 1 - is_new
            values *= np.sqrt(self.noise(points, features) / (np.vecdot(values, values) + 1e-300))[:, None]
            slots = -1 - (-1 - slots + _SALT * np.arange(values.shape[1])) % (2 * STAND_INS)
            return left_out_draws(Features(values, features.left_out, slots), np.ones(1), table)

        return at

    def _signal_to_noise(self, information: float) -> Array:
        """Return each possible polynomial's prior variance, over that of its estimate from one level's rows."""
        return self._possible_spectra[0] * information

    def _wanted_degree(self, information: float) -> int:
        n_axes = len(self.basis.box)
        by_degree = np.bincount(
            orders_up_to(n_axes, MOST_DEGREES[n_axes - 1]).sum(axis=1), self._signal_to_noise(information)
        )
        return int(np.flatnonzero(by_degree > _WORTH_KEEPING).max(initial=_LEAST_DEGREE))

    @property
    def used_share(self) -> float:
        """A usual level's degrees of freedom, over the most polynomials that it may have."""
        ratios = self._signal_to_noise(self.basis.information)
        return float(np.mean(ratios / (1 + ratios)))

    @property
    def has_drifted(self) -> bool:
        """Whether a higher degree has become worth keeping."""
        has_room = 2 * self.n_weights < self.most_weights
        return has_room and self._wanted_degree(self.basis.information) > self.basis.degree

    def with_factors(self, loadings: Array, sds: Array, shrinking: float) -> "Polynomials":
        """Return the term with more factors, and the polynomials' amplitude multiplied."""
        parameters, both = np.append(self.parameters, np.log(sds)), (self.basis.loadings, loadings)
        parameters[0] += np.log(shrinking)
        padded = [np.pad(each, [(0, max(map(len, both)) - len(each)), (0, 0)]) for each in both]
        return replace(self, parameters=parameters, basis=replace(self.basis, loadings=np.hstack(padded)))

    def rebuilt(self, usage: Usage) -> "Polynomials":
        """Return the term with the degrees that are worth keeping. Past `most_weights`, degrees go before levels."""
        levels = self.basis.levels
        totals = levels.information(usage)[1]
        information = float(totals @ totals / totals.sum())
        basis = replace(self.basis, degree=self._wanted_degree(information), information=information)
        while basis.degree > 1 and basis.size * len(totals) > self.most_weights:
            basis = replace(basis, degree=basis.degree - 1)
        levels = replace(levels, most_weights=max(self.most_weights // basis.size, 1)).rebuilt(usage)
        return replace(self, basis=replace(basis, levels=levels))
