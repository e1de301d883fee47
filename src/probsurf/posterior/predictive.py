"""Future counts: the beta-binomial distribution, for any number of trials."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import Array, as_floats, per_row, probability, require, tails
from probsurf.posterior.special import log_fall, log_peak
from probsurf.runtime.jit import compiled, subroutine
from probsurf.runtime.threads import blocks, run_all

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_LEAST_PANEL = 128.0  # counts; shorter stretches are summed term by term


@subroutine
def _log_pmf(k: float, n: float, a: float, b: float) -> float:
    """Return log P(K = k), as likelihood × prior / posterior at the posterior's mean. k need not be whole."""
    total = a + b + n
    x, y = (a + k) / total, (b + (n - k)) / total
    likelihood = log_peak(k + 1, n - k + 1) - log_fall(k + 1, n - k + 1, x, y) - math.log((n + 1) * x * y)
    return likelihood + log_peak(a, b) - log_fall(a, b, x, y) - log_peak(a + k, b + (n - k))


@subroutine
def _panel(k: float, width: float, n: float, a: float, b: float) -> float:
    """Return P(k ≤ K < k + width) by Euler and Maclaurin's formula, where the pmf changes slowly."""
    mass = 0.0
    for i in range(len(_NODES)):
        mass += _WEIGHTS[i] * math.exp(_log_pmf(k - 0.5 + width * (_NODES[i] + 1) / 2, n, a, b))
    return mass * width / 2 - (_rise(k + width, n, a, b) - _rise(k, n, a, b)) / 24


@subroutine
def _ratio(k: float, n: float, a: float, b: float) -> float:
    """Return P(K = k + 1) / P(K = k)."""
    return (n - k) * (k + a) / ((k + 1) * (n - k - 1 + b))


@subroutine
def _rise(k: float, n: float, a: float, b: float) -> float:
    return math.exp(_log_pmf(k - 1, n, a, b)) * (_ratio(k - 1, n, a, b) - 1)


@subroutine
def _quantile(p: float, n: float, a: float, b: float) -> float:
    """Walk up from the lower tail: by whole panels where the pmf is smooth, else count by count."""
    mean = n * a / (a + b)
    sd = math.sqrt(mean * b / (a + b) * (a + b + n) / (a + b + 1))
    k, depth = 0.0, 4.0
    while min(a, b) >= 1 and mean > depth * sd:  # unimodal, so all below a negligible count is negligible
        start = np.floor(mean - depth * sd)
        if _log_pmf(start, n, a, b) + math.log(sd) < math.log(p) - 30:
            k = start
            break
        depth *= 1.3
    missing, limit = p * (1 - 1e-12), n
    while k < n:
        smooth = min(k / 2, (n - k) / 3, limit, 3 / abs(math.log(_ratio(k, n, a, b))))
        width = np.floor(min(smooth, sd) if min(a, b) >= 1 else smooth)
        if width >= _LEAST_PANEL:
            mass = _panel(k, width, n, a, b)
            if mass < missing:
                k, missing = k + width, missing - mass
            else:
                limit = width * min(0.5, 0.9 * missing / mass + 0.02)
            continue
        mass, end = math.exp(_log_pmf(k, n, a, b)), min(n, k + 2 * _LEAST_PANEL)
        if mass < 1e-290:  # the recurrence would carry a zero into counts that matter
            end = k + 1
        while k < end:
            missing -= mass
            if missing <= 0:
                return k
            mass *= _ratio(k, n, a, b)
            k += 1
    return n


@compiled
def _quantiles(p: Array, n: Array, a: Array, b: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = 0.0 if p[i] == 0 else n[i] if p[i] == 1 else _quantile(p[i], n[i], a[i], b[i])


@compiled
def _log_pmfs(k: Array, n: Array, a: Array, b: Array, out: Array) -> None:
    for i in range(len(out)):
        possible = 0 <= k[i] <= n[i] and k[i] == np.floor(k[i])
        out[i] = _log_pmf(k[i], n[i], a[i], b[i]) if possible else -np.inf


def read_trials(trials: Any, n_points: int) -> Array:
    """Check future trials: a number, or one for each point."""
    trials = per_row(trials, "trials", n_points)
    require(
        (trials == np.floor(trials)) & (trials <= 1e15), trials, "trials", "it must be whole, up to 1e15."
    )
    return trials


@dataclass(frozen=True)
class Predictive:
    """Each class's count in future trials. Arrays have the shape of the posterior's.

    Examples
    --------
    >>> counts = Predictive(np.array([100.0]), np.array([20.0]), np.array([80.0]))
    >>> counts.mean, counts.interval(0.9)
    (array([20.]), (array([11]), array([30])))
    """

    trials: Array
    alpha: Array
    beta: Array

    @property
    def mean(self) -> Array:
        """The expected count."""
        return self.trials * self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Array:
        """The variance of the count."""
        total = self.alpha + self.beta
        return self.mean * self.beta / total * (total + self.trials) / (total + 1)

    def quantile(self, p: float) -> Array:
        """Return the least count k with P(count ≤ k) ≥ p."""
        return self._elementwise(_quantiles, np.array(probability(p, "p"))).astype(np.int64)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return the equal-tailed interval. Counts are whole, so it holds at least `level`."""
        lower, upper = map(self.quantile, tails(level))
        return lower, upper

    def logpmf(self, counts: Any) -> Array:
        """Return the log probability of `counts`, which broadcast against `mean`, class by class."""
        counts = as_floats(counts, "counts")
        try:
            np.broadcast_shapes(counts.shape, self.alpha.shape)
        except ValueError:
            raise ValueError(
                f"counts has shape {counts.shape}, which does not fit {self.alpha.shape}."
            ) from None
        return self._elementwise(_log_pmfs, counts)

    def _elementwise(self, loop: Any, argument: Array) -> Array:
        arrays = np.broadcast_arrays(argument, self.trials, self.alpha, self.beta)
        flat = [array.flatten() for array in arrays]
        out = np.empty(arrays[0].size)
        run_all(lambda rows: loop(*(a[rows] for a in flat), out[rows]), blocks(len(out), 2048), "Counts")
        return out.reshape(arrays[0].shape)
