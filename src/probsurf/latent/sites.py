"""Expectation propagation's sites: for each row, a Gaussian that stands in for its likelihood.

A row's cavity is what the other rows say of its log odds. The site is the Gaussian whose product with the cavity
has the mean and the variance of the likelihood's product with it, the tilted distribution.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.reductions import total
from probsurf.latent.likelihood import BINOMIAL, Likelihood, concentration_of, log_likelihood, log_normaliser
from probsurf.latent.rows import Rows
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled, subroutine
from probsurf.runtime.lanes import store
from probsurf.runtime.threads import blocks, run_all

# Gauss-Hermite rules, end to end. The second serves where the cavity is narrow, so that the tilted one is near normal.
_MANY, _FEW, _NARROW = 12, 5, 0.1
_NODES, _WEIGHTS = np.hstack([np.polynomial.hermite_e.hermegauss(n) for n in (_MANY, _FEW)])
_LOG_WEIGHTS = np.log(_WEIGHTS / np.sqrt(2 * np.pi)) + _NODES**2 / 2
_WIDTH = 16  # rows at once; the log density has too many values in hand for more to fit the registers
_load = lanes.loader(_WIDTH)
_STEP = 0.01  # relative, in the concentration, for a difference quotient
_WIDE = 3.0  # a variance of the log odds, across which the probability runs from near 0 to near 1
_LEAST_PRECISION = 1e-9  # of the cavity's; a likelihood that is not log-concave would ask for less than none


@subroutine
def _peak(
    f: Any, mean: Any, variance: Any, row: tuple[Any, ...], concentration: Any, is_binomial: bool, sd: Any
) -> tuple[Any, Any]:
    """Return about the tilted distribution's mode and spread, by Newton's method with differences one sd wide."""
    longest, last = 2.0 + lanes.sqrt(variance) * 0.25, f * 0.0
    for turn in range(60):
        below = log_likelihood(f - sd, row, concentration, is_binomial)
        here = log_likelihood(f, row, concentration, is_binomial)
        above = log_likelihood(f + sd, row, concentration, is_binomial)
        curvature = lanes.maximum(here + here - below - above, 0.0) / (sd * sd) + 1.0 / variance
        step = ((above - below) / (sd + sd) + (mean - f) / variance) / curvature
        has_turned = lanes.minimum(lanes.maximum(step * last * -1e300, 0.0), 1.0)
        longest = longest * (1.0 - 0.5 * has_turned)
        last = lanes.minimum(lanes.maximum(step, -longest), longest)
        ratio = 1.0 / (lanes.sqrt(curvature) * sd)
        f, sd = f + last, sd * (lanes.sqrt(ratio) if turn else ratio)
        if lanes.total(last * last * curvature + (ratio - 1.0) * (ratio - 1.0)) < 0.1:
            break
    return f, sd


@compiled
def _tilt(
    given: Array, out: Array, first: int, last: int, has_score: bool, test: tuple[float, float, bool]
) -> None:
    """Fill `out` with the tilted mean, variance and log mass, and its slope in −log concentration."""
    n, logs = given.shape[1], np.empty(len(_NODES) * _WIDTH)
    for at in range(first, last, _WIDTH):
        y, rest, concentration = _load(given, at), _load(given, n + at), _load(given, 2 * n + at)
        mean, variance = _load(given, 3 * n + at), _load(given, 4 * n + at)
        row = (y, rest, _load(given, 7 * n + at), test[0], test[1], test[2])
        is_binomial = lanes.total(lanes.equal(concentration, BINOMIAL)) == _WIDTH
        start, spread = _load(given, 5 * n + at), _load(given, 6 * n + at)
        peak, sd = _peak(start, mean, variance, row, concentration, is_binomial, spread)
        top = zero = peak * 0.0
        is_narrow = lanes.total(lanes.maximum(variance - _NARROW, 0.0)) == 0
        begin, end = (_MANY, _MANY + _FEW) if is_narrow else (0, _MANY)
        for k in range(begin, end):
            f = peak + sd * _NODES[k]
            value = log_likelihood(f, row, concentration, is_binomial)
            store(logs, k * _WIDTH, value)
            value = value + _LOG_WEIGHTS[k] - 0.5 * (f - mean) * (f - mean) / variance
            top = lanes.maximum(top, value) if k > begin else value
        mass = first_moment = second_moment = score = zero
        nudged = concentration * (1.0 - _STEP)
        for k in range(begin, end):
            f, value = peak + sd * _NODES[k], _load(logs, k * _WIDTH)
            share = lanes.exp(value - top + _LOG_WEIGHTS[k] - 0.5 * (f - mean) * (f - mean) / variance)
            mass, first_moment = mass + share, first_moment + share * _NODES[k]
            second_moment = second_moment + share * _NODES[k] ** 2
            if has_score and not is_binomial:
                score = score + share * (log_likelihood(f, row, nudged, False) - value)
        centre, normaliser = first_moment / mass, log_normaliser(y + rest, concentration, is_binomial)
        store(out, at, peak + sd * centre)
        store(out, n + at, sd * sd * lanes.maximum(second_moment / mass - centre * centre, 0.01))
        store(out, 2 * n + at, top - normaliser + lanes.log(mass * sd / lanes.sqrt(variance)))
        score = score / mass - (log_normaliser(y + rest, nudged, is_binomial) - normaliser)
        store(out, 3 * n + at, score / _STEP)


@dataclass(frozen=True)
class Normal:
    """Normal distributions of the log odds, ``(latent classes, rows)``."""

    mean: Array
    variance: Array


@dataclass(frozen=True)
class Sites:
    """Each row's log odds, as if it had been measured as `value` with this `precision`. ``(latent classes, rows)``."""

    precision: Array
    value: Array

    def towards(self, other: "Sites", share: float) -> "Sites":
        """Return a damped step, in the natural parameters."""
        old, new = (1 - share) * self.precision, share * other.precision
        return other if share == 1 else Sites(old + new, (old * self.value + new * other.value) / (old + new))

    def weights(self, noise: Array) -> Array:
        """Return each row's precision once the variance `noise`, which the features leave out, is added."""
        return self.precision / (1 + self.precision * noise)


@dataclass(frozen=True)
class Tilted:
    """The matching `sites`, each row's log probability given its cavity, and its slope in the dispersion's logit."""

    sites: Sites
    log_mass: Array
    score: Array


def tilt(rows: Rows, likelihood: Likelihood, cavity: Normal, start: Normal) -> Tilted:
    """Return the tilted distributions' summaries, by Gauss-Hermite quadrature. `start` is a guess at them."""
    shape, n = cavity.mean.shape, cavity.mean.size
    given, out = np.ones((8, n + -n % _WIDTH)), np.empty((4, n + -n % _WIDTH))
    given[2, n:] = BINOMIAL
    concentration = concentration_of(rows.trials, rows.cluster, likelihood.dispersion)
    recording, is_direct = likelihood.recording, likelihood.is_direct(rows)
    sign = 1 if is_direct or recording.positive else -1  # pools and tests are of the positive class
    of_counts = *(rows.successes, rows.failures)[::sign], concentration
    arrays = (
        *of_counts,
        sign * cavity.mean,
        cavity.variance,
        sign * start.mean,
        np.sqrt(start.variance),
        rows.exposure,
    )
    for row, values in zip(given, arrays, strict=True):
        row[:n].reshape(shape)[:] = values
    has_score = bool(len(likelihood.parameters))
    test = float(recording.floor), float(recording.ceiling), is_direct
    n_tasks = -(-n // (1024 if has_score else 4096))  # a beta-binomial takes four times as long
    tasks = blocks(
        n, _WIDTH * np.ceil(n / _WIDTH / (n_tasks + (n_tasks > 1) * n_tasks % 2))
    )  # even, for two cores
    run_all(lambda part: _tilt(given, out, part.start, part.stop, has_score, test), tasks)
    mean, variance, log_mass, score = out[:, :n].reshape(4, *shape)
    precision = np.maximum(1 / variance - 1 / cavity.variance, _LEAST_PRECISION / cavity.variance)
    if not recording.is_perfect:
        # Many rows would have a negative precision, and flooring those would overstate the whole. Fisher's is fair.
        informations = (likelihood.score(rows, sign * mean + z * np.sqrt(variance))[1] for z in (-1, 1))
        # But to a wide distribution the likelihood is a step, of which Fisher's at two points sees nothing.
        share = 1 / (1 + np.maximum(variance / _WIDE - 1, 0) ** 2)
        fisher = np.maximum(total(informations) / 2, _LEAST_PRECISION / cavity.variance)
        precision = share * fisher + (1 - share) * precision
    value = sign * mean + (sign * mean - cavity.mean) / (cavity.variance * precision)
    chain = (1 + 1 / concentration) * (1 - likelihood.dispersion) * (concentration < BINOMIAL)
    return Tilted(Sites(precision, value), log_mass, score * chain)
