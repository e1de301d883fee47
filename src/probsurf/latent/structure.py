"""Making terms over the inputs: those that a model starts with, and interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.proposals.screening import Residuals, strongest_detail
from probsurf.latent.specification import Specification
from probsurf.latent.terms import Effects, Multilevel, Polynomials, Smooth, Term
from probsurf.latent.terms.splines import KEY_BITS
from probsurf.sums.kernels import GAUSSIAN, Kernel

_MOST_CENTRES = (60, 250, 400)  # by the number of inputs; levels take over from there
SURFACE_AMPLITUDE, CURVE_AMPLITUDE = 0.6, 0.4  # what the prior expects, in log odds
MOST_LEVEL_AXES = 3  # a point has 3 or 4 splines along each, in every level
MOST_JOINED_PARTS = 8  # a few hundred centres cannot fill more dimensions
_MANY_LEVELS = 10  # fewer can each have splines at little cost
CLEAR_DETAIL = 4.0  # standard errors
# The score test sees one scale of a field, whose sd and range are about these multiples of that scale's.
_WHOLE_SD, _WHOLE_RANGE = 1.3, 1.6
_UNCLEAR_FIELD, _LEVELS_FIELD = (0.5, 0.4), (0.3, 0.4)  # a first sd and range, where nothing suggests others
_GROWTH_ROOM = 2  # a category may gain levels before the model is tuned again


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

    def smooth(self, parts: Sequence[int], usual_amplitude: float) -> Smooth:
        """Return a smooth curve or surface over some parts."""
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
        elif not is_field or len(axes) > MOST_LEVEL_AXES:
            yield self.smooth(numeric, SURFACE_AMPLITUDE if is_field else CURVE_AMPLITUDE)
        elif (detail := strongest_detail(residuals, axes)).z > CLEAR_DETAIL:
            sd = np.clip(max(_WHOLE_SD * detail.sd, residuals.excess_sd), 0.2, 2)
            yield Multilevel.over(axes, 0, sd, _WHOLE_RANGE * detail.scale)
        else:
            yield Multilevel.over(axes, 0, *_UNCLEAR_FIELD)

    def _for_each_level(self, axes: Array, n_categories: int) -> Term:
        numeric, categories = np.split(axes, [-n_categories])
        if not len(numeric):
            return Effects.over(axes)
        n_levels = np.prod([float(self.category_sizes[axis - self.chart.n_numeric]) for axis in categories])
        if n_levels < _MANY_LEVELS or len(numeric) > MOST_LEVEL_AXES:
            return Multilevel.over(axes, n_categories, *_LEVELS_FIELD)
        return Polynomials.over(self.chart.box[numeric], axes)

    def first_terms(self, residuals: Residuals, is_table: bool) -> tuple[Term, ...]:
        """Return the user's terms, or the usual ones."""
        groups = (
            self._usual_groups(is_table) if self.specification.terms is None else self.specification.terms
        )
        return tuple(term for parts in groups for term in self._first_term(parts, residuals))

    def with_interaction(
        self, terms: tuple[Term, ...], parts: tuple[int, ...], categories: tuple[int, ...]
    ) -> tuple[Term, ...]:
        """Return the terms with an interaction, or nothing if they have it. Surfaces that share a part are joined."""
        if categories:
            axes = np.array([*(self.axes(parts) if parts else ()), *categories])
            has_it = any(term.is_sparse and np.array_equal(term.axes, axes) for term in terms)
            if has_it or len(axes) - len(categories) > MOST_LEVEL_AXES or not self.has_keys_for(axes):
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
        if len(joined) > MOST_JOINED_PARTS:
            return *terms, self.smooth(parts, SURFACE_AMPLITUDE)
        new = self.smooth(joined, SURFACE_AMPLITUDE)
        parameters = new.parameters.copy()
        for term in surfaces:
            parameters[0] = max(parameters[0], term.parameters[0])
            parameters[1 + np.searchsorted(joined, self.parts(term))] = term.parameters[
                1 : 1 + len(term.ends)
            ]
        return *(term for term in terms if not any(term is each for each in surfaces)), new.at(parameters)
