"""A field may reach further along one input than along the others. That changes its basis, so it is a proposal."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.basis import build
from probsurf.latent.evidence import Fit, evidence_of_sites
from probsurf.latent.proposals.base import Proposal, swapped
from probsurf.latent.structure import Structure
from probsurf.latent.terms import Multilevel
from probsurf.sums import Placement

_STRETCHABLE = 8  # degrees of freedom that a field needs before it can show a stretch
_CLEAR = 2.0  # standard errors
_PROBE, _PRIOR_SD, _LEAST_STEP = 0.6, 0.7, 0.2  # in the log of the ratio between two parts' ranges
_LEAST_GAIN = 2.0  # in log evidence; less might come from the new basis alone


def _gain(fit: Fit, k: int, stretched: Multilevel, placement: Placement) -> float:
    """Return how much the evidence of the fit's sites rises if the k-th term is another."""
    terms = swapped(fit.model.terms, k, stretched.rebuilt(fit.usage))
    thinned, basis = build(terms, fit.usage, placement, fit.basis.reusable(fit.rows))
    return (
        evidence_of_sites(replace(fit.model, terms=tuple(thinned)), basis, fit.sites) - fit.evidence_of_sites
    )


def _proposal(fit: Fit, k: int, term: Multilevel, along: Array, placement: Placement) -> Iterator[Proposal]:
    """Yield the stretch along some axes at the top of a parabola through two probes, if it promises a gain."""
    direction = along - along.mean()
    below, above = (_gain(fit, k, term.stretched(step * direction), placement) for step in (-_PROBE, _PROBE))
    slope, curvature = (above - below) / (2 * _PROBE), max(-above - below, 0) / _PROBE**2 + _PRIOR_SD**-2
    step = float(np.clip(slope / curvature, -2 * _PROBE, 2 * _PROBE))
    if abs(step) > _LEAST_STEP and slope * step / 2 > _LEAST_GAIN:
        stretched, occam = term.stretched(step * direction), np.log(curvature * _PRIOR_SD**2) / 2
        yield Proposal(
            ("stretch", k, *stretched.basis.spacing), swapped(fit.model.terms, k, stretched), occam + 1
        )


def stretches(structure: Structure, placement: Placement, fit: Fit) -> Iterator[Proposal]:
    """Yield each field over several parts stretched along one, where its fitted weights suggest that."""
    for k, term in enumerate(fit.model.terms):
        if isinstance(term, Multilevel) and not term.basis.n_categories and fit.explained(k) > _STRETCHABLE:
            for g in structure.parts(term)[1:]:
                along = structure.chart.part_of[term.axes] == g
                if abs(term.anisotropy(fit.mean[:, fit.basis.numbering.places[k]], along)) > _CLEAR:
                    yield from _proposal(fit, k, term, along, placement)
