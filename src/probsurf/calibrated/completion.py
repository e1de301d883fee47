"""Carrying a fit to cells over to all the data."""

from dataclasses import replace

import numpy as np

from probsurf.calibrated.evidence import derivatives
from probsurf.calibrated.fitting import Fit, Fitter
from probsurf.calibrated.forms import dispersion
from probsurf.calibrated.inference import Sites, Weights, design_effect, latent_classes
from probsurf.calibrated.learning import Learned
from probsurf.calibrated.member import Member
from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.locations import Data, Locations
from probsurf.data.reductions import add_over_blocks, totals_by_box
from probsurf.posterior.special import logistic

_MOST_PASSES = 8


def complete(learned: Learned, fitter: Fitter, data: Data, sides: Array | None) -> Member:
    """Return the member for all the data. `sides` is None unless the cells are pooled boxes of that size."""
    fit, rho = learned.fit, dispersion(learned.fit.vector)
    if is_summary := len(fitter.cells.points) < len(data):  # all the data may support more centres
        room = np.clip((len(data) / 30_000) ** 0.2, 1, 1.8) if sides is not None else 1
        sites = fitter.sites(fit.guess)
        most = [int(room * slot.most_centres) for slot in fit.form.slots]
        expansion = fitter.expand(
            fit.form, fit.vector, sites, most, data.totals.sum() / fitter.cells.counts.sum()
        )
        fit = fitter.fit(fit.form, fit.vector, expansion, sites)
    pushes, weights = derivatives(fit, fitter.cells.cluster).pushes, fit.weights
    if sides is not None:
        weights, rho = _unpool(fit, fitter, data, sides)
    elif is_summary:
        weights = _stream(fit, fitter, data)
    centres = [term.centres for term in fit.expansion.terms]
    moves = weights.covariance @ (pushes @ learned.spread)
    return Member(
        fit.form,
        learned.share,
        rho,
        fit.vector,
        learned.spread,
        centres,
        Weights(weights.mean, weights.root),
        moves,
    )


def _unpool(fit: Fit, fitter: Fitter, data: Data, sides: Array) -> tuple[Weights, float]:
    """Correct each box's counts for how the surface varies within it, by one kernel sum at every location.

    The same pass gives the dispersion among locations, which boxes confuse with detail too fine for the centres.
    """
    expansion, mean, rho = fit.expansion, fit.weights.mean, dispersion(fit.vector)
    offset, placement, n_classes = fitter.offset[:, None], fitter.placement, len(data.totals)
    latent, freedom = latent_classes(n_classes), 1 - fit.n_fitted / len(mean) / len(data)

    def columns(block: Locations) -> Array:
        p = logistic(expansion.combine(block.points, placement, mean) + offset)
        effect = design_effect(block.trials, rho)
        binomial = (block.trials * p * (1 - p)).sum(axis=0)
        pairs = np.maximum(block.trials - 1, 0)
        excess = ((block.counts.T[latent] - block.trials * p) ** 2).sum(axis=0) / freedom - binomial
        moments = np.array([excess, binomial * pairs]) * (pairs / (block.trials * effect))
        return (np.vstack([moments, block.counts.T, block.trials * p]) / effect).T

    moments, counts, expected = np.split(totals_by_box(data, sides, columns), [2, 2 + n_classes], axis=1)
    curvature = expected - row_totals(counts)[:, None] * logistic(fit.guess.mean + offset).T
    counts[:, latent] -= curvature
    if n_classes == 2:
        counts[:, 0] += curvature[:, 0]
    fitter = fitter.with_counts(np.maximum(counts, 1e-12))
    fit = fitter.settle(fitter.refit(fit, fit.guess), fit.guess)
    return fit.weights, float(np.clip(moments[:, 0].sum() / max(moments[:, 1].sum(), 1e-300), 1e-12, 0.999))


def _stream(fit: Fit, fitter: Fitter, data: Data) -> Weights:
    """Go on from a sample's fit with passes over all the locations, until the log odds stop moving."""
    expansion, weights, rho = fit.expansion, fit.weights, dispersion(fit.vector)
    offset, placement = fitter.offset, fitter.placement

    def equations_of(block: Locations) -> Array:
        features, unresolved = expansion.features(block.points, placement)
        sites = Sites.at(block.counts, offset, *weights.log_odds(features))
        return sites.blurred(design_effect(block.trials, rho), unresolved).normal_equations(features)

    for _ in range(_MOST_PASSES):
        before = weights
        weights = Weights.solve(add_over_blocks(data, equations_of, 1024, "Fitting all rows"))
        change = np.abs((weights.mean - before.mean) @ fit.features)
        if (farthest := np.quantile(change, 0.99)) > 2:  # too far for Newton's method to be trusted
            weights = replace(weights, mean=before.mean + (weights.mean - before.mean) * (2 / farthest))
        elif np.mean(change**4 / weights.log_odds(fit.features)[1]) < 0.01:
            break  # the next step would be about change² / 2
    return weights
