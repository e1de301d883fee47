"""Proposals that give the same inputs another kind of term."""

from collections.abc import Iterator

import numpy as np

from probsurf.latent.description import MATTERS
from probsurf.latent.evidence import Fit
from probsurf.latent.proposals.base import Proposal, swapped
from probsurf.latent.structure import (
    CURVE_AMPLITUDE,
    MOST_JOINED_PARTS,
    MOST_LEVEL_AXES,
    SURFACE_AMPLITUDE,
    Structure,
)
from probsurf.latent.terms import Multilevel, Polynomials, Smooth
from probsurf.sums.kernels import MATERN52, Kernel

_SPARE_CENTRES = 0.6  # a smooth term's degrees of freedom, as a share of the most centres
_SURELY_ROUGH = 50  # degrees of freedom, from which a ν under 1 rules a smooth surface out
_WELL_USED = 0.3  # of a level's polynomials; then finer detail may show too
_ADDITIVE = 0.9  # of a map's variance; if a sum of two curves has more, that is tried instead
_CURVE_DEGREE = 6  # of the polynomials that stand for those curves
_SHAPED = 3.0  # degrees of freedom, below which the data cannot say more of a term than its size
_MATERN_WIDENING = 1.35  # a Matérn 5/2 kernel this much wider fits about as a Gaussian one does
# A joint surface starts with its curves this much fainter, and itself this much wider, in logs.
_TAKEN_OVER, _WIDER = 1.0, 0.7
# The log prior odds against each kind of change. A surface over many inputs is slow, and a niche gains far more.
_SMOOTH_COST, _MATERN_COST, _ADDITIVE_COST, _JOINT_COST = -0.7, -1.0, 1.0, 3.0


def smoother(structure: Structure, fit: Fit) -> Iterator[Proposal]:
    """Yield each field as a smooth surface instead, if centres could carry it."""
    for k, term in enumerate(terms := fit.model.terms):
        if isinstance(term, Multilevel) and not term.basis.n_categories:
            smooth = structure.smooth(parts := structure.parts(term), SURFACE_AMPLITUDE)
            has_one = any(
                isinstance(other, Smooth) and np.array_equal(other.axes, term.axes) for other in terms
            )
            is_rough = term.smoothness < 1 and fit.explained(k) > _SURELY_ROUGH
            if fit.explained(k) < smooth.most_centres * _SPARE_CENTRES and not has_one and not is_rough:
                ranges = term.ranges[np.append(0, smooth.ends[:-1])]
                parameters = np.append(term.parameters[0], np.log(np.minimum(ranges, 1.0)))
                yield Proposal(("smooth", parts), swapped(terms, k, smooth.at(parameters)), _SMOOTH_COST)


def detailed(fit: Fit) -> Iterator[Proposal]:
    """Yield the levels' polynomials as splines instead, if the data use a good part of them."""
    for k, term in enumerate(fit.model.terms):
        if isinstance(term, Polynomials) and term.used_share > _WELL_USED:
            field = Multilevel.over(term.axes, len(term.basis.levels.axes), *np.exp(term.parameters[:2]))
            yield Proposal(("detailed", k), swapped(fit.model.terms, k, field), -_SMOOTH_COST)


def additive(structure: Structure, fit: Fit) -> Iterator[Proposal]:
    """Yield a map over two lines as two curves instead, if its fitted values are nearly that."""
    parts = tuple(structure.chart.varying_parts)
    for k, term in enumerate(fit.model.terms):
        is_map = len(term.axes) == len(parts) == 2 and structure.parts(term) == parts
        if is_map and isinstance(term, Smooth | Multilevel):
            x = np.clip(2 * fit.rows.points[:, term.axes] - 1, -1, 1)
            curves = np.polynomial.chebyshev.chebvander(x, _CURVE_DEGREE).reshape(len(x), -1)
            centred = (values := fit.contribution(k)) - values.mean(axis=0)
            fitted = curves @ np.linalg.solve(
                curves.T @ curves + 1e-6 * np.eye(curves.shape[1]), curves.T @ centred
            )
            if np.vdot(fitted, fitted) > _ADDITIVE * np.vdot(centred, centred):
                start = np.append(term.parameters[0], np.log(np.minimum(term.ranges, 1.0)))
                lines = [
                    structure.smooth([g], CURVE_AMPLITUDE).at(start[[0, j]]) for j, g in enumerate(parts, 1)
                ]
                yield Proposal(
                    ("interaction", parts, ()), swapped(fit.model.terms, k, *lines), _ADDITIVE_COST
                )


def joint(structure: Structure, fit: Fit) -> Iterator[Proposal]:
    """Yield one surface over the inputs that matter most.

    It can show what no test of two or three inputs would, such as a niche.
    """
    if len(structure.chart.varying_parts) < 3:
        return
    sizes = np.zeros(len(structure.chart.axes))
    variances = [float(fit.contribution(k).var(axis=0).mean()) for k in range(len(fit.model.terms))]
    for term, variance in zip(fit.model.terms[1:], variances[1:], strict=True):
        sizes[list(structure.parts(term))] += variance
    slopes = fit.mean[:, fit.basis.numbering.places[0]][:, 1:]
    np.add.at(
        sizes,
        structure.chart.part_of[: structure.chart.n_numeric],
        (slopes**2).mean(axis=0) * fit.rows.points[:, : structure.chart.n_numeric].var(axis=0),
    )
    parts = [g for g in structure.chart.varying_parts if sizes[g] > MATTERS**2]
    parts = sorted(sorted(parts, key=lambda g: -sizes[g])[:MOST_JOINED_PARTS])
    if len(parts) > 2 and (terms := structure.with_interaction(fit.model.terms, tuple(parts), ())):
        *others, surface = terms
        start = np.append(np.log(np.sqrt(sizes[parts].sum() / 2)), surface.parameters[1:])
        # The surface takes over from the curves, or it would never get going.
        for k, term in enumerate(others):
            if (
                isinstance(term, Smooth)
                and len(term.ends) == 1
                and (g := structure.parts(term)[0]) in (inside := structure.parts(surface))
            ):
                if variances[k] > MATTERS**2:
                    start[1 + inside.index(g)] = min(start[1 + inside.index(g)], term.parameters[1] + _WIDER)
                fainter = max(term.parameters[0] - _TAKEN_OVER, term.priors[0].low)
                others[k] = term.at(np.append(fainter, term.parameters[1:]))
        yield Proposal(("joint",), (*others, surface.at(start)), _JOINT_COST)


def uneven(fit: Fit) -> Iterator[Proposal]:
    """Yield each curve or field with an amplitude that changes from place to place."""
    for k, term in enumerate(fit.model.terms):
        if (
            isinstance(term, Smooth | Multilevel)
            and len(term.ranges) <= MOST_LEVEL_AXES
            and fit.explained(k) > _SHAPED
        ):
            terms = swapped(fit.model.terms, k, term.made_uneven())
            yield Proposal(("uneven", k), terms, has_same_posterior=True)


def rougher(structure: Structure, fit: Fit) -> Iterator[Proposal]:
    """Yield each uneven Gaussian curve or surface with the Matérn kernel, which is less sure of its calm places."""
    for k, term in enumerate(fit.model.terms):
        if isinstance(term, Smooth) and structure.specification.kernel is None and term.is_uneven:
            rougher = term.with_kernel(Kernel(MATERN52), _MATERN_WIDENING)
            yield Proposal(("rougher", k), swapped(fit.model.terms, k, rougher), _MATERN_COST)
