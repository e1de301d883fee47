"""The evidence of the counts themselves, by which forms are compared.

A fit's own evidence is that of its Gaussian sites. Those depend on the fit and on the dispersion, so it cannot
tell a rough surface from a flat one with noisy places. As in expectation propagation, each site is exchanged for
the beta-binomial likelihood that it stands in for, both averaged over the cavity: what the other sites say.
"""

import math

import numpy as np

from probsurf.calibrated.fitting import Fit, Fitter, Guess
from probsurf.calibrated.forms import dispersion
from probsurf.calibrated.inference import design_effect, latent_classes
from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.posterior.special import log_rising
from probsurf.runtime.jit import compiled, subroutine

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(3)
_WEIGHTS /= _WEIGHTS.sum()
_LEAST_FREEDOM = 1e-3  # one less a site's leverage; below this it is lost in rounding


@subroutine
def _probabilities(f: float) -> tuple[float, float]:
    odds = math.exp(min(max(f, -60.0), 60.0))
    return odds / (1 + odds), 1 / (1 + odds)


@subroutine
def _peak(successes: float, failures: float, mean: float, variance: float, f: float) -> tuple[float, float]:
    """Return the mode of a binomial likelihood times a normal density of its log odds, and the deviation there."""
    longest, last, deviation = 4.0, 0.0, 1.0
    for _ in range(100):
        p, not_p = _probabilities(f)
        deviation = 1 / math.sqrt((successes + failures) * p * not_p + 1 / variance)
        step = (successes * not_p - failures * p + (mean - f) / variance) * deviation**2
        longest /= 2 if step * last < 0 else 1
        f, last = f + min(max(step, -longest), longest), step
        if abs(step) < 0.2 * min(deviation, 1):
            break
    return f, deviation


@compiled
def _log_predictive(
    successes: Array, trials: Array, effect: Array, mean: Array, variance: Array, start: Array
) -> float:
    """Return Σ_i log E[beta-binomial] over normal log odds, by quadrature about each product's peak."""
    total, logs = 0.0, np.empty(len(_NODES))
    for i in range(len(trials)):
        y, rest = successes[i], max(trials[i] - successes[i], 0.0)
        strength = max(trials[i] - 1, 1e-3) / max(effect[i] - 1, 1e-12) - 1  # gives the design effect
        peak, deviation = _peak(y / effect[i], rest / effect[i], mean[i], variance[i], start[i])
        for k in range(len(_NODES)):
            f = peak + deviation * _NODES[k]
            p, not_p = _probabilities(f)
            logs[k] = log_rising(strength * p, y) + log_rising(strength * not_p, rest)
            logs[k] += (_NODES[k] ** 2 - (f - mean[i]) ** 2 / variance[i]) / 2
        top, average = logs.max(), 0.0
        for k in range(len(_NODES)):
            average += _WEIGHTS[k] * math.exp(logs[k] - top)
        total += (
            top + math.log(average * deviation / math.sqrt(variance[i])) - log_rising(strength, trials[i])
        )
    return total


def _cavities(fit: Fit) -> tuple[Array, Array]:
    """Return the mean and variance of what the features give at each cell, without that cell's own site."""
    sites, guess = fit.sites, fit.guess
    freedom = 1 - sites.precision * guess.variance
    is_known = freedom > _LEAST_FREEDOM  # elsewhere the site outweighs the cavity, and any wide one will do
    freedom = np.maximum(freedom, _LEAST_FREEDOM)
    mean = sites.value - (sites.value - guess.mean) / freedom * is_known
    return mean, np.maximum(guess.variance / freedom, ~is_known)


def log_evidence(fit: Fit, fitter: Fitter) -> float:
    """Return the log probability of the cells' counts, short of a constant."""
    counts, offset, (mean, variance) = fitter.cells.counts, fitter.offset[:, None], _cavities(fit)
    spread = variance + 1 / fit.sites.precision
    of_sites = -0.5 * float(np.sum(np.log(spread) + (fit.sites.value - mean) ** 2 / spread))
    trials, effect = row_totals(counts), design_effect(fitter.cells.cluster, dispersion(fit.vector))
    successes = np.ascontiguousarray(counts.T[latent_classes(counts.shape[1])])
    by_class = zip(successes, mean + offset, variance + fit.unresolved, fit.guess.mean + offset, strict=True)
    of_counts = sum(_log_predictive(y, trials, effect, *rest) for y, *rest in by_class)
    return fit.log_evidence - of_sites + of_counts


def shortfall(fit: Fit, placed: Guess) -> float:
    """Return about how much evidence is lost because the sites were `placed` away from where the fit ended.

    A move of δ leaves a site wrong by up to δ² / 2, which matters where there are very many trials.
    """
    return float(np.vdot(fit.sites.precision, np.square(np.square(fit.guess.mean - placed.mean))) / 8)
