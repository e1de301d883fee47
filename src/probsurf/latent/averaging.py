"""Allowing for terms that are too faint for the data to say how large they are, or whether they are there at all.

The posterior of a faint term's amplitude is wide, and its mode is well below its mean. So the variance is that of
the model with all such terms, at amplitudes above the mode. The mean is averaged over the models with and without each.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit

from probsurf.data.checks import Array
from probsurf.latent.climb import Peak, Start, climb
from probsurf.latent.surface import Surface
from probsurf.latent.terms import Multilevel, Slopes, Smooth
from probsurf.latent.terms.slopes import USUAL_EFFECT
from probsurf.sums import Placement

_FAINT = 10  # degrees of freedom; a term with more is there beyond doubt
# An sd of log odds; such a term separates the classes, and its normal posterior misleads the test.
_LARGE = 1.5
_MOST_WEIGHTS = 400  # of a term; the test takes the cube of their number
_LOG_PRIOR_ODDS = np.log(2)  # that a term is there: users choose inputs that they expect to matter
# A log amplitude rises by twice its posterior variance, within limits. Under the least rise, no interval changes much.
_LEAST_RISE, _MOST_RISE = 0.3, 0.8


@dataclass(frozen=True)
class _FaintPart:
    """A slope, curve or field: its hyperparameters, and the log Bayes factor in its favour.

    If it were absent, the mean of all the weights would fall by L⁻ᵀ `whitened_shift`, ``(latent classes, weights)``.
    """

    parameters: slice
    log_bayes_factor: float
    whitened_shift: Array


def _candidates(surface: Surface, peak: Peak) -> Iterator[tuple[Array, float, slice]]:
    """Yield each faint part's weights, the log determinant of their prior precision, and its hyperparameters."""
    model, places, slopes = surface.model, surface.numbering.places, surface.model.terms[0]
    assert isinstance(slopes, Slopes)
    numbers = np.arange(surface.mean.shape[1])
    for j, weight in enumerate(numbers[places[0]][1:]):
        if np.abs(surface.mean[:, weight]).max() < _LARGE * slopes.usual[j] / USUAL_EFFECT:
            yield weight[None], -2 * model.parameters[j], slice(j, j + 1)
    for k, term in enumerate(model.terms):
        is_small = isinstance(term, Smooth | Multilevel) and 0 < term.n_weights < _MOST_WEIGHTS
        if (
            is_small
            and not (isinstance(term, Smooth) and term.least_amplitude)
            and peak.fit.explained(k) < _FAINT
            and peak.fit.contribution(k).std(axis=0).max() < _LARGE
        ):
            yield numbers[places[k]], term.precision()[1], model.slices[k]


def _faint_parts(surface: Surface, peak: Peak) -> Iterator[_FaintPart]:
    """Yield the parts that may be absent.

    A part's Bayes factor is Savage and Dickey's ratio, of its weights' prior to their posterior density at 0, times
    Laplace's factor for its hyperparameters.
    """
    if not (candidates := list(_candidates(surface, peak))):
        return
    picks = surface.picks(np.concatenate([each[0] for each in candidates]))
    roots = np.array([factor.forward(picks.copy()) for factor in surface.factors])
    cuts = np.cumsum([len(each[0]) for each in candidates])[:-1]
    for (own, log_determinant, parameters), root in zip(candidates, np.split(roots, cuts, 2), strict=True):
        mean, covariance = surface.mean[:, own], root.mT @ root
        scaled = np.linalg.solve(covariance, mean[..., None])
        ratio = (np.vdot(mean, scaled) + np.sum(np.linalg.slogdet(covariance)[1] + log_determinant)) / 2
        yield _FaintPart(parameters, ratio + peak.log_occam(parameters), (root @ scaled)[..., 0])


def with_cautious_amplitudes(peak: Peak, placement: Placement) -> Peak:
    """Return the fit with each uncertain amplitude raised, but less so where the data speak against its term."""
    model, rise = peak.fit.model, np.zeros(len(peak.slope))
    amplitudes = [part.start for part in model.slices[1:] if part.stop > part.start]
    if peak.fit.degrees_of_freedom < _FAINT:  # otherwise the slopes add little to any interval
        amplitudes += range(model.slices[0].stop)
    rise[amplitudes] = np.minimum(2 / peak.curvature.diagonal()[amplitudes], _MOST_RISE)
    if rise.max(initial=0) > _LEAST_RISE:
        for part in _faint_parts(Surface.of(peak), peak):
            rise[part.parameters.start] += min(0, np.log(2) + log_expit(part.log_bayes_factor))
    if not (rise := np.where(rise > _LEAST_RISE, rise, 0)).any():
        return peak
    raised = climb(model.at(model.parameters + rise), Start.after(peak.fit), placement, tunes=False)
    return replace(raised, converged=raised.converged and peak.converged)


def averaged(surface: Surface, peak: Peak) -> Surface:
    """Return the surface with its mean averaged, and the distance that the mean has moved added to its spread."""
    if not (parts := list(_faint_parts(surface, peak))):
        return surface
    absence = expit([-part.log_bayes_factor - _LOG_PRIOR_ODDS for part in parts])
    whitened = np.tensordot(absence, [part.whitened_shift for part in parts], 1)
    shift = np.array([f.backward(each[:, None]) for f, each in zip(surface.factors, whitened, strict=True)])
    return replace(surface, mean=surface.mean - shift[..., 0], shifts=np.dstack([surface.shifts, shift]))
