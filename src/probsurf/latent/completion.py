"""Carrying a fit to a summary over to all the data, at the same hyperparameters."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.locations import Locations
from probsurf.data.reductions import add_over_blocks, total
from probsurf.latent.basis import build
from probsurf.latent.climb import Peak, Start, climb
from probsurf.latent.evidence import Fit
from probsurf.latent.limits import Limits
from probsurf.latent.rows import Rows, latent_classes
from probsurf.latent.saturation import with_tails_cut
from probsurf.latent.sites import tilt
from probsurf.latent.solver.cholesky import Factor
from probsurf.latent.summaries import Summaries
from probsurf.latent.surface import Surface, mean_log_odds
from probsurf.latent.terms import Effects, Multilevel, Usage
from probsurf.posterior.special import expit_in_place
from probsurf.sums import Placement

_MOST_PASSES = 12  # one or two are usual
_LONGEST_MOVE = 2.0  # of the log odds in one pass; Newton's method cannot be trusted further
_SETTLED = 0.01  # the next pass would move the log odds by this share of its variance
# Where a row's own counts would explain this share of the variance there, and the rows are few enough for that to be
# cheap, the splines under single rows are kept.
_OWN_SHARE, _FEW_ROWS = 0.1, 2000
_MILD_DISPERSION = 1.3  # a design effect under which weighting the rows by it would gain next to nothing


def complete(
    peak: Peak, limits: Limits | None, summaries: Summaries, placement: Placement
) -> tuple[Surface, bool]:
    """Return the posterior given all the data, and whether it converged."""
    if peak.fit.rows.side:
        unpooled = _unpool(peak.fit, summaries, placement)
        return Surface.of(with_tails_cut(unpooled)), peak.converged and unpooled.converged
    if peak.fit.rows.share < 1:
        surface, converged = _stream(peak.fit, limits, summaries, placement)
        return surface, peak.converged and converged
    return Surface.of(with_tails_cut(_with_own_detail(peak, placement)), limits), peak.converged


def _with_own_detail(peak: Peak, placement: Placement) -> Peak:
    """Return the fit with the splines that single rows inform, if a lone, well measured site needs them."""
    fit = peak.fit
    if len(fit.rows) > _FEW_ROWS or not any(isinstance(term, Multilevel) for term in fit.model.terms):
        return peak
    usage = replace(fit.usage, is_final=True)
    if np.max(fit.noise**2 * usage.residual_precision / np.minimum(usage.variance, 1)) < _OWN_SHARE:
        return peak
    terms = [term.rebuilt(usage) if isinstance(term, Multilevel) else term for term in fit.model.terms]
    terms, basis = build(terms, usage, placement, fit.basis.reusable(fit.rows))
    return Peak.of(Fit.of(replace(fit.model, terms=tuple(terms)), basis, fit.sites))


def _unpool(fit: Fit, summaries: Summaries, placement: Placement) -> Peak:
    """Correct each box's counts for how the surface varies within it, and weight its rows by their design effects.

    The same pass gives the dispersion among rows, by moments, which boxes confuse with detail finer than they are.
    """
    model, boxes, screened = fit.model, fit.rows, summaries.screened
    n_classes, likelihood = boxes.counts.shape[1], model.likelihood
    is_fine = (
        len(screened) > 8 * len(boxes)
        and likelihood.design_effect(screened.cluster).mean() < _MILD_DISPERSION
    )
    source = screened if len(screened) == len(summaries.data) or is_fine else None
    freedom = 1 - fit.degrees_of_freedom / len(fit.mean) / len(source or summaries.data)
    noise = float(np.average(fit.noise, weights=boxes.trials))

    def columns(rows: Rows) -> Array:
        p = expit_in_place(mean_log_odds(fit, rows.points, placement))
        effect, pairs = likelihood.design_effect(rows.cluster), np.maximum(rows.cluster - 1, 0)
        binomial = rows.trials * p * (1 - p)
        excess = (rows.successes - rows.trials * p) ** 2 / freedom - binomial * (
            1 + pairs * p * (1 - p) * noise
        )
        moments = np.array([excess.sum(axis=0), binomial.sum(axis=0) * pairs]) * (
            pairs / (rows.trials * effect)
        )
        return (np.vstack([moments, rows.counts.T, row_totals(rows.counts) * p]) / effect).T

    moments, counts, expected = np.split(
        summaries.totals(source, boxes.side, columns), [2, 2 + n_classes], axis=1
    )
    curvature = expected - row_totals(counts)[:, None] * expit_in_place(fit.resolved.mean.T.copy())
    counts[:, latent_classes(n_classes)] -= curvature
    if n_classes == 2:
        counts[:, 0] += curvature[:, 0]
    rows = Rows(boxes.points, np.maximum(counts, 1e-12), np.ones(len(boxes)), boxes.side)
    if len(likelihood.parameters):
        rho = np.clip(moments[:, 0].sum() / max(moments[:, 1].sum(), 1e-300), 1e-12, 0.99)
        model = replace(model, likelihood=replace(likelihood, parameters=logit([rho])))
    sites = tilt(rows, model.likelihood, fit.cavity, fit.marginal).sites
    start = Start(sites, replace(fit.usage, rows=rows), replace(fit.basis, rows=rows))
    return climb(model, start, placement, tunes=False)


def _stream(
    fit: Fit, limits: Limits | None, summaries: Summaries, placement: Placement
) -> tuple[Surface, bool]:
    """Go on from a sample's fit with passes over all the rows, until the log odds stop moving.

    One row among so many has little leverage, so its posterior serves as its cavity.
    """
    few, usage, chart = fit.rows, fit.usage, summaries.chart
    fuller = Usage(
        few, usage.information / few.share, usage.residual_precision / few.share, usage.variance * few.share
    )
    terms = tuple(
        term.with_every_level(summaries.category_sizes[term.axes[0] - chart.n_numeric])
        if isinstance(term, Effects) and len(term.axes) == 1
        else term.rebuilt(fuller)
        for term in fit.model.terms
    )
    thinned, basis = build(terms, fuller, placement, {})
    peak = Peak.of(Fit.of(replace(fit.model, terms=tuple(thinned)), basis, fit.sites))
    surface = Surface.of(peak, limits, few.share)
    model, tree, design = surface.model, surface.numbering.tree, peak.fit.basis.design
    diagonal, dense, _ = model.prior(surface.numbering)

    def equations_of(part: Locations) -> Array:
        rows = summaries.rows_of(part)
        found = surface.evaluate(rows.points, placement)
        sites, design = tilt(rows, model.likelihood, found.total, found.total).sites, found.design
        weights = sites.weights(total(found.noises))
        out = np.empty((len(model.offset), tree.n_leaf_values + len(tree.rank)))
        out[:, tree.n_leaf_values :] = design.transposed_times(
            (weights * (sites.value - model.offset[:, None])).T.copy()
        ).T
        for each, leaves in zip(weights, out, strict=True):
            design.gram(each, leaves[: tree.n_leaf_values])
        return out

    size = int(max(surface.task_size, tree.n_leaf_values / 100))
    for _ in range(_MOST_PASSES):
        panels, mean = [], []
        for equations in add_over_blocks(summaries.data, equations_of, size, "Fitting all rows"):
            blocks = np.empty(tree.blocks[-1])
            blocks[: tree.n_leaf_values] = equations[: tree.n_leaf_values]
            factor = Factor.of(tree, blocks, diagonal, dense)[0]
            panels.append(factor.panels)
            mean.append(factor.solve(equations[tree.n_leaf_values :, None].copy())[:, 0])
        step = np.array(mean) - surface.mean
        moves = np.abs(design.times(step.T.copy()).T)
        damping = _LONGEST_MOVE / max(np.quantile(moves, 0.99), _LONGEST_MOVE)
        surface = replace(surface, mean=surface.mean + damping * step, panels=np.array(panels)).prepared()
        next_moves = moves**2 / 2  # Newton's error squares
        if np.mean(next_moves**2 / (peak.fit.resolved.variance * few.share)) < _SETTLED:
            return surface, True
    return surface, False
