"""A smooth curve or surface: a Gaussian process with a kernel, interpolated from its values at a few centres."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.linalg import lapack

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.latent.hyperpriors import Prior, amplitude
from probsurf.latent.terms.base import AMPLITUDE_RATE, Features, Term, Usage
from probsurf.latent.terms.centres import choose_centres
from probsurf.latent.terms.unevenness import UNIT_NORMAL, cosines, local_amplitude, with_unevenness
from probsurf.runtime.blas import LEFT, NOT_UNIT, TRANSPOSED, UPPER, trmm
from probsurf.runtime.jit import compiled
from probsurf.sums import KernelSums, Placement
from probsurf.sums.dense import weights
from probsurf.sums.fields import random_field
from probsurf.sums.kernels import Kernel

_JITTER = 1e-9  # on the centres' correlations, so that a long length scale leaves them positive definite
# The prior expects a rise and a fall over the data's extent, give or take a factor of 3. Distances grow as √(parts).
_USUAL_SCALE, _SCALE_SD = 0.3, 1.1
_SHORTEST, _LONGEST = 1e-3, 100.0  # beyond these a term is noise, or a constant
_AMPLITUDE_SD = 1.5  # wide, so that a term that the data do not need can vanish
_SCALE_DRIFT, _AMPLITUDE_DRIFT = 0.2, 0.7  # relative changes that call for new centres
_SPARE_CANDIDATES = 2.0  # for each centre that the last basis had


@cache
def _width_of(kernel: Kernel) -> float:
    return kernel.reach(np.exp(-1))


def cholesky_pair(matrix: Array) -> tuple[Array, Array]:
    """Return the lower triangular L with L Lᵀ = matrix + jitter, and L⁻¹."""
    upper = lapack.dpotrf((matrix + _JITTER * np.eye(len(matrix))).T, overwrite_a=True)[0]
    return upper.T, lapack.dtrtri(upper)[0].T


@compiled
def _whiten(whitener: Array, values: Array) -> None:
    """Multiply each row by a lower triangle, in place, with half the work of a full product."""
    n_rows, n = values.shape
    trmm(LEFT, UPPER, TRANSPOSED, NOT_UNIT, n, n_rows, 1.0, whitener, n, values, n)


@dataclass(frozen=True)
class Centres:
    """The centres, and the term's `parameters`, `metric` and `kernel` when they were chosen.

    `is_full` says that more were wanted.
    """

    points: Array
    parameters: Array
    metric: Metric
    kernel: Kernel
    is_full: bool = False

    @cached_property
    def squared_steps(self) -> Array:
        """The squared distances between the centres within each part, ``(parts, centres, centres)``."""
        steps = self.points.T[:, :, None] - self.points.T[:, None]
        return np.array([np.sum(part * part, axis=0) for part in np.split(steps, self.metric.ends[:-1])])

    @cached_property
    def cholesky(self) -> tuple[Array, Array]:
        """L and L⁻¹, for the centres' correlations."""
        return cholesky_pair(weights(self.points, self.points, self.metric, self.kernel)[0])


@dataclass(frozen=True)
class Smooth(Term):
    """The parameters are the log amplitude, a log length scale for each part, and any coefficients of unevenness.

    The coordinates up to each of `ends` are one part. With K the kernel at the basis's own parameters, and L Lᵀ
    its matrix at the centres z, the features are L⁻¹ K(z, x). Other parameters change only the weights' prior.
    A term with a `least_amplitude` is taken to be there, whatever the evidence.
    """

    basis: Centres
    ends: Array
    kernel: Kernel
    usual_amplitude: float
    most_centres: int
    least_amplitude: float = 0.0

    @classmethod
    def over(
        cls, axes: Array, ends: Array, kernel: Kernel, usual_amplitude: float, most_centres: int
    ) -> "Smooth":
        """Return the term at its prior's mode, with no centres yet."""
        parameters = np.zeros(1 + len(ends))
        none = Centres(np.empty((0, len(axes))), parameters, Metric(np.ones(len(ends)), ends), kernel)
        blank = cls(axes, parameters, none, ends, kernel, usual_amplitude, most_centres)
        return blank.at(np.array([prior.mean for prior in blank.priors]))

    @property
    def _scales(self) -> slice:
        return slice(1, 1 + len(self.ends))

    @property
    def _uneven(self) -> slice:
        return slice(1 + len(self.ends), None)

    @property
    def is_uneven(self) -> bool:
        """Whether the amplitude changes from place to place."""
        return len(self.parameters) > 1 + len(self.ends)

    @property
    def _width(self) -> float:
        """The length scale of the Gaussian kernel that is as wide as this kernel is at length scale 1."""
        return _width_of(self.kernel)

    def metric(self, parameters: Array) -> Metric:
        """Return the kernel's metric. The parameters hold the length scales of an equally wide Gaussian kernel."""
        return Metric(np.exp(parameters[self._scales]) / self._width, self.ends)

    @property
    def ranges(self) -> Array:
        """The distance along each of `axes` at which the correlation has fallen to 1/e."""
        return self._width / self.metric(self.parameters).inverse

    @property
    def finest(self) -> float:
        """The width of the narrowest bump that the features can draw."""
        return float(self.ranges.min())

    @property
    def priors(self) -> list[Prior]:
        """The parameters' priors. Where the centres are too few, no length scale may shrink."""
        shortest = np.log(_SHORTEST) + np.zeros(len(self.ends))
        shortest = self.basis.parameters[self._scales] if self.basis.is_full else shortest
        usual = np.log(_USUAL_SCALE * np.sqrt(len(self.ends)))
        scales = [Prior(usual, _SCALE_SD, low, np.log(_LONGEST)) for low in shortest]
        uneven = [UNIT_NORMAL] * len(self.parameters[self._uneven])
        size = amplitude(self.usual_amplitude, _AMPLITUDE_SD, AMPLITUDE_RATE)
        if self.least_amplitude:
            size = size._replace(low=np.log(self.least_amplitude))
        return [size, *scales, *uneven]

    @property
    def n_weights(self) -> int:
        """How many weights there are."""
        return len(self.basis.points)

    def features(self, points: Array, placement: Placement) -> Features:
        """Return the whitened kernel weights of the centres."""
        x, own, whitener = points[:, self.axes], self.basis.parameters, self.basis.cholesky[1]
        if placement.device == "cpu":
            values = weights(x, self.basis.points, self.basis.metric, self.basis.kernel)[0]
            _whiten(np.ascontiguousarray(whitener), values)
        else:  # columns of both signs cancel in these sums, so they are taken exactly
            sums = KernelSums(placement.sources(self.basis.points, whitener.T), self.basis.kernel, "exact")
            values = np.ascontiguousarray(sums(x, self.basis.metric)[0].T)
        left_out = np.maximum(1 - np.vecdot(values, values), 0)
        if len(own[self._uneven]):
            values *= local_amplitude(x, own[self._uneven])[:, None]
        return Features(values, left_out)

    def combine(self, points: Array, placement: Placement, coefficients: Array) -> Array:
        """Return the features times ``(weights, k)`` coefficients, as one kernel sum."""
        x, own = points[:, self.axes], self.basis.parameters
        sums = KernelSums(
            placement.sources(self.basis.points, self.basis.cholesky[1].T @ coefficients),
            self.basis.kernel,
            "exact",
        )
        return (sums(np.ascontiguousarray(x), self.basis.metric)[0] * local_amplitude(x, own[self._uneven])).T

    @cached_property
    def _steps(self) -> Array:
        """Each part's share of the squared distances between the centres, ``(parts, centres, centres)``."""
        return (
            self.basis.squared_steps
            * (self._width * np.exp(-self.parameters[self._scales]))[:, None, None] ** 2
        )

    @cached_property
    def _prior(self) -> tuple[Array, Array, Array, Array, Array]:
        """At the centres: the correlations, their slopes and whitener, the prior sd, and the precision's root."""
        centres, change = self.basis.points, self.change
        correlations, slopes = self.kernel(self._steps.sum(axis=0))
        whitener = cholesky_pair(correlations)[1]
        sd = np.exp(self.parameters[0]) * local_amplitude(centres, change[self._uneven])
        return correlations, slopes, whitener, sd, (whitener / sd) @ self.basis.cholesky[0]

    def precision(self) -> tuple[Array, float]:
        """Return the prior precision, and its log determinant."""
        root = self._prior[-1]
        return root.T @ root, 2 * float(np.log(root.diagonal()).sum())

    def noise(self, points: Array, features: Features) -> Array:
        """Return the variance that the centres do not explain."""
        noise = np.exp(2 * self.parameters[0]) * features.left_out
        if self.is_uneven:
            noise *= local_amplitude(points[:, self.axes], self.parameters[self._uneven]) ** 2
        return noise

    def noise_jacobian(self, points: Array, features: Features) -> Array:
        """Return the derivatives of `noise`."""
        jacobian = np.zeros((len(points), len(self.parameters)))
        jacobian[:, 0] = 2 * self.noise(points, features)
        if self.is_uneven:
            jacobian[:, self._uneven] = jacobian[:, :1] * cosines(points[:, self.axes])
        return jacobian

    def noise_draws(self, n_columns: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return joint draws of what the centres do not explain, with about the kernel's own correlation."""
        field = random_field(
            Metric(np.exp(self.parameters[self._scales]) / np.sqrt(2), self.ends), n_columns, rng
        )
        return lambda points: (
            field(points[:, self.axes], np.sqrt(self.noise(points, self.features(points, Placement())))).T
        )

    def derivatives(self, mean: Array, covariance: Array) -> tuple[Array, Array]:
        """Return the gradient ½ tr(dC · A), and dK K⁻¹ b.

        C is the centres' correlation matrix, and A = C⁻¹ E[u uᵀ] C⁻¹ − C⁻¹ for their standardised values u.
        """
        correlations, slopes, whitener, sd, root = self._prior
        centres = self.basis.points
        to_kernel_weights = whitener.T @ root
        alpha = mean @ to_kernel_weights.T
        excess = (
            alpha.T @ alpha
            + to_kernel_weights @ covariance @ to_kernel_weights.T
            - len(mean) * (whitener.T @ whitener)
        )
        gradient, shifts = np.empty(len(self.parameters)), np.empty((*mean.shape, len(self.parameters)))
        by_centre, values = (
            np.vecdot(excess, correlations) + _JITTER * excess.diagonal(),
            alpha @ correlations,
        )
        gradient[0] = by_centre.sum()
        for k, change in enumerate(slopes * self._steps, 1):
            gradient[k], shifts[..., k] = np.vdot(excess, change) / 2, alpha @ change
        if self.is_uneven:  # each coefficient scales the correlations' rows and columns
            shapes = cosines(centres)
            gradient[self._uneven] = by_centre @ shapes
            shifts[..., self._uneven] = shapes * values[..., None] + correlations @ (
                shapes * alpha[..., None]
            )
        shifts[..., 1:] = (self.basis.cholesky[1] * sd) @ shifts[..., 1:]
        shifts[..., 0] = 2 * mean
        return gradient, shifts

    @property
    def has_drifted(self) -> bool:
        """Whether a length scale or the amplitude has moved too far. Scales well over the extent hardly differ."""
        now, then = np.exp(-self.parameters[self._scales]), np.exp(-self.basis.parameters[self._scales])
        change = self.change
        local = np.log(local_amplitude(self.basis.points, change[self._uneven]))
        amplitude_drift = max(change[0], -change[0] / 2, np.abs(local).max())
        return bool(
            amplitude_drift > _AMPLITUDE_DRIFT or (np.abs(now - then) > _SCALE_DRIFT * (then + 1)).any()
        )

    def made_uneven(self) -> "Smooth":
        """Return the term with coefficients of unevenness, all 0."""
        return with_unevenness(self, len(self.axes))

    def with_kernel(self, kernel: Kernel, widening: float) -> "Smooth":
        """Return the term with another kernel, and its length scales multiplied. It then needs new centres."""
        parameters = self.parameters.copy()
        parameters[self._scales] += np.log(widening)
        return replace(self, parameters=parameters, kernel=kernel, basis=replace(self.basis, is_full=False))

    def rebuilt(self, usage: Usage) -> "Smooth":
        """Return the term with enough centres for its parameters, as far as `most_centres` allows."""
        x, metric = usage.rows.points[:, self.axes], self.metric(self.parameters)
        variance = (np.exp(self.parameters[0]) * local_amplitude(x, self.parameters[self._uneven])) ** 2
        most = min(
            self.most_centres,
            int(_SPARE_CANDIDATES * max(len(self.basis.points), 8 * len(self.axes) ** 2) + 8),
        )
        while True:
            centres = choose_centres(
                x, usage.rows.tie_breaker, usage.information, variance, metric, self.kernel, most
            )
            if (has_spare := len(centres) < 0.8 * most) or most == self.most_centres:
                break
            most = min(2 * most, self.most_centres)
        is_full = not has_spare and len(centres) > 0.95 * most
        return replace(self, basis=Centres(centres, self.parameters, metric, self.kernel, is_full))
