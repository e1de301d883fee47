"""A rough curve or field: a Matérn process, as a sum of splines on ever finer lattices with independent weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammainc

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.terms.base import AMPLITUDE_RATE, Features, Term, Usage, independent_derivatives
from probsurf.latent.terms.splines import Splines, left_out_draws, stand_ins
from probsurf.latent.terms.unevenness import UNIT_NORMAL, cosines, local_amplitude, with_unevenness
from probsurf.sums import Placement

# The priors are wide: any survey of a few hundred places should overrule them.
_USUAL_AMPLITUDE, _AMPLITUDE_SD = 0.3, 2.5
_USUAL_RANGE, _RANGE_SD = 0.15, 1.5  # of the data's extent
# Matérn's ν is the least plus a log-normal excess. A field much rougher than the exponential kernel's ν = ½ would put
# most of its variance in detail that no data can tell from noise.
_LEAST_SMOOTHNESS, _USUAL_EXCESS, _EXCESS_SD = 0.45, 0.85, 1.0
_MOST_EXCESS = 3.5  # beyond it one level would hold all the variance, and the range would be lost
_DRAWN_TAIL = 0.3  # of the finer levels' variance; joint draws put this much of it in one level
_FAINTEST = 1e-9  # of the variance, in any level, so that no precision is infinite
# A spline is kept if it would explain this share of the posterior variance at the rows under it.
_WORTH_KEEPING = 0.02
_WIDEST = 0.7  # a larger variance counts as this, because at a sharp edge the detail decides the class
# What is left out counts in full towards a prediction's variance, although coarser splines take up some of it. So
# while weights are few enough to be cheap, more are kept.
_WORTH_IF_CHEAP, _CHEAP_WEIGHTS = 0.003, 1500
_DRIFT = 0.5  # in the log variance of the finest levels, that calls for a new choice of splines


def spectrum(parameters: Array, depth: int) -> Array:
    """Return each level's variance, and last that of all the finer levels together.

    A Matérn correlation is the mean of exp(−d² / s²) over s² = range² · Gamma(ν) / ν. A level of spacing h has
    nearly the correlation exp(−d² / h²), and takes the scales within a factor √2 of h.
    """
    sd, reach, nu = np.exp(parameters[:3]) + np.array([0, 0, _LEAST_SMOOTHNESS])
    finer = gammainc(nu, nu * (0.5 ** np.arange(depth) / reach) ** 2 / 2)
    return sd**2 * (np.append(1, finer) - np.append(finer, 0) + _FAINTEST)


@dataclass(frozen=True)
class Multilevel(Term):
    """The parameters are the logs of the amplitude, the range and ν's excess, and any coefficients of unevenness.

    If some of the axes are categories, each of their levels has a field of its own.
    """

    basis: Splines
    most_weights: int = 1 << 30

    is_sparse = True

    @classmethod
    def over(
        cls, axes: Array, n_categories: int, sd: float = _USUAL_AMPLITUDE, reach: float = _USUAL_RANGE
    ) -> "Multilevel":
        """Return the term with no splines yet."""
        lattice = Splines.empty(np.ones(len(axes) - n_categories), n_categories, 3 if len(axes) <= 2 else 2)
        return cls(axes, np.log([sd, reach, _USUAL_EXCESS]), lattice)

    @property
    def numeric_axes(self) -> Array:
        """The axes that are not categories."""
        return self.axes[: len(self.basis.spacing)]

    @property
    def smoothness(self) -> float:
        """Matérn's ν."""
        return float(_LEAST_SMOOTHNESS + np.exp(self.parameters[2]))

    @property
    def ranges(self) -> Array:
        """The distance along each numeric axis at which the correlation has fallen to 1/e, to within 2%."""
        width = np.sqrt((self.basis.degree + 1) / 3 * self.smoothness / (self.smoothness + 0.5))
        return np.exp(self.parameters[1]) * width * self.basis.spacing

    @property
    def finest(self) -> float:
        """The width of the narrowest bump that the features can draw: half a spline of the last level."""
        return float(2 * self.basis.spacing.min() * 0.5 ** max(self.basis.depth - 1, 0))

    @property
    def is_uneven(self) -> bool:
        """Whether the amplitude changes from place to place."""
        return len(self.parameters) > 3

    @property
    def priors(self) -> list[Prior]:
        """The parameters' priors."""
        return [
            amplitude(_USUAL_AMPLITUDE, _AMPLITUDE_SD, AMPLITUDE_RATE),
            Prior(np.log(_USUAL_RANGE), _RANGE_SD, -16, 3),
            Prior(np.log(_USUAL_EXCESS), _EXCESS_SD, -6, np.log(_MOST_EXCESS)),
            *[UNIT_NORMAL] * (len(self.parameters) - 3),
        ]

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return len(self.basis.keys)

    def features(self, points: Array, placement: Placement) -> Features:
        """Return the splines of every level."""
        return self.basis.features(points[:, self.axes])

    @cached_property
    def spectrum(self) -> Array:
        """Each level's variance, and last that of all the finer levels together."""
        return spectrum(self.parameters, self.basis.depth)

    @cached_property
    def _spectrum_jacobian(self) -> Array:
        step = 1e-5
        ahead = np.column_stack(
            [spectrum(self.parameters[:3] + each, self.basis.depth) for each in step * np.eye(3)[1:]]
        )
        return np.column_stack([2 * self.spectrum, (ahead - self.spectrum[:, None]) / step])

    @cached_property
    def _cosines(self) -> Array:
        centres = self.basis.supports[:, : len(self.numeric_axes)].mean(axis=0).T
        return cosines(centres) if self.is_uneven else np.empty((len(centres), 0))

    def local_variance(self, points: Array) -> Array:
        """Return the factor by which unevenness changes the variance."""
        return local_amplitude(points[:, self.numeric_axes], self.parameters[3:]) ** 2

    def precision(self) -> tuple[Array, float]:
        """Return the prior precisions, and the sum of their logs."""
        logs = -np.log(self.spectrum)[self.basis.levels]
        if self.is_uneven:
            logs -= 2 * self._cosines @ self.parameters[3:]
        return np.exp(logs), float(logs.sum())

    def noise(self, points: Array, features: Features) -> Array:
        """Return the variance of the splines that are not kept, and of the finer levels."""
        return (features.left_out @ self.spectrum[:-1] + self.spectrum[-1]) * self.local_variance(points)

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivatives of `noise`."""
        even = features.left_out @ self._spectrum_jacobian[:-1] + self._spectrum_jacobian[-1]
        if not self.is_uneven:
            return even
        even *= self.local_variance(points)[:, None]
        return np.hstack([even, even[:, :1] * cosines(points[:, self.numeric_axes])])

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the gradient, and dK K⁻¹ b."""
        jacobian = (self._spectrum_jacobian / self.spectrum[:, None])[self.basis.levels]
        if self.is_uneven:
            jacobian = np.hstack([jacobian, 2 * self._cosines])
        return independent_derivatives(mean, covariance, self.precision()[0], jacobian)

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return joint draws of the splines that are not kept. The last level takes all finer ones' variance."""
        table, depth = stand_ins(n_columns, rng), self.basis.depth
        variances = spectrum(self.parameters, self.basis.bits - 3)
        finer = np.cumsum(variances[::-1])[::-1]
        strong = int(np.count_nonzero(finer[depth:-1] > _DRAWN_TAIL * finer[depth]))
        depth += min(strong, len(variances) - depth - 1) or 1
        sds = np.sqrt(np.append(variances[: depth - 1], finer[depth - 1]))

        def at(points: Array) -> Array:
            features = self.basis.features(points[:, self.axes], depth)
            drawn = (features.left_out @ sds**2) * self.local_variance(points)
            known = Features(features.values, features.left_out[:, : self.basis.depth])
            exact = np.sqrt(
                self.noise(points, known) / np.maximum(drawn, 1e-300) * self.local_variance(points)
            )
            return left_out_draws(features, sds, table) * exact[:, None]

        return at

    @property
    def has_drifted(self) -> bool:
        """Whether the variance has changed much in the finest level that is kept, or in the strongest below it."""
        depth, deepest = self.basis.depth, self.basis.bits - 3
        now, then = (
            spectrum(each, deepest + 1)[depth - 1 :] for each in (self.parameters, self.basis.parameters)
        )
        change = np.log(now / then)[[0, 1 + int(now[1:].argmax())]]
        local = np.abs(2 * self._cosines @ self.change[3:]).max(initial=0) if self.is_uneven else 0
        return bool(change.max() > _DRIFT or change.min() < -2 * _DRIFT or local > 3 * _DRIFT)

    def rebuilt(self, usage: Usage) -> "Multilevel":
        """Return the term with the splines that are worth keeping, as far as `most_weights` allows.

        With prior variance v and information h = Σφ²d, a spline explains v²h / (1 + vh) of the variance at a row
        under it. Until the basis is final, the row's own part of h is left out: only rows that inform each other
        say anything of the parameters.
        """
        x, lattice = np.ascontiguousarray(usage.rows.points[:, self.axes]), self.basis
        local, residual_precision = self.local_variance(usage.rows.points), usage.residual_precision
        columns = np.column_stack(
            [
                np.ones(len(x)),
                residual_precision * local,
                np.minimum(usage.variance, _WIDEST) / local,
                residual_precision * local,
            ]
        )
        variances = spectrum(self.parameters, lattice.bits - 3)[:-1]
        keys, worths, faintest = [], [], _WORTH_IF_CHEAP * np.quantile(columns[:, 2], 0.02)
        needed, cheap = 0, 0 if usage.is_guess else _CHEAP_WEIGHTS
        for level, v in enumerate(variances):
            if level and (
                variances[level:].max() < faintest or 0.5**level * lattice.spacing.min() < usage.rows.side / 2
            ):
                break
            found, sums = lattice.sums(x, level, columns, (2, 2, 2, 4))
            mass, information, variance, own = sums.T + 1e-300
            others = np.maximum(information - own / mass * (not usage.is_final), 0)
            worth = v * v * others / (1 + v * others) / (variance / mass)
            kept = np.flatnonzero(worth > _WORTH_IF_CHEAP)
            kept = kept[np.argsort(found[kept])]
            keys.append(found[kept])
            worths.append(worth[kept])
            needed += int(np.count_nonzero(worths[-1] > _WORTH_KEEPING))
            if v >= variances[level:].max() and not np.any(
                worths[-1] > (_WORTH_KEEPING if needed >= cheap else 0)
            ):
                break
        if sum(map(len, keys)) > (most := int(min(max(needed, cheap), self.most_weights))):
            least = np.sort(np.concatenate(worths))[-most - 1]
            keys = [each[worth > least] for each, worth in zip(keys, worths, strict=True)]
        while len(keys) > 1 and not len(keys[-1]):
            keys.pop()
        starts = np.cumsum([0, *map(len, keys)])
        return replace(
            self, basis=replace(lattice, keys=np.concatenate(keys), starts=starts, parameters=self.parameters)
        )

    def anisotropy(self, mean: Array, along: Array) -> float:
        """Return, in standard errors, how much more the fitted weights resemble their neighbours `along` some axes."""
        scores, sums, squares = mean * np.sqrt(self.precision()[0]), np.zeros(len(along)), 0.0
        for axis in range(len(along)):
            first, second = self.basis.neighbours(axis)
            products = scores[:, first] * scores[:, second]
            sums[axis], squares = products.sum(), squares + float(np.vdot(products, products))
        return float((sums[along].mean() - sums[~along].mean()) / np.sqrt(squares + 1e-300))

    def made_uneven(self) -> "Multilevel":
        """Return the term with coefficients of unevenness, all 0."""
        return with_unevenness(self, len(self.numeric_axes))

    def stretched(self, log_factors: Array) -> "Multilevel":
        """Return the term with its spacing multiplied along each numeric axis, and no splines yet."""
        spacing = self.basis.spacing * np.exp(log_factors)
        return replace(self, basis=Splines.empty(spacing, self.basis.n_categories, self.basis.degree))
