"""Beta quantiles, as functions of a normal score z: the quantile at Φ(z).

The work is done on the logit scale, where the density is log-concave for all shapes and close to normal for
large ones. Large shapes take a series; the others take a few Halley steps, or for many draws a table of those.
"""

import math

import numpy as np

from probsurf.data.checks import Array
from probsurf.posterior.special import LOG_ROOT_TWO_PI, log_fall, log_peak, tail_over_density
from probsurf.runtime.jit import compiled, subroutine
from probsurf.runtime.threads import blocks, run_all

_TABLE_STEP, _TABLE_END, _LEAST_TABULATED = 0.5, 4.0, 0.08

Series = tuple[float, float, float, float, float, float]


@subroutine
def _log_gamma_cumulants(a: float) -> Series:
    """Return the first six cumulants of the log of a Gamma(a) variable, the first less log a."""
    r = 1 / a
    s = r * r
    return (
        -r / 2 - s * (1 / 12 - s / 120),
        r + s * (1 / 2 + r * (1 / 6 - s / 30)),
        -s * (1 + r * (1 + r * (1 / 2 - s / 6))),
        s * r * (2 + r * (3 + r * (2 - s))),
        -s * s * (6 + r * (12 + 10 * r)),
        s * s * r * (24 + r * (60 + 60 * r)),
    )


@subroutine
def _cornish_fisher(a: float, b: float) -> Series:
    """Return the coefficients of the logit's quantile as a polynomial in z, to fourth order."""
    p, q = _log_gamma_cumulants(a), _log_gamma_cumulants(b)
    sd = math.sqrt(p[1] + q[1])
    w = 1 / sd
    v = w * w
    g1, g2 = (p[2] - q[2]) * v * w, (p[3] + q[3]) * v * v
    g3, g4 = (p[4] - q[4]) * v * v * w, (p[5] + q[5]) * v * v * v
    g11, g12, g13, g22 = g1 * g1, g1 * g2, g1 * g3, g2 * g2
    g111, g112, g1111 = g11 * g1, g11 * g2, g11 * g11
    c0 = -g1 / 6 + g3 / 40 - g12 / 12 + g111 * (17 / 324)
    c1 = 1 - g2 / 8 + g11 * (5 / 36) + g4 / 48 - g22 * (29 / 384) - g13 * (7 / 60)
    c1 += g112 * (107 / 288) - g1111 * (1511 / 7776)
    c2 = g1 / 6 - g3 / 20 + g12 * (5 / 24) - g111 * (53 / 324)
    c3 = g2 / 24 - g11 / 18 - g4 / 72 + g22 / 16 + g13 * (17 / 180) - g112 * (103 / 288) + g1111 * (211 / 972)
    c4 = g3 / 120 - g12 / 24 + g111 / 27
    c5 = g4 / 720 - g22 / 128 - g13 / 90 + g112 * (7 / 144) - g1111 * (7 / 216)
    return math.log(a / b) + p[0] - q[0] + sd * c0, sd * c1, sd * c2, sd * c3, sd * c4, sd * c5


@subroutine
def _solve(a: float, b: float, peak: float, z: float, t: float) -> float:
    """Return the logit's quantile at Φ(z) for z ≤ 0, from the guess t, or from scratch if t is NaN."""
    log_p = math.log(0.5 * math.erfc(-z / math.sqrt(2)))
    # F ≤ exp(a t) / (a B) and 1 − F ≤ exp(−b t) / (b B) bracket the root, and are exact far out.
    log_beta = -peak - a * math.log1p(b / a) - b * math.log1p(a / b)
    low = (log_p + math.log(a) + log_beta) / a
    high = -(math.log1p(-math.exp(log_p)) + math.log(b) + log_beta) / b
    if low < -40 - math.log1p(a + b):
        return low
    if high > 40 + math.log1p(a + b):
        return high
    if not low < t < high:
        t = low if a < b else high
    for _ in range(200):
        x, y = 1 / (1 + math.exp(-t)), 1 / (1 + math.exp(t))
        log_density = peak - log_fall(a, b, x, y)
        if x * (b + 1) < y * (a + 1):
            ratio = tail_over_density(a, b, x, y)
            residual = log_density + math.log(ratio) - log_p
        else:
            density = math.exp(log_density)
            below = 1 - density * tail_over_density(b, a, y, x)
            ratio, residual = below / density, math.log(below) - log_p
        if residual < 0:
            low = t
        else:
            high = t
        step = residual * ratio
        correction = 0.5 * step * (a * y - b * x - 1 / ratio)
        t -= step / (1 - correction) if abs(correction) < 0.5 else step
        # The error after a Halley step is about the cube of these.
        if abs(residual) < 1e-4 and abs(step) < 1e-4:
            break
        if not low <= t <= high:
            t = 0.5 * (low + high)
    return t


@subroutine
def _refined(a: float, b: float, peak: float, z: float, series: float) -> float:
    guess = series if min(a, b) > 0.7 else math.nan
    return _solve(a, b, peak, z, guess) if z <= 0 else -_solve(b, a, peak, -z, -guess)


@subroutine
def _at(c: Series, z: float) -> float:
    return c[0] + z * (c[1] + z * (c[2] + z * (c[3] + z * (c[4] + z * c[5]))))


@subroutine
def _interpolated(a: float, b: float, peak: float, c: Series, z: float, knots: Array) -> float:
    """Return the quantile by a cubic between two `knots`, each a value and a slope that is found when first needed."""
    place = (z + _TABLE_END) / _TABLE_STEP
    left = int(place)
    for k in (left, left + 1):
        if math.isnan(knots[k, 0]):
            score = k * _TABLE_STEP - _TABLE_END
            t = knots[k, 0] = _refined(a, b, peak, score, _at(c, score))
            log_density = peak - log_fall(a, b, 1 / (1 + math.exp(-t)), 1 / (1 + math.exp(t)))
            knots[k, 1] = _TABLE_STEP * math.exp(-score * score / 2 - LOG_ROOT_TWO_PI - log_density)
    u, rise = place - left, knots[left + 1, 0] - knots[left, 0]
    correction = (1 - u) * (knots[left, 1] - rise) - u * (knots[left + 1, 1] - rise)
    return knots[left, 0] + u * (rise + (1 - u) * correction)


@compiled
def _logit_quantiles(alpha: Array, beta: Array, scores: Array, rough: bool, out: Array) -> None:
    knots = np.empty((int(2 * _TABLE_END / _TABLE_STEP) + 2, 2))
    for i in range(len(alpha)):
        a, b = alpha[i], beta[i]
        least = min(a, b)
        c = _cornish_fisher(a, b)
        peak = math.nan
        has_table = rough and out.shape[1] > len(knots) and least > _LEAST_TABULATED
        for j in range(out.shape[1]):
            z = scores[i, j]
            t = _at(c, z)
            if least < (2 + 0.4 * z * z if rough else 150 + 20 * z * z):
                if math.isnan(peak):
                    peak, knots[:] = log_peak(a, b), math.nan
                if has_table and abs(z) < _TABLE_END:
                    t = _interpolated(a, b, peak, c, z, knots)
                else:
                    t = _refined(a, b, peak, z, t)
            out[i, j] = t


def logit_quantiles(alpha: Array, beta: Array, scores: Array, *, rough: bool = False) -> Array:
    """Return the logits of Beta quantiles, with a last axis for the normal `scores`.

    `scores` broadcasts against ``alpha[..., None]``. `rough` settles for 1% of a standard deviation,
    which is enough for random draws.
    """
    shape = (*alpha.shape, scores.shape[-1])
    a, b = alpha.ravel(), beta.ravel()
    z = np.broadcast_to(scores, shape).reshape(len(a), shape[-1])
    out = np.empty(z.shape)

    def fill(rows: slice) -> None:
        _logit_quantiles(np.array(a[rows]), np.array(b[rows]), np.array(z[rows], order="C"), rough, out[rows])

    size = np.clip(out.size / 8, 4096, 65536) / shape[-1]
    run_all(fill, blocks(len(a), size), "Quantiles")
    return out.reshape(shape)
