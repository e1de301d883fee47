"""The evidence of the counts themselves, by which forms are compared.

A fit's own evidence is that of its Gaussian sites. Those depend on the fit and on the dispersion, so it cannot
tell a rough surface from a flat one with noisy places. As in expectation propagation, each site is exchanged for
the beta-binomial likelihood that it stands in for, averaged over the posterior of the log odds there.
"""

import math

import numpy as np

from probsurf.calibrated.fitting import Fit, Fitter
from probsurf.calibrated.forms import dispersion
from probsurf.calibrated.inference import design_effect, latent_classes
from probsurf.checks import Array
from probsurf.counts import row_totals
from probsurf.posterior.special import log_rising
from probsurf.runtime.jit import compiled

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(3)
_WEIGHTS /= _WEIGHTS.sum()


@compiled
def _exchange(
    successes: Array,
    trials: Array,
    strength: Array,
    mean: Array,
    deviation: Array,
    precision: Array,
    value: Array,
) -> float:
    """Return Σ_i log E[beta-binomial / site] for one class, short of a constant."""
    total, logs = 0.0, np.empty(len(_NODES))
    for i in range(len(trials)):
        for k in range(len(_NODES)):
            f = mean[i] + deviation[i] * _NODES[k]
            odds = math.exp(min(max(f, -60.0), 60.0))
            beta = strength[i] / (1 + odds)
            logs[k] = log_rising(beta * odds, successes[i]) + log_rising(
                beta, max(trials[i] - successes[i], 0)
            )
            logs[k] += 0.5 * precision[i] * (f - value[i]) ** 2
        top, average = logs.max(), 0.0
        for k in range(len(_NODES)):
            average += _WEIGHTS[k] * math.exp(logs[k] - top)
        total += top + math.log(average / math.sqrt(precision[i])) - log_rising(strength[i], trials[i])
    return total


def log_evidence(fit: Fit, fitter: Fitter) -> float:
    """Return the log probability of the cells' counts, short of a constant."""
    counts, sites, guess = fitter.cells.counts, fit.sites, fit.guess
    trials, excess = row_totals(counts), design_effect(fitter.cells.cluster, dispersion(fit.vector)) - 1
    strength = (
        np.maximum(trials - 1, 1e-3) / np.maximum(excess, 1e-12) - 1
    )  # gives the design effect's variance
    # The part of the log odds that the features leave out takes this share of each residual.
    share = sites.precision * fit.unresolved
    rest = np.maximum(1 - share, 1e-12)
    mean = guess.mean + share * (sites.value - guess.mean) + fitter.offset[:, None]
    deviation = np.sqrt(rest * (rest * guess.variance + fit.unresolved))
    by_class = zip(
        np.ascontiguousarray(counts.T[latent_classes(counts.shape[1])]),
        mean,
        deviation,
        sites.precision / rest,
        sites.value + fitter.offset[:, None],
        strict=True,
    )
    return fit.log_evidence + sum(_exchange(y, trials, strength, *rest) for y, *rest in by_class)
