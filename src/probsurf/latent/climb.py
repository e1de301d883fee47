"""Climbing the hyperparameters' log posterior by Newton's method, while the sites settle."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.basis import Basis, build
from probsurf.latent.evidence import Derivatives, Fit, Model, derivatives
from probsurf.latent.rows import Rows
from probsurf.latent.sites import Normal, Sites, tilt
from probsurf.latent.terms import Multilevel, Usage
from probsurf.latent.trust import TrustRegion
from probsurf.sums import Placement

MOST_ROUNDS = 80  # a climb usually takes under 10
_LEAST_DAMPING = 0.05  # of a full step of the sites
_COMPARABLE_SITES = 0.05  # a change of sites under which the evidence is near enough to its settled value
# A fall in log posterior, and for each degree of freedom, that is more than a new basis alone causes:
_FALL, _FALL_EACH = 1.0, 0.02
_MOST_FALLS = 4  # after which the bases hold still
_LAST_REBUILD = 25  # the round after which they hold still in any case
_STALLED = 4  # rounds at one height that end the climb
_OPTIMISM = 2.5  # times Newton's expected gain; later steps seldom add more
_LONGEST_MOVE = 3.0  # of a log odds in one round, beyond its sd; Newton's method can diverge past that
# The climb ends when a step would gain less log posterior than this, plus a little for each degree of freedom,
_SETTLED_GAIN, _SETTLED_GAIN_EACH = 0.05, 0.001
_SETTLED_SITES = 0.01  # and new sites would move the weights by less than this share of their variance.
_SETTLED_PARAMETER = 0.01  # Or less than this for each hyperparameter: a step of a seventh of its sd.
_MANY = 1600  # degrees of freedom, beyond which that tolerance grows as their root


@dataclass(frozen=True)
class Start:
    """Where a climb begins: sites for some rows, what the terms need to know of them, and any basis to reuse."""

    sites: Sites
    usage: Usage
    basis: Basis | None = None
    peak: "Peak | None" = None  # the first round, if it is known

    @classmethod
    def from_guess(cls, rows: Rows, model: Model, guess: Normal, variance: float) -> "Start":
        """Return the start at which `guess` is every row's cavity, and the posterior should reach some `variance`."""
        sites = tilt(rows, model.likelihood, guess, guess).sites
        information = sites.precision.max(axis=0)
        residual_precision = information / (1 + information * variance)
        return cls(
            sites, Usage(rows, information, residual_precision, np.full(len(rows), variance), is_guess=True)
        )

    @classmethod
    def at(cls, peak: "Peak") -> "Start":
        """Return the start whose first round is this one."""
        return replace(cls.after(peak.fit), peak=peak)

    @classmethod
    def after(cls, fit: Fit) -> "Start":
        """Return the start that goes on from a fit."""
        return cls(fit.sites, fit.usage, fit.basis)


@dataclass(frozen=True)
class Peak:
    """A fit, and the hyperparameters' log posterior around it."""

    fit: Fit
    derivatives: Derivatives
    site_change: float
    safe_share: float
    converged: bool = False
    multiple: Array | float = 1.0  # of Newton's step, as the climb had learned it

    @classmethod
    def of(cls, fit: Fit) -> "Peak":
        """Return a fit with its derivatives."""
        return cls(fit, derivatives(fit), *_site_change(fit))

    @property
    def height(self) -> float:
        """The `log_marginal` that Newton's step would reach."""
        return self.log_marginal + self.expected_gain

    @cached_property
    def _log_prior(self) -> tuple[Array, Array, Array]:
        return self.fit.model.hyperprior.log_density(self.fit.model.parameters)

    @cached_property
    def slope(self) -> Array:
        """The log posterior's gradient."""
        return self.derivatives.gradient + self._log_prior[1]

    @cached_property
    def curvature(self) -> Array:
        """The log posterior's curvature. On the log scale, a variance that the data would shrink adds its own."""
        shrinking = self.fit.model.hyperprior.power * np.maximum(-self.derivatives.gradient, 0)
        return self.derivatives.information + np.diag(self._log_prior[2] + shrinking)

    @cached_property
    def step(self) -> Array:
        """Newton's step, in the parameters that are not held at a bound."""
        prior, parameters = self.fit.model.hyperprior, self.fit.model.parameters
        free = np.where(self.slope > 0, parameters < prior.high, parameters > prior.low)
        step = np.zeros(len(free))
        step[free] = np.linalg.solve(self.curvature[np.ix_(free, free)], self.slope[free])
        return step

    @property
    def expected_gain(self) -> float:
        """What Newton's step would add to the log posterior."""
        return float(self.slope @ self.step / 2)

    @property
    def upper_estimate(self) -> float:
        """The most that `log_marginal` is likely to reach."""
        return (
            self.log_marginal
            + _OPTIMISM * self.expected_gain
            + self.site_change * self.fit.degrees_of_freedom
        )

    @property
    def log_posterior(self) -> float:
        """The objective: the log evidence plus the hyperparameters' log prior."""
        return self.fit.log_evidence + float(self._log_prior[0].sum())

    @cached_property
    def log_marginal(self) -> float:
        """The log evidence with the hyperparameters integrated out, by Laplace's method. It compares models."""
        return self.fit.log_evidence + self.log_occam(slice(None))

    def log_occam(self, some: slice) -> float:
        """Return the log of some hyperparameters' prior mass under the peak."""
        sd = self.fit.model.hyperprior.sd[some]
        volume = np.linalg.slogdet(self.curvature[some, some] * sd * sd[:, None])[1]
        return float(self._log_prior[0][some].sum() - volume / 2)


def _site_change(fit: Fit) -> tuple[float, float]:
    """Return how far the matching sites would move the posterior, and the largest share of that which is safe."""
    new, design = fit.tilted.sites, fit.basis.design
    weights = new.weights(fit.noise)
    pull = weights * (new.value - fit.resolved.mean) - fit.residual
    whitened = [
        factor.forward(design.transposed_times(each[:, None]))
        for factor, each in zip(fit.factors, pull, strict=True)
    ]
    of_mean = sum(float(np.vdot(each, each)) for each in whitened)
    of_variance = np.sum((1 - fit.freedom) * ((weights - fit.weights) / (weights + fit.weights)) ** 2)
    safe = 1.0
    # Otherwise the Cauchy-Schwarz inequality says that no row moves far.
    if of_mean * fit.resolved.variance.max() > _LONGEST_MOVE**2:
        steps = [factor.backward(each) for factor, each in zip(fit.factors, whitened, strict=True)]
        distances = np.abs(design.times(np.hstack(steps)).T)
        safe = 1 / max(1, np.max(distances / (_LONGEST_MOVE + np.sqrt(fit.resolved.variance))))
    return (of_mean + of_variance) / (1 + fit.degrees_of_freedom), safe


def _gain_wanted(peak: Peak, tolerance: float) -> float:
    """Return the least gain in log posterior that is worth another round."""
    freedom = peak.fit.degrees_of_freedom
    gain = tolerance * (_SETTLED_GAIN + _SETTLED_GAIN_EACH * min(freedom, np.sqrt(_MANY * freedom)))
    return float(max(gain, _SETTLED_PARAMETER * len(peak.slope)))


def _is_settled(peak: Peak, tolerance: float, tunes: bool) -> bool:
    return (
        not tunes or peak.expected_gain < _gain_wanted(peak, tolerance)
    ) and peak.site_change < _SETTLED_SITES * np.sqrt(tolerance)


def _has_stalled(heights: list[float], gain: float) -> bool:
    """Say whether the last few rounds have stayed at one height, whatever Newton's method expected of them."""
    return len(heights) > _STALLED and bool(np.ptp(heights[-_STALLED:]) < _STALLED * gain)


def _next_model(peak: Peak, region: TrustRegion) -> Model:
    """Return the model after one step: on from this peak or, if it is clearly lower than the last, a shorter one."""
    fit, prior = peak.fit, peak.fit.model.hyperprior
    is_comparable = peak.site_change < _COMPARABLE_SITES
    if is_comparable and peak.log_posterior < region.height - _FALL - _FALL_EACH * fit.degrees_of_freedom:
        step = region.shortened()
    else:
        step = region.advanced(peak.slope, peak.curvature, peak.step, prior.power)
        region.origin, region.height = fit.model, peak.log_posterior if is_comparable else -np.inf
    return region.origin.at(np.clip(region.origin.parameters + step, prior.low, prior.high))


def climb(
    model: Model,
    start: Start,
    placement: Placement,
    is_futile: Callable[[Peak], bool] = lambda _: False,
    *,
    tolerance: float = 1,
    tunes: bool = True,
    rebuilds: bool = True,
) -> Peak:
    """Return the peak of the hyperparameters' posterior or, unless it `tunes`, the fit at the model's own.

    A term gets a new basis at first, unless the start has its basis, and then, if it `rebuilds`, whenever its
    parameters have drifted.
    A `tolerance` above 1 ends the climb sooner, and it is given up as soon as it `is_futile`.
    """
    sites, usage, basis = start.sites, start.usage, start.basis
    is_stale = [basis is None or not basis.has(term) for term in model.terms]
    region = TrustRegion(model, multiple=start.peak.multiple if start.peak else 1.0)
    damping, last_change = 1.0, np.inf
    heights: list[float] = []
    for turn in range(MOST_ROUNDS):
        terms = [
            term.rebuilt(usage) if stale else term for term, stale in zip(model.terms, is_stale, strict=True)
        ]
        if basis is None or not basis.is_for(terms):
            reusable, basis = basis.reusable(usage.rows) if basis else {}, None
            terms, basis = build(terms, usage, placement, reusable)
            model = replace(model, terms=tuple(terms))
        peak = start.peak if start.peak and not turn else Peak.of(Fit.of(model, basis, sites))
        is_guessed = usage.is_guess  # the bases were chosen before there was any fit
        heights.append(peak.log_posterior)
        is_stuck = (
            region.is_exhausted or _has_stalled(heights, _gain_wanted(peak, tolerance))
        ) and peak.site_change < _SETTLED_SITES
        if (_is_settled(peak, tolerance, tunes) or is_stuck) and not is_guessed:
            return replace(peak, converged=tolerance <= 1, multiple=region.multiple)
        if is_futile(peak) or turn + 1 == MOST_ROUNDS:
            return peak
        is_unstable = turn > 3 and peak.site_change > max(last_change, _SETTLED_SITES) and not any(is_stale)
        damping = max(damping / 2, _LEAST_DAMPING) if is_unstable else min(1.2 * damping, 1)
        last_change = peak.site_change
        sites, usage = sites.towards(peak.fit.tilted.sites, min(damping, peak.safe_share)), peak.fit.usage
        if tunes:
            effect, model = model.likelihood.design_effect(usage.rows.cluster), _next_model(peak, region)
            sites = Sites(
                sites.precision * effect / model.likelihood.design_effect(usage.rows.cluster), sites.value
            )
        may_rebuild = rebuilds and turn < _LAST_REBUILD and region.n_falls <= _MOST_FALLS
        is_stale = [
            (tunes and may_rebuild and term.has_drifted) or (is_guessed and isinstance(term, Multilevel))
            for term in model.terms
        ]
        del peak  # its factor may be large
    raise AssertionError("The last round returns.")
