"""Regions in which a class is all but absent.

There the posterior of the log odds is cut off on one side. The normal with its mean and variance has a tail across
the cut, and would give 2% where 0 of 1,000 were positive. So the sites there are narrowed, until the fit expects
about as many of the absent class as were seen.
"""

from dataclasses import replace

import numpy as np

from probsurf.latent.climb import Peak
from probsurf.latent.evidence import Fit
from probsurf.latent.margins import logistic_moments
from probsurf.latent.sites import Sites
from probsurf.latent.surface import delta_shifts, hyperparameter_variance

# A log odds, and a variance from which the normal's tail rules the mean probability.
_SATURATED, _WIDE = 3.0, 2.0
_ROUNDS = 12  # each about halves the variance
# A fit may expect this multiple of the count seen, plus one, plus this much for each degree of freedom there.
_SLACK, _COUNT_EACH = 1.5, 0.25


def _narrowed_sites(peak: Peak) -> Sites | None:
    """Return sites with more precision at the same mean where too many are expected, or None if there are not."""
    fit, rows, mean = peak.fit, peak.fit.rows, peak.fit.marginal.mean
    is_saturated = (np.abs(mean) > _SATURATED) & (fit.marginal.variance > _WIDE)
    if not is_saturated.any() or not fit.model.likelihood.is_direct(rows):  # then the counts are not of p
        return None
    shifts = np.array([fit.basis.design.times(each) for each in delta_shifts(peak)])
    sd = np.sqrt(fit.marginal.variance + hyperparameter_variance(mean, shifts))
    scale = is_saturated / fit.model.likelihood.design_effect(rows.cluster)
    expected = scale * rows.trials * logistic_moments(-np.abs(mean), sd)[0]
    seen = scale * np.where(mean < 0, rows.successes, rows.failures)
    freedom = np.sum(is_saturated * (1 - fit.freedom), axis=1, keepdims=True)
    excess = np.maximum(expected - _SLACK * seen, 0)
    is_off = (expected - _SLACK * seen).sum(axis=1, keepdims=True) > 1 + _COUNT_EACH * freedom
    if not is_off.any():
        return None
    leverage = np.minimum(excess * np.maximum(freedom, 1) / (excess.sum(axis=1, keepdims=True) + 1e-300), 1)
    added = is_off * leverage / fit.marginal.variance
    precision = fit.sites.precision + added
    return Sites(precision, (fit.sites.precision * fit.sites.value + added * mean) / precision)


def with_tails_cut(peak: Peak) -> Peak:
    """Return the peak with narrower sites in such regions. No mean log odds changes."""
    for _ in range(_ROUNDS):
        if not (sites := _narrowed_sites(peak)):
            break
        peak = replace(Peak.of(Fit.of(peak.fit.model, peak.fit.basis, sites)), converged=peak.converged)
    return peak
