"""From data to a model with monotone curves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Data, Locations
from probsurf.data.space import Part
from probsurf.latent.calibration import calibrate, some_inputs, summaries_in_charts
from probsurf.latent.description import MATTERS, Finding, spread
from probsurf.latent.drawn import Drawn
from probsurf.latent.fitted import Parameters
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.monotone.curves import Curves
from probsurf.latent.monotone.hamiltonian import sample
from probsurf.latent.monotone.joint import Mode
from probsurf.latent.monotone.layout import arranged
from probsurf.latent.monotone.observed import Counts, Measured, Observed
from probsurf.latent.neighbourhoods import neighbourhoods
from probsurf.latent.regression import regression, true_log_odds
from probsurf.latent.rows import Rows
from probsurf.latent.specification import Specification
from probsurf.latent.summaries import Summaries
from probsurf.latent.terms import Slopes
from probsurf.latent.terms.mesh import Mesh
from probsurf.posterior.special import expit_in_place
from probsurf.sums import Placement

_MOST_ROWS = 3000  # for the counts' own likelihood, which goes through them all at every step
# From each chain; a draw of other terms costs far more to predict from.
_DRAWS_EACH, _DRAWS_BESIDE_TERMS = 16, 8
_WATCHED = 40  # rows, at which the chains are compared


def _mode(meshes: Sequence[Mesh], observed: Observed, summaries: Summaries, likelihood: Likelihood) -> Mode:
    """Return the mode, with the curves anchored where a regression finds the most information."""
    rows, recording = summaries.first, likelihood.recording
    slopes = Slopes.over(summaries.chart.box, summaries.some)
    trend = regression(slopes, rows, true_log_odds(rows, recording), recording)[1]
    anchor = np.average(np.clip(rows.points, 0, 1), 0, likelihood.score(rows, trend)[1][0] + 1e-12)
    return Mode.of([Curves.over(mesh, anchor) for mesh in meshes], observed)


def _by_mesh(meshes: Sequence[Mesh], weights: Array) -> tuple[Array, ...]:
    return tuple(np.split(weights, np.cumsum([mesh.n_weights for mesh in meshes])[:-1]))


def _sampled(
    mode: Mode, meshes: Sequence[Mesh], rows: Rows, n_each: int
) -> tuple[tuple[Array, ...], Array, bool]:
    """Return draws of each mesh's weights and of the likelihood's parameters, and whether the chains mixed."""
    some = rows.points[:: len(rows) // _WATCHED + 1]

    def watched(state: Array) -> Array:
        pairs = zip(meshes, _by_mesh(meshes, mode.joint.weights(state)), strict=True)
        log_odds = np.sum([mesh.times(some, weights) for mesh, weights in pairs], axis=0)
        return np.vstack([expit_in_place(log_odds.copy()), np.diff(log_odds, axis=0).clip(-5, 5)])

    states, has_mixed = sample(mode.joint, mode.state, mode.root, n_each, watched, np.random.default_rng(0))
    return _by_mesh(meshes, mode.joint.weights(states)), mode.joint.split(states)[2], has_mixed


def _described(model: Drawn, summaries: Summaries) -> Drawn:
    """Return the model with a finding for each mesh, and a neighbourhood along each of its numeric inputs."""
    chart, rows, findings = model.chart, summaries.first, []
    for mesh, weights in zip(model.meshes, model.mesh_weights, strict=True):
        parts = tuple(chart.part_of[[each.axis for each in mesh.monotone + mesh.contexts]].tolist())
        size = spread(rows, mesh.times(rows.points, np.median(weights, axis=1, keepdims=True)))
        findings.append(Finding("monotone", parts, size, signs=tuple(each.sign for each in mesh.monotone)))
    lines = [Finding("slope", (g,), 1.0) for each in findings for g in each.parts if g in chart.numeric_parts]
    nearby = neighbourhoods(chart, lines, summaries.screened.points)
    return replace(model, findings=(*model.findings, *findings), neighbourhoods=model.neighbourhoods + nearby)


def _from_counts(candidates: Sequence[Summaries], specification: Specification) -> Drawn:
    """Fit meshes that have no other terms beside them, in the chart with the higher evidence."""
    meshes, likelihood = specification.meshes, Likelihood.of(candidates[0].first, specification.dispersion)
    likelihood = replace(likelihood, recording=specification.recording)
    counts = [Counts(meshes, each.first, likelihood) for each in candidates]
    modes = [_mode(meshes, *pair, likelihood) for pair in zip(counts, candidates, strict=True)]
    best = int(np.argmax([mode.log_evidence for mode in modes]))
    weights, parameters, has_mixed = _sampled(modes[best], meshes, candidates[best].first, _DRAWS_EACH)
    dispersion, logits = counts[best].split(parameters)
    learned = Parameters(
        likelihood.recording, likelihood.recording.limits(logits), float(np.median(dispersion))
    )
    return _described(
        Drawn(candidates[best].chart, learned, meshes, weights, converged=has_mixed), candidates[best]
    )


def fit_monotone(
    data: Data,
    parts: tuple[Part, ...],
    sizes: Sequence[int],
    specification: Specification,
    placement: Placement,
) -> Drawn:
    """Sample the curves from the counts themselves if they can be, and otherwise from a fit of all the terms."""
    may_pool = not isinstance(data, Locations) or data.exposure is None
    candidates = summaries_in_charts(data, parts, sizes, specification, may_pool)
    if candidates[0].first.side or candidates[-1].first.side:  # evidences on different boxes do not compare
        candidates = candidates[-1:]
    first = candidates[0].first
    has_terms = first.share < 1 or len(first) > _MOST_ROWS
    layout = partial(
        arranged, specification, candidates[0].chart, sizes, data.totals.sum(), has_terms=has_terms
    )
    usual = layout()
    if specification.terms is None and len(usual.meshes + (usual.terms or ())) > 1:
        # One mesh cannot hold every input, so the evidence must say which belong together.
        findings = calibrate(data, parts, sizes, specification, placement).findings
        found = [
            each.parts
            for each in sorted(findings, key=lambda each: -each.size)
            if len(each.parts) > 1 and each.size > MATTERS
        ]
        specification = layout(found)
    else:
        specification = usual
    if not (has_terms or specification.terms or specification.linear):
        return _from_counts(candidates, specification)
    free = calibrate(data, parts, sizes, specification, placement)
    summaries = replace(candidates[0], chart=free.chart, some=free.chart.points(some_inputs(data)))
    mode = _mode(specification.meshes, Measured.by(free.surface), summaries, free.surface.model.likelihood)
    weights, scores, has_mixed = _sampled(mode, specification.meshes, summaries.first, _DRAWS_BESIDE_TERMS)
    model = Drawn.of(free, scores)
    return _described(
        replace(
            model, meshes=specification.meshes, mesh_weights=weights, converged=model.converged and has_mixed
        ),
        summaries,
    )
