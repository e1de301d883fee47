"""Proposals of new terms: the detail and the interactions that score tests find in the residuals."""

from collections import Counter
from itertools import combinations, pairwise

import numpy as np

from probsurf.latent.proposals.base import Proposal
from probsurf.latent.proposals.screening import Residuals, interactions, strongest_detail
from probsurf.latent.structure import CLEAR_DETAIL, MOST_LEVEL_AXES, Structure
from probsurf.latent.terms import Multilevel, Smooth, Term
from probsurf.runtime.threads import run_all

_UNMISTAKABLE = 8.0  # standard errors, for a new field, which could always pass for dispersion
_MOST_PAIRED_PARTS = 5  # which have ten pairs
# The log prior odds against a change. An interaction's grow with its order, and the log of how many were tested.
_DETAIL_COST, _INTERACTION_COST, _ORDER_COST = 7.0, -1.5, 1.0
_FEW_TESTS = 3  # among more interactions, each is less likely, as well as more likely to pass by chance
_MOST_CREDIT = 3.0  # what a new term's hyperparameters cost in log evidence
_SURE = 30.0  # a score test's gain that no chance gives
_OBVIOUS = 100.0  # and one that unsettled curves do not give either

Tested = tuple[float, Proposal]  # with the gain that its score test expects


def _scanned(structure: Structure, surfaces: set[tuple[int, ...]], thorough: bool) -> list[tuple[int, ...]]:
    """Return the sets of parts in which to look for detail. Among many inputs, a map's two lie side by side."""
    parts = structure.chart.varying_parts
    found = surfaces | {(g,) for g in parts if structure.is_free}
    if thorough:
        pairs = combinations(parts, 2) if len(parts) <= _MOST_PAIRED_PARTS else pairwise(parts)
        found = {*pairs, tuple(parts)} - found
    return [each for each in sorted(found) if each and len(structure.axes(each)) <= MOST_LEVEL_AXES]


def additions(
    structure: Structure, terms: tuple[Term, ...], residuals: Residuals, thorough: bool
) -> list[Proposal]:
    """Return the detail and the interactions that the residuals call for, the most promising first."""
    found = _details(structure, terms, residuals, thorough)
    found += _interactions(structure, terms, residuals, thorough)
    return [proposal for _, proposal in sorted(found, key=lambda pair: -pair[0])]


def obvious(structure: Structure, terms: tuple[Term, ...], residuals: Residuals) -> Proposal | None:
    """Return an interaction so strong that the model without it is not worth fitting, if there is one."""
    found = _interactions(structure, terms, residuals, False)
    is_obvious = any(_OBVIOUS < gain < np.inf for gain, _ in found)
    return max(found, key=lambda pair: pair[0])[1] if is_obvious else None


def _surfaces(structure: Structure, terms: tuple[Term, ...]) -> set[tuple[int, ...]]:
    """Return the parts of each curve or field that all levels share."""
    return {
        structure.parts(term)
        for term in terms
        if isinstance(term, Smooth | Multilevel) and term.axes.max() < structure.chart.n_numeric
    }


def _details(
    structure: Structure, terms: tuple[Term, ...], residuals: Residuals, thorough: bool
) -> list[Tested]:
    scanned, found = _scanned(structure, _surfaces(structure, terms), thorough), list[Tested]()
    details = run_all(lambda parts: strongest_detail(residuals, structure.axes(parts)), scanned)
    for parts, detail in zip(scanned, details, strict=True):
        if detail.z > (_UNMISTAKABLE if thorough else CLEAR_DETAIL):
            rough = Multilevel.over(
                structure.axes(parts), 0, float(np.clip(detail.sd, 0.01, 2)), 1.5 * detail.scale
            )
            proposal = Proposal(("detail", parts, detail.scale), (*terms, rough), _DETAIL_COST, detail.scale)
            found.append((detail.z**2 / 2, proposal))
    return found


def _interactions(
    structure: Structure, terms: tuple[Term, ...], residuals: Residuals, thorough: bool
) -> list[Tested]:
    chart, surfaces, found = structure.chart, _surfaces(structure, terms), list[Tested]()
    groups: list[tuple[int, ...]] = [(g,) for g in chart.varying_parts if structure.is_free]
    if (
        len(groups) == 2
        and (whole := tuple(chart.varying_parts)) in surfaces
        and len(structure.axes(whole)) == 2
    ):
        groups = [whole]
    category_axes = chart.category_axes if structure.is_free else []
    tests = list(interactions(residuals, list(map(structure.axes, groups)), category_axes, thorough))
    orders = Counter(len(positions) + len(categories) for _, positions, categories in tests)
    for gain, positions, categories in tests:
        order = len(positions) + len(categories)
        n_tests = sum(n for each, n in orders.items() if each <= order)
        cost = _INTERACTION_COST + np.log(n_tests * max(n_tests / _FEW_TESTS, 1))
        cost += _ORDER_COST * (order - 2)
        parts = tuple(g for k in positions for g in groups[k])
        if gain > max(cost + 1, 0.3) and (changed := structure.with_interaction(terms, parts, categories)):
            # A false interaction costs a little width, and a missed one coverage. So the test's gain counts too.
            proposal = Proposal(
                ("interaction", parts, categories), changed, cost - min(gain / 2, _MOST_CREDIT)
            )
            found.append((gain, proposal))
    sure = [set(positions) for gain, positions, categories in tests if gain > _SURE and not categories]
    if len(sure) > 1 and len(joined := set.union(*sure)) <= MOST_LEVEL_AXES:
        parts = tuple(g for k in sorted(joined) for g in groups[k])
        if changed := structure.with_interaction(terms, parts, ()):  # they would be joined one by one
            found.append((np.inf, Proposal(("interaction", parts, ()), changed)))
    return found
