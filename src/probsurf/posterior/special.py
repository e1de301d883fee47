"""Special functions: the logistic, and the Beta density and distribution at shapes from 1e-3 to 1e15.

Differences of log-gamma functions lose every digit at large shapes, so the density is written in Loader's
saddle-point form, and a probability always travels with its complement.
"""

import math

import numpy as np

from probsurf.data.checks import Array
from probsurf.runtime.jit import subroutine

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_MOST_CONCENTRATION = 1e15  # a point, to rounding


@subroutine
def _stirling_error(a: float) -> float:
    """Return log Γ(a) less Stirling's approximation to it."""
    if a < 12:
        return math.lgamma(a) - (a - 0.5) * math.log(a) + a - LOG_ROOT_TWO_PI
    r = 1 / (a * a)
    return (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r / 1188)))) / a


@subroutine
def log_peak(a: float, b: float) -> float:
    """Return the log density of the logit of a Beta(a, b) at its mode."""
    errors = _stirling_error(a + b) - _stirling_error(a) - _stirling_error(b)
    return 0.5 * math.log(a * b / (a + b)) - LOG_ROOT_TWO_PI + errors


@subroutine
def _half_deviance(a: float, expected: float, excess: float) -> float:
    """Return a log(a / expected) + expected − a, given `excess` = expected − a."""
    u = excess / a
    if abs(u) < 0.01:
        tail = 1 / 5 - u * (1 / 6 - u * (1 / 7 - u / 8))
        return excess * u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u * tail)))
    return excess - a * (math.log1p(u) if u > -0.5 else math.log(expected / a))


@subroutine
def log_fall(a: float, b: float, x: float, y: float) -> float:
    """Return how far below `log_peak` the log density is at the logit of x = 1 − y."""
    excess = b * x - a * y
    return _half_deviance(a, (a + b) * x, excess) + _half_deviance(b, (a + b) * y, -excess)


@subroutine
def tail_over_density(a: float, b: float, x: float, y: float) -> float:
    """Return I_x(a, b) over the logit's density, for x < (a + 1) / (a + b + 2).

    This is DiDonato and Morris's continued fraction, by the forward recurrence.
    """
    shift = a * y - b * x + 1
    upper, last_upper = a * shift / (a + 1), 1.0
    last_lower = 0.0
    for m in range(1, 100_000):
        span = a + 2 * m - 1
        cross = m * (b - m) * x / span
        numerator = (a + m - 1) * (a + b + m - 1) * x * cross / span
        denominator = m + cross + (a + m) * (shift + m * (1 + y)) / (span + 2)
        scale = 1 / (denominator + numerator * last_lower)
        value = (denominator * upper + numerator * last_upper) * scale
        if abs(value - upper) <= 1e-14 * abs(value):
            return 1 / value
        upper, last_upper, last_lower = value, upper * scale, scale
    return 1 / upper


def expit_in_place(logits: Array) -> Array:
    """Turn logits into probabilities, in place. NumPy's vectorised exp is several times SciPy's expit."""
    with np.errstate(over="ignore"):
        np.exp(np.negative(logits, out=logits), out=logits)
    logits += 1
    return np.reciprocal(logits, out=logits)


def matching_concentration(p: Array, not_p: Array, variance: Array, least: Array | float) -> Array:
    """Return α + β of the Beta distribution with the mean `p` and this variance, but at `least` some value."""
    return np.asarray(np.clip(p * not_p / np.maximum(variance, 1e-300) - 1, least, _MOST_CONCENTRATION))
