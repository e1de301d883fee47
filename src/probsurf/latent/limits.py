"""Learning a recording's floor and ceiling.

Near either, the log odds respond to it too unevenly for the climb's Newton steps. So the model is fitted afresh at a
few values of each, and their log evidences are joined by parabolas.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from probsurf.data.checks import Array
from probsurf.latent.climb import Peak, Start, climb
from probsurf.latent.sites import Normal
from probsurf.sums import Placement

_PROBE = 1.0  # posterior sd from the peak, at which the evidence is taken
_LONGEST = 1.0  # of a probe, in a logit
_MOST_PROBES = 8  # pairs of them for one limit; two are usual
_TOLERANCE = 2  # of each climb, since a difference of 0.1 in log evidence changes little


@dataclass(frozen=True)
class Limits:
    """The posterior `sds` of the learned logits, and how each row's log odds `moves` with one sd of each."""

    sds: Array
    moves: Array


def _height(peak: Peak) -> float:
    recording = peak.fit.model.likelihood.recording
    return peak.height + float(recording.log_prior(recording.logits[:, None])[0][0])


def _moved(peak: Peak, j: int, step: float, placement: Placement) -> Peak:
    """Return the peak with the j-th logit changed, on the same basis."""
    fit, likelihood = peak.fit, peak.fit.model.likelihood
    logits = likelihood.recording.logits
    logits[j] += step
    model = replace(fit.model, likelihood=replace(likelihood, recording=likelihood.recording.at(logits)))
    guess = Normal(fit.marginal.mean, fit.cavity.variance)
    sites = Start.from_guess(fit.rows, model, guess, 1.0).sites
    return climb(model, Start(sites, fit.usage, fit.basis), placement, tolerance=_TOLERANCE, rebuilds=False)


def _along(peak: Peak, j: int, placement: Placement) -> tuple[Peak, float, Array]:
    """Return the peak along the j-th logit, that logit's sd, and how the log odds move with it."""
    alpha, beta = peak.fit.model.likelihood.recording.priors[j]
    sd = widest = np.sqrt(1 / alpha + 1 / beta)
    for _ in range(_MOST_PROBES):
        rate = expit(peak.fit.model.likelihood.recording.logits[j])
        narrowest = (
            widest**-2 + peak.fit.rows.trials.sum() * rate * (1 - rate)
        ) ** -0.5  # were all trials controls
        step = min(_PROBE * sd, _LONGEST)
        sides = [_moved(peak, j, sign * step, placement) for sign in (-1, 1)]
        below, above = (_height(side) - _height(peak) for side in sides)
        slope = (sides[1].fit.resolved.mean - sides[0].fit.resolved.mean)[0] / (2 * step)
        if max(below, above) > 0:
            peak = sides[int(above > below)]
            continue
        sd = np.clip(step / np.sqrt(-below - above + 1e-9), max(step / 3, min(narrowest, widest)), widest)
        if step > 2 * _PROBE * sd:
            continue
        top = step * (above - below) / (-2 * (below + above) + 1e-9)
        return (_moved(peak, j, top, placement) if abs(top) > sd / 10 else peak), sd, sd * slope
    return peak, sd, sd * slope


def with_limits_learned(peak: Peak, placement: Placement) -> tuple[Peak, Limits | None]:
    """Return the peak over the recording's logits too, and their uncertainty."""
    if not (n := len(peak.fit.model.likelihood.recording.priors)):
        return peak, None
    sds, moves = np.empty(n), np.empty((len(peak.fit.rows), n))
    for j in range(n):
        peak = _moved(peak, j, 0.0, placement)
        peak, sds[j], moves[:, j] = _along(peak, j, placement)
    return climb(peak.fit.model, Start.at(peak), placement), Limits(sds, moves)
