"""The terms that a model starts with, and the changes to them that are worth trying."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.description import MATTERS
from probsurf.latent.evidence import Fit
from probsurf.latent.screening import Residuals, interactions, strongest_detail
from probsurf.latent.specification import Specification
from probsurf.latent.terms import Effects, Multilevel, Polynomials, Smooth, Term
from probsurf.latent.terms.splines import KEY_BITS
from probsurf.runtime.threads import run_all
from probsurf.sums.kernels import GAUSSIAN, MATERN52, Kernel

_MOST_CENTRES = (60, 250, 400)  # by the number of inputs; levels take over from there
_SURFACE_AMPLITUDE, _CURVE_AMPLITUDE = 0.6, 0.4  # what the prior expects, in log odds
_MOST_LEVEL_AXES = 3  # a point has 3 or 4 splines along each, in every level
_MOST_JOINED_PARTS = 8  # a few hundred centres cannot fill more dimensions
_MANY_LEVELS = 10  # fewer can each have splines at little cost
_WELL_USED = 0.3  # of a level's polynomials; then finer detail may show too
_CLEAR_DETAIL = 4.0  # standard errors
_UNMISTAKABLE = 8.0  # for a new field over several inputs, which could always pass for dispersion
_SHAPED = 3.0  # degrees of freedom, below which the data cannot say more of a term than its size
_SURELY_ROUGH = 50  # degrees of freedom, from which a ν under 1 rules a smooth surface out
_MATERN_WIDENING = 1.35  # a Matérn 5/2 kernel this much wider fits about as a Gaussian one does
_ADDITIVE = 0.9  # of a map's variance; if a sum of two curves has more, that is tried instead
# The score test sees one scale of a field, whose sd and range are about these multiples of that scale's.
_WHOLE_SD, _WHOLE_RANGE = 1.3, 1.6
# The log prior odds against each kind of change. An interaction's grow with the log of how many were tested.
_SMOOTH_COST, _MATERN_COST, _ADDITIVE_COST, _INTERACTION_COST, _DETAIL_COST = -0.7, -1.0, 1.0, -1.5, 7.0
_UNCLEAR_FIELD, _LEVELS_FIELD = (0.5, 0.4), (0.3, 0.4)  # a first sd and range, where nothing suggests others
_JOINT_COST = 3.0  # a surface over many inputs is slow, and a niche gains far more than this
# Among more interactions than this, each is less likely, as well as more likely to pass by chance.
_FEW_TESTS = 3
_SURE = 30.0  # a score test's gain that no chance gives
_OBVIOUS = 100.0  # and one that unsettled curves do not give either
_ORDER_COST = 1.0  # for each member of an interaction beyond two
_GROWTH_ROOM = 2  # a category may gain levels before the model is tuned again
_MOST_PAIRED_PARTS = 5  # which have ten pairs
_MOST_CREDIT = 3.0  # what a new term's hyperparameters cost in log evidence


@dataclass(frozen=True)
class Proposal:
    """Other `terms`, which must gain `cost` in log evidence: the log of the prior odds against them.

    `name` keeps a proposal from being tried twice, and `scale` is that of the detail which it is to show.
    """

    name: tuple
    terms: tuple[Term, ...]
    cost: float = 0.0
    scale: float = 1.0
    has_same_posterior: bool = False


Tested = tuple[float, Proposal]  # with the gain that its score test expects


def swapped(terms: Sequence[Term], k: int, *others: Term) -> tuple[Term, ...]:
    """Return the terms with others in place of the k-th."""
    return *terms[:k], *others, *terms[k + 1 :]


@dataclass(frozen=True)
class Structure:
    """Makes terms over a `chart`'s parts. Smooth ones have fewer centres if classes are many."""

    chart: Chart
    specification: Specification
    n_latent: int
    category_sizes: tuple[int, ...]

    @property
    def is_free(self) -> bool:
        """Whether the evidence chooses which inputs the terms are over."""
        return self.specification.terms is None

    @property
    def sloping_axes(self) -> Array:
        """The numeric coordinates of the curves and the surfaces, each of which has a trend too."""
        numeric, terms = np.arange(self.chart.n_numeric), self.specification.terms
        if terms is None:
            return numeric
        return numeric[np.isin(self.chart.part_of[numeric], [g for term in terms for g in term])]

    def axes(self, parts: Sequence[int]) -> Array:
        """Return the coordinates of some parts."""
        return np.concatenate([self.chart.axes[g] for g in parts])

    def parts(self, term: Term) -> tuple[int, ...]:
        """Return the parts that a term depends on."""
        return tuple(sorted(set(self.chart.part_of[term.axes].tolist())))

    def has_keys_for(self, axes: Sequence[int] | Array) -> bool:
        """Say whether a sparse term's keys can tell apart all the levels of the categories among some axes."""
        sizes = [
            self.category_sizes[axis - self.chart.n_numeric] for axis in axes if axis >= self.chart.n_numeric
        ]
        return _GROWTH_ROOM * max(sizes) + 4 < 2 ** (KEY_BITS // len(axes) - 1)

    def _n_inputs(self, parts: Sequence[int]) -> int:
        return sum(len(self.chart.space.parts[g].columns) for g in parts)

    def _smooth(self, parts: Sequence[int], usual_amplitude: float) -> Smooth:
        most = _MOST_CENTRES[min(self._n_inputs(parts), len(_MOST_CENTRES)) - 1] / self.n_latent**0.25
        ends = np.cumsum([len(self.chart.axes[g]) for g in parts])
        kernel, most = self.specification.kernel or Kernel(GAUSSIAN), max(most, _MOST_CENTRES[0])
        return Smooth.over(self.axes(parts), ends, kernel, usual_amplitude, int(most))

    def _usual_groups(self, is_table: bool) -> list[tuple[int, ...]]:
        """Return the parts of a field for each place, a curve for each other input, and an effect for each level.

        Two lines with nothing else numeric are a place too. In a table, each cell may differ.
        """
        chart, parts = self.chart, tuple(self.chart.varying_parts)
        categories = tuple(range(len(chart.numeric_parts), len(chart.axes)))
        is_map = len(parts) == 2 and all(chart.space.parts[g].kind in ("line", "log") for g in parts)
        has_cells = is_table and len(categories) > 1 and self.has_keys_for(chart.category_axes)
        return (
            [parts] * is_map
            + [(g,) for g in (() if is_map else parts) + categories]
            + [categories] * has_cells
        )

    def _first_term(self, parts: tuple[int, ...], residuals: Residuals) -> Iterator[Term]:
        """Yield the term over some parts. A field, or a lone input's curve, starts where the residuals agree most."""
        chart = self.chart
        numeric, categories = (
            [g for g in parts if g in chart.varying_parts],
            parts[sum(g in chart.numeric_parts for g in parts) :],
        )
        if not numeric and not categories:
            return
        axes, is_field = (
            self.axes([*numeric, *categories]),
            len(chart.varying_parts) == 1 or self._n_inputs(numeric) > 1,
        )
        if categories and not self.has_keys_for(axes):
            raise ValueError("A term has too many inputs, for categories with so many levels.")
        if categories:
            yield self._for_each_level(axes, len(categories))
        elif len(axes) == 1 and len(np.unique(residuals.points[:, axes])) < 3:
            return  # two values show a slope and no more
        elif not is_field or len(axes) > _MOST_LEVEL_AXES:
            yield self._smooth(numeric, _SURFACE_AMPLITUDE if is_field else _CURVE_AMPLITUDE)
        elif (detail := strongest_detail(residuals, axes)).z > _CLEAR_DETAIL:
            sd = np.clip(max(_WHOLE_SD * detail.sd, residuals.excess_sd), 0.2, 2)
            yield Multilevel.over(axes, 0, sd, _WHOLE_RANGE * detail.scale)
        else:
            yield Multilevel.over(axes, 0, *_UNCLEAR_FIELD)

    def _for_each_level(self, axes: Array, n_categories: int) -> Term:
        numeric, categories = np.split(axes, [-n_categories])
        if not len(numeric):
            return Effects.over(axes)
        n_levels = np.prod([float(self.category_sizes[axis - self.chart.n_numeric]) for axis in categories])
        if n_levels < _MANY_LEVELS or len(numeric) > _MOST_LEVEL_AXES:
            return Multilevel.over(axes, n_categories, *_LEVELS_FIELD)
        return Polynomials.over(self.chart.box[numeric], axes)

    def first_terms(self, residuals: Residuals, is_table: bool) -> tuple[Term, ...]:
        """Return the user's terms, or the usual ones."""
        groups = (
            self._usual_groups(is_table) if self.specification.terms is None else self.specification.terms
        )
        return tuple(term for parts in groups for term in self._first_term(parts, residuals))

    def smoother(self, fit: Fit) -> Iterator[Proposal]:
        """Yield each field as a smooth surface instead, if centres could carry it."""
        for k, term in enumerate(terms := fit.model.terms):
            if isinstance(term, Multilevel) and not term.basis.n_categories:
                smooth = self._smooth(parts := self.parts(term), _SURFACE_AMPLITUDE)
                has_one = any(
                    isinstance(other, Smooth) and np.array_equal(other.axes, term.axes) for other in terms
                )
                is_rough = term.smoothness < 1 and fit.explained(k) > _SURELY_ROUGH
                if fit.explained(k) < smooth.most_centres * 0.6 and not has_one and not is_rough:
                    ranges = term.ranges[np.append(0, smooth.ends[:-1])]
                    parameters = np.append(term.parameters[0], np.log(np.minimum(ranges, 1.0)))
                    yield Proposal(("smooth", parts), swapped(terms, k, smooth.at(parameters)), _SMOOTH_COST)

    def detailed(self, fit: Fit) -> Iterator[Proposal]:
        """Yield the levels' polynomials as splines instead, if the data use a good part of them."""
        for k, term in enumerate(fit.model.terms):
            if isinstance(term, Polynomials) and term.used_share > _WELL_USED:
                field = Multilevel.over(term.axes, len(term.basis.levels.axes), *np.exp(term.parameters[:2]))
                yield Proposal(("detailed", k), swapped(fit.model.terms, k, field), -_SMOOTH_COST)

    def additive(self, fit: Fit) -> Iterator[Proposal]:
        """Yield a map over two lines as two curves instead, if its fitted values are nearly that."""
        for k, term in enumerate(fit.model.terms):
            if (
                isinstance(term, Smooth | Multilevel)
                and len(term.axes) == len(parts := self.parts(term)) == 2 == len(self.chart.varying_parts)
                and term.axes.max() < self.chart.n_numeric
            ):
                x = np.clip(2 * fit.rows.points[:, term.axes] - 1, -1, 1)
                curves = np.polynomial.chebyshev.chebvander(x, 6).reshape(len(x), -1)
                centred = (values := fit.contribution(k)) - values.mean(axis=0)
                fitted = curves @ np.linalg.solve(
                    curves.T @ curves + 1e-6 * np.eye(curves.shape[1]), curves.T @ centred
                )
                if np.vdot(fitted, fitted) > _ADDITIVE * np.vdot(centred, centred):
                    start = np.append(term.parameters[0], np.log(np.minimum(term.ranges, 1.0)))
                    lines = [
                        self._smooth([g], _CURVE_AMPLITUDE).at(start[[0, j]]) for j, g in enumerate(parts, 1)
                    ]
                    yield Proposal(
                        ("interaction", parts, ()), swapped(fit.model.terms, k, *lines), _ADDITIVE_COST
                    )

    def joint(self, fit: Fit) -> Iterator[Proposal]:
        """Yield one surface over the inputs that matter most.

        It can show what no test of two or three inputs would, such as a niche.
        """
        if len(self.chart.varying_parts) < 3:
            return
        sizes = np.zeros(len(self.chart.axes))
        variances = [float(fit.contribution(k).var(axis=0).mean()) for k in range(len(fit.model.terms))]
        for term, variance in zip(fit.model.terms[1:], variances[1:], strict=True):
            sizes[list(self.parts(term))] += variance
        slopes = fit.mean[:, fit.basis.numbering.places[0]][:, 1:]
        np.add.at(
            sizes,
            self.chart.part_of[: self.chart.n_numeric],
            (slopes**2).mean(axis=0) * fit.rows.points[:, : self.chart.n_numeric].var(axis=0),
        )
        parts = [g for g in self.chart.varying_parts if sizes[g] > MATTERS**2]
        parts = sorted(sorted(parts, key=lambda g: -sizes[g])[:_MOST_JOINED_PARTS])
        if len(parts) > 2 and (terms := self._with_interaction(fit.model.terms, tuple(parts), ())):
            *others, surface = terms
            start = np.append(np.log(np.sqrt(sizes[parts].sum() / 2)), surface.parameters[1:])
            # The surface takes over from the curves, or it would never get going.
            for k, term in enumerate(others):
                if (
                    isinstance(term, Smooth)
                    and len(term.ends) == 1
                    and (g := self.parts(term)[0]) in (inside := self.parts(surface))
                ):
                    if variances[k] > MATTERS**2:
                        start[1 + inside.index(g)] = min(start[1 + inside.index(g)], term.parameters[1] + 0.7)
                    others[k] = term.at(np.append(term.parameters[0] - 1, term.parameters[1:]))
            yield Proposal(("joint",), (*others, surface.at(start)), _JOINT_COST)

    def uneven(self, fit: Fit) -> Iterator[Proposal]:
        """Yield each curve or field with an amplitude that changes from place to place."""
        for k, term in enumerate(fit.model.terms):
            if (
                isinstance(term, Smooth | Multilevel)
                and len(term.ranges) <= _MOST_LEVEL_AXES
                and fit.explained(k) > _SHAPED
            ):
                terms = swapped(fit.model.terms, k, term.made_uneven())
                yield Proposal(("uneven", k), terms, has_same_posterior=True)

    def rougher(self, fit: Fit) -> Iterator[Proposal]:
        """Yield each uneven Gaussian curve or surface with the Matérn kernel, which is less sure of its calm places."""
        for k, term in enumerate(fit.model.terms):
            if isinstance(term, Smooth) and self.specification.kernel is None and term.is_uneven:
                rougher = term.with_kernel(Kernel(MATERN52), _MATERN_WIDENING)
                yield Proposal(("rougher", k), swapped(fit.model.terms, k, rougher), _MATERN_COST)

    def _scanned(self, surfaces: set[tuple[int, ...]], thorough: bool) -> list[tuple[int, ...]]:
        """Return the sets of parts in which to look for detail. Among many inputs, a map's two lie side by side."""
        parts = self.chart.varying_parts
        found = surfaces | {(g,) for g in parts if self.is_free}
        if thorough:
            pairs = combinations(parts, 2) if len(parts) <= _MOST_PAIRED_PARTS else pairwise(parts)
            found = {*pairs, tuple(parts)} - found
        return [each for each in sorted(found) if each and len(self.axes(each)) <= _MOST_LEVEL_AXES]

    def additions(self, terms: tuple[Term, ...], residuals: Residuals, thorough: bool) -> list[Proposal]:
        """Return the detail and the interactions that the residuals call for, the most promising first."""
        found = self._details(terms, residuals, thorough) + self._interactions(terms, residuals, thorough)
        return [proposal for _, proposal in sorted(found, key=lambda pair: -pair[0])]

    def obvious(self, terms: tuple[Term, ...], residuals: Residuals) -> Proposal | None:
        """Return an interaction so strong that the model without it is not worth fitting, if there is one."""
        found = self._interactions(terms, residuals, False)
        is_obvious = any(_OBVIOUS < gain < np.inf for gain, _ in found)
        return max(found, key=lambda pair: pair[0])[1] if is_obvious else None

    def _surfaces(self, terms: tuple[Term, ...]) -> set[tuple[int, ...]]:
        """Return the parts of each curve or field that all levels share."""
        return {
            self.parts(term)
            for term in terms
            if isinstance(term, Smooth | Multilevel) and term.axes.max() < self.chart.n_numeric
        }

    def _details(self, terms: tuple[Term, ...], residuals: Residuals, thorough: bool) -> list[Tested]:
        scanned, found = self._scanned(self._surfaces(terms), thorough), list[Tested]()
        details = run_all(lambda parts: strongest_detail(residuals, self.axes(parts)), scanned)
        for parts, detail in zip(scanned, details, strict=True):
            if detail.z > (_UNMISTAKABLE if thorough else _CLEAR_DETAIL):
                rough = Multilevel.over(
                    self.axes(parts), 0, float(np.clip(detail.sd, 0.01, 2)), 1.5 * detail.scale
                )
                proposal = Proposal(
                    ("detail", parts, detail.scale), (*terms, rough), _DETAIL_COST, detail.scale
                )
                found.append((detail.z**2 / 2, proposal))
        return found

    def _interactions(self, terms: tuple[Term, ...], residuals: Residuals, thorough: bool) -> list[Tested]:
        chart, surfaces, found = self.chart, self._surfaces(terms), list[Tested]()
        groups: list[tuple[int, ...]] = [(g,) for g in chart.varying_parts if self.is_free]
        if (
            len(groups) == 2
            and (whole := tuple(chart.varying_parts)) in surfaces
            and len(self.axes(whole)) == 2
        ):
            groups = [whole]
        category_axes = chart.category_axes if self.is_free else []
        tests = list(interactions(residuals, list(map(self.axes, groups)), category_axes, thorough))
        orders = Counter(len(positions) + len(categories) for _, positions, categories in tests)
        for gain, positions, categories in tests:
            order = len(positions) + len(categories)
            n_tests = sum(n for each, n in orders.items() if each <= order)
            cost = _INTERACTION_COST + np.log(n_tests * max(n_tests / _FEW_TESTS, 1))
            cost += _ORDER_COST * (order - 2)
            parts = tuple(g for k in positions for g in groups[k])
            if gain > max(cost + 1, 0.3) and (changed := self._with_interaction(terms, parts, categories)):
                # A false interaction costs a little width, and a missed one coverage. So the test's gain counts too.
                proposal = Proposal(
                    ("interaction", parts, categories), changed, cost - min(gain / 2, _MOST_CREDIT)
                )
                found.append((gain, proposal))
        sure = [set(positions) for gain, positions, categories in tests if gain > _SURE and not categories]
        if len(sure) > 1 and len(joined := set.union(*sure)) <= _MOST_LEVEL_AXES:
            parts = tuple(g for k in sorted(joined) for g in groups[k])
            if changed := self._with_interaction(terms, parts, ()):  # they would be joined one by one
                found.append((np.inf, Proposal(("interaction", parts, ()), changed)))
        return found

    def _with_interaction(
        self, terms: tuple[Term, ...], parts: tuple[int, ...], categories: tuple[int, ...]
    ) -> tuple[Term, ...]:
        """Return the terms with an interaction, or nothing if they have it. Surfaces that share a part are joined."""
        if categories:
            axes = np.array([*(self.axes(parts) if parts else ()), *categories])
            has_it = any(term.is_sparse and np.array_equal(term.axes, axes) for term in terms)
            if has_it or len(axes) - len(categories) > _MOST_LEVEL_AXES or not self.has_keys_for(axes):
                return ()
            return *terms, self._for_each_level(axes, len(categories))
        surfaces = [
            term
            for term in terms
            if isinstance(term, Smooth) and len(term.ends) > 1 and set(self.parts(term)) & set(parts)
        ]
        if any(set(parts) <= set(self.parts(term)) for term in surfaces):
            return ()
        joined = sorted({*parts, *(g for term in surfaces for g in self.parts(term))})
        if len(joined) > _MOST_JOINED_PARTS:
            return *terms, self._smooth(parts, _SURFACE_AMPLITUDE)
        new = self._smooth(joined, _SURFACE_AMPLITUDE)
        parameters = new.parameters.copy()
        for term in surfaces:
            parameters[0] = max(parameters[0], term.parameters[0])
            parameters[1 + np.searchsorted(joined, self.parts(term))] = term.parameters[
                1 : 1 + len(term.ends)
            ]
        return *(term for term in terms if not any(term is each for each in surfaces)), new.at(parameters)
