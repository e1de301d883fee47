"""The search for the model with the greatest evidence, on a summary of the data that grows with the detail found."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.reductions import one_of_each
from probsurf.latent.climb import Peak, Start, climb
from probsurf.latent.evidence import Fit, Model
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.proposals import additions, reshaping
from probsurf.latent.proposals.base import Proposal
from probsurf.latent.proposals.factors import factors
from probsurf.latent.proposals.niches import niches
from probsurf.latent.proposals.screening import Residuals
from probsurf.latent.proposals.stretches import stretches
from probsurf.latent.regression import regression, true_log_odds
from probsurf.latent.rows import Rows, overall_log_odds
from probsurf.latent.sites import Normal
from probsurf.latent.specification import Specification
from probsurf.latent.structure import Structure
from probsurf.latent.summaries import Summaries
from probsurf.latent.surface import mean_log_odds
from probsurf.latent.terms import Coefficients, Multilevel, Slopes
from probsurf.latent.terms.mesh import Free
from probsurf.sums import Placement

# A summary is too small once its rows' mean leverage passes these. A box may be fitted closely; a sample leaves out
# rows that would show finer detail.
_POOLED_LEVERAGE, _ROUGH_LEVERAGE, _SAMPLED_LEVERAGE = 0.3, 0.08, 0.04
_ROUGHLY = 12  # times the final tolerance, while models are being compared
_FIRST_VARIANCE = 0.15  # the posterior variance that the first basis is chosen for: a usual survey's
_NEAR = 0.1  # an expected gain, for each degree of freedom, under which the leverage is about right
_REPLICATED = 1.5  # rows for each level or cell, from which their scatter shows the dispersion
_LARGE_DISPERSION = 0.05  # from which it may be standing in for a steep edge
_NOTABLE_EXCESS = 0.1  # of a count's variance, in clusters of ten or more
_IDLE = 0.3  # degrees of freedom
_FILLED = 0.25  # of a table's cells
# A field is rough under this ν, with this share of its posterior variance left out.
_ROUGH, _FINE_DETAIL = 1.5, 0.15
_MOST_ADDITIONS, _TRIED_AT_ONCE, _MOST_STRETCHES = 16, 3, 3  # these bound the time
# New coefficients of unevenness bring at most the first multiple of Newton's expected gain, and usually the second.
# On few rows a trial is cheap, so it is made if it could succeed. On more, it is made if it is likely to.
_MOST_GAIN, _USUAL_GAIN, _FEW_ROWS = 1.3, 0.6, 1200


def _excess_leverage(fit: Fit) -> float:
    """Return the rows' mean leverage over what their kind of summary may have.

    Detail too fine for the boxes counts towards their leverage. A rough field has much of its variance in such
    detail, which must be seen to be measured, so its boxes are held to a stricter standard.
    """
    leverage, rows = 1 - fit.freedom.mean(axis=0), fit.rows
    if not rows.side:
        return float(leverage.mean() / _SAMPLED_LEVERAGE) if rows.share < 1 else 0.0
    shares = rows.trials / rows.trials.sum()
    is_rough = any(isinstance(term, Multilevel) and term.smoothness < _ROUGH for term in fit.model.terms)
    is_rough &= fit.noise @ shares > _FINE_DETAIL * fit.resolved.variance.mean(axis=0) @ shares
    leverage += fit.noise * fit.weights.mean(axis=0)
    return float(leverage @ shares / (_ROUGH_LEVERAGE if is_rough else _POOLED_LEVERAGE))


def _residuals(rows: Rows, likelihood: Likelihood, log_odds: Array) -> Residuals:
    """Return the residuals of rows from given log odds."""
    return Residuals(rows.points, *likelihood.score(rows, log_odds), rows.side)


def _own_residuals(fit: Fit) -> Residuals:
    """Return the residuals of a fit's own rows."""
    return Residuals(fit.rows.points, fit.residual, fit.weights * fit.freedom, fit.rows.side)


@dataclass
class Search:
    """The search in one chart. `tried` names the proposals so far."""

    summaries: Summaries
    specification: Specification
    placement: Placement
    tried: set[tuple] = field(default_factory=set)

    @cached_property
    def _offset(self) -> Array:
        if self.summaries.may_pool:
            return overall_log_odds(self.summaries.data.totals)
        return true_log_odds(self.summaries.screened, self.specification.recording)

    @cached_property
    def _structure(self) -> Structure:
        return Structure(
            self.summaries.chart, self.specification, len(self._offset), self.summaries.category_sizes
        )

    @cached_property
    def _is_table(self) -> bool:
        """Whether the inputs are categories and flags alone, with about one row for most of their combinations."""
        rows, chart = self.summaries.screened, self.summaries.chart
        flags = [chart.axes[g] for g in chart.varying_parts]
        if not all(len(axes) == 1 and len(np.unique(rows.points[:, axes])) == 2 for axes in flags):
            return False
        n_cells, sizes = len(one_of_each(rows.points)), [*self.summaries.category_sizes, *[2] * len(flags)]
        return bool(sizes and _FILLED * np.prod(sizes, dtype=float) < n_cells > len(rows) / _REPLICATED)

    def _first_likelihood(self) -> Likelihood:
        """Return the likelihood, with no dispersion if it could not be told from the categories' effects.

        With one row for each hospital, what sets a hospital apart is what the user asks about, and not noise.
        """
        rows, held, terms = self.summaries.screened, self.specification.dispersion, self.specification.terms
        if not len((likelihood := Likelihood.of(rows, held)).parameters):
            return likelihood
        chart, sizes = self.summaries.chart, self.summaries.category_sizes
        n_levels = [
            n for g, n in enumerate(sizes, len(chart.numeric_parts)) if terms is None or (g,) in terms
        ]
        if (terms is None and self._is_table) or len(self.summaries.data) < _REPLICATED * max(
            n_levels, default=1
        ):
            return Likelihood(np.empty(0))
        return likelihood

    def _climb(self, model: Model, start: Start) -> Peak:
        """Climb roughly, and only until it is clear that the rows are too few."""
        can_grow = self.summaries.can_grow(start.usage.rows)

        def has_too_few_rows(peak: Peak) -> bool:
            is_near = peak.expected_gain < _NEAR * peak.fit.degrees_of_freedom
            return can_grow and is_near and _excess_leverage(peak.fit) > 1.2

        return climb(model, start, self.placement, has_too_few_rows, tolerance=_ROUGHLY)

    def _first_climb(self, model: Model, start: Start) -> Peak:
        """Climb from the first model or, if its first round shows an obvious interaction, from the one with that."""
        if not self._structure.is_free or len(model.terms) <= 2:
            return self._climb(model, start)
        first = climb(model, start, self.placement, lambda _: True)
        fit = first.fit
        if proposal := additions.obvious(self._structure, fit.model.terms, _own_residuals(fit)):
            self.tried.add(proposal.name)
            return self._climb(replace(fit.model, terms=proposal.terms), Start.after(fit))
        return self._climb(fit.model, replace(start, basis=fit.basis, peak=first))

    def first_peak(self, rows: Rows, *, in_full: bool = False) -> Peak:
        """Return the peak of the first model on some rows."""
        slopes = Slopes.over(self.summaries.chart.box, self.summaries.some)
        likelihood = replace(self._first_likelihood(), recording=self.specification.recording)
        slopes, trend = regression(slopes, rows, self._offset, self.specification.recording)
        others = self._structure.first_terms(_residuals(rows, likelihood, trend), self._is_table)
        slopes = slopes.only(self._structure.sloping_axes)
        if linear := self.specification.linear:
            others = *others, Coefficients.over(self._structure.axes(linear), self.summaries.some)
        model = Model(self._offset, (slopes, *others, *map(Free.over, self.specification.meshes)), likelihood)
        start = Start.from_guess(rows, model, Normal(trend, np.ones(trend.shape)), _FIRST_VARIANCE)
        return (
            climb(model, start, self.placement, tolerance=_ROUGHLY)
            if in_full
            else self._first_climb(model, start)
        )

    def moved(self, peak: Peak, rows: Rows) -> Peak:
        """Return the peak on other rows."""
        fit, variance = peak.fit, float(np.median(peak.fit.usage.variance))
        guess = Normal(
            mean_log_odds(fit, rows.points, self.placement), np.full(rows.successes.shape, variance)
        )
        return self._climb(fit.model, Start.from_guess(rows, fit.model, guess, variance))

    def _resolved(self, peak: Peak) -> Peak:
        """Return the peak on a summary that is large enough."""
        while (excess := _excess_leverage(peak.fit)) > 1 and self.summaries.can_grow(peak.fit.rows):
            peak = self.moved(peak, self.summaries.after(peak.fit.rows, 1 + (excess > 3)))
        return peak

    def _better(self, peak: Peak, proposals: Iterable[Proposal]) -> Peak | None:
        """Return the peak of the first proposal that is better. Detail that needs more rows is first given those."""
        for proposal in proposals:
            if proposal.name in self.tried:
                continue
            if peak.fit.rows.side > proposal.scale and self.summaries.can_grow(peak.fit.rows):
                return self._resolved(
                    self.moved(peak, self.summaries.resolving(peak.fit.rows, proposal.scale))
                )
            self.tried.add(proposal.name)
            if other := self._tried(peak, proposal):
                return self._resolved(other)
        return None

    def _tried(self, peak: Peak, proposal: Proposal) -> Peak | None:
        """Return a proposal's peak, if that is higher by its cost."""
        model, rival = replace(peak.fit.model, terms=proposal.terms), peak.height + proposal.cost
        start = Start.after(peak.fit)
        if proposal.has_same_posterior:  # then its derivatives come with no new factor
            first = Peak.of(replace(peak.fit, model=model))
            multiple = _MOST_GAIN if len(peak.fit.rows) <= _FEW_ROWS else _USUAL_GAIN
            if first.log_marginal + multiple * first.expected_gain < rival:
                return None
            start = Start.at(first)
        other = climb(
            model, start, self.placement, lambda each: each.upper_estimate < rival, tolerance=_ROUGHLY
        )
        # A climb that went on a little further is no reason to keep a term that does nothing.
        is_idle = (
            len(model.terms) > len(peak.fit.model.terms) and other.fit.explained(len(model.terms) - 1) < _IDLE
        )
        return other if other.height > rival and not is_idle else None

    def _with_edges(self, peak: Peak) -> Peak:
        """Return the higher of two peaks where most rows are all or none: large dispersion, or steep edges.

        The second is reached by way of the binomial model.
        """
        rows, model = peak.fit.rows, peak.fit.model
        is_saturated = np.minimum(rows.successes, rows.failures)[:, rows.trials > 1] == 0
        is_large = len(model.likelihood.parameters) and model.likelihood.dispersion > _LARGE_DISPERSION
        if not is_large or is_saturated.mean() < 0.5:
            return peak
        other = peak
        for likelihood in Likelihood(np.empty(0)), Likelihood.dispersed(model.likelihood.usual_cluster):
            model = replace(
                other.fit.model, likelihood=replace(likelihood, recording=model.likelihood.recording)
            )
            other = climb(model, Start.after(other.fit), self.placement, tolerance=_ROUGHLY)
        return max(peak, other, key=lambda each: each.height)

    def _additions(self, fit: Fit) -> Iterator[Proposal]:
        """Yield the best few proposals of the usual tests, and then those of the thorough ones."""
        rows, likelihood = self.summaries.screened, fit.model.likelihood
        if len(rows) <= len(fit.rows):
            residuals = _own_residuals(fit)
        else:
            residuals = _residuals(rows, likelihood, mean_log_odds(fit, rows.points, self.placement))
        # Whatever the terms miss passes for dispersion. So if that could be seen, and is not, little is missed.
        excess = np.mean(likelihood.design_effect(rows.cluster)) - 1
        may_miss = not len(likelihood.parameters) or excess > _NOTABLE_EXCESS * min(
            1, rows.cluster.mean() / 10
        )
        for thorough in [False] + [True] * bool(
            may_miss and self._structure.is_free and len(self.summaries.chart.axes) > 1
        ):
            found = additions.additions(self._structure, fit.model.terms, residuals, thorough)
            yield from [each for each in found if each.name not in self.tried][:_TRIED_AT_ONCE]

    def _improved(self, peak: Peak, proposals: Callable[[Fit], Iterable[Proposal]], most: int) -> Peak:
        """Return the peak once no proposal is better, or after `most` changes."""
        for _ in range(most):
            if not (better := self._better(peak, proposals(peak.fit))):
                break
            peak = better
        return peak

    def best_peak(self, peak: Peak) -> Peak:
        """Return the peak of the best model found from a first one."""
        structure, n_terms = self._structure, len(peak.fit.model.terms)
        peak = self._resolved(self._improved(peak, partial(reshaping.smoother, structure), n_terms))
        peak = self._with_edges(peak)
        peak = self._improved(peak, partial(reshaping.additive, structure), int(structure.is_free))
        peak = self._improved(peak, partial(stretches, structure, self.placement), _MOST_STRETCHES)
        peak = self._improved(peak, self._additions, _MOST_ADDITIONS)
        peak = self._improved(peak, factors, _MOST_ADDITIONS)
        peak = self._improved(peak, reshaping.detailed, _MOST_ADDITIONS)
        peak = self._improved(peak, partial(niches, structure.chart), 1)
        peak = self._improved(peak, partial(reshaping.joint, structure), int(structure.is_free))
        peak = self._improved(peak, reshaping.uneven, _MOST_ADDITIONS)
        peak = self._improved(peak, partial(reshaping.rougher, structure), _MOST_ADDITIONS)
        return climb(peak.fit.model, Start.at(peak), self.placement)
