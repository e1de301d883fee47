"""From data to a fitted model."""

from collections.abc import Sequence

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Data, Locations
from probsurf.data.samples import sample
from probsurf.data.space import Part
from probsurf.latent.averaging import averaged, with_cautious_amplitudes
from probsurf.latent.chart import Chart
from probsurf.latent.climb import Peak, Start, climb
from probsurf.latent.completion import complete
from probsurf.latent.description import describe
from probsurf.latent.fitted import Calibrated
from probsurf.latent.limits import Limits, with_limits_learned
from probsurf.latent.neighbourhoods import neighbourhoods
from probsurf.latent.search import Search
from probsurf.latent.specification import Specification
from probsurf.latent.summaries import Summaries
from probsurf.posterior.recording import Recording
from probsurf.sums import Placement

_WARP_LOG_ODDS = 1.0  # a warp is proposed only for very uneven inputs, where the plain chart hides detail
_CLEAR_RISE = 2.0  # standard errors; a quarter more data of the same kind moves an estimate by half of one
_CHARTED = 12_000  # rows, from which the chart and the boxes' sides are judged


def some_inputs(data: Data) -> Array:
    """Return the inputs of a sample of the rows."""
    return sample(data, _CHARTED).locations.x


def is_direct(data: Data, recording: Recording) -> bool:
    """Say whether each trial records the probability itself, with no pools and no test errors."""
    return recording.is_perfect and not (isinstance(data, Locations) and data.exposure is not None)


def summaries_in_charts(
    data: Data,
    parts: tuple[Part, ...],
    category_sizes: Sequence[int],
    specification: Specification,
    may_pool: bool,
) -> list[Summaries]:
    """Return the data's summaries in the plain chart, and in any warped one."""
    x = some_inputs(data)
    charts = Chart.candidates(parts, x, specification.linear, dict(specification.monotone))
    return [Summaries(data, chart, chart.points(x), tuple(category_sizes), may_pool) for chart in charts]


def calibrate(
    data: Data,
    parts: tuple[Part, ...],
    category_sizes: Sequence[int],
    specification: Specification,
    placement: Placement,
) -> Calibrated:
    """Choose the chart and the terms, learn the hyperparameters, and fit the data."""
    candidates = summaries_in_charts(
        data, parts, category_sizes, specification, is_direct(data, specification.recording)
    )
    searches = [Search(each, specification, placement) for each in candidates]
    if len(searches) == 1:
        search = searches[0]
        peak = search.first_peak(search.summaries.first)
    else:  # boxes differ from chart to chart, so the charts are compared on one sample
        peaks = [each.first_peak(each.summaries.first_sample, in_full=True) for each in searches]
        is_warped = int(peaks[1].height + _WARP_LOG_ODDS > peaks[0].height)
        search, peak = searches[is_warped], peaks[is_warped]
        if search.summaries.first.side and peak.fit.rows.share < 1:
            peak = search.moved(peak, search.summaries.first)
    peak = search.best_peak(with_limits_learned(peak, placement)[0])
    peak, limits = with_limits_learned(peak, placement)
    return _finished(with_cautious_amplitudes(peak, placement), search.summaries, placement, limits=limits)


def _untuned(
    old: Calibrated, data: Data, category_sizes: Sequence[int], placement: Placement
) -> tuple[Peak, Summaries]:
    summaries = Summaries(
        data,
        old.chart,
        old.chart.points(some_inputs(data)),
        tuple(category_sizes),
        is_direct(data, old.surface.model.likelihood.recording),
    )
    rows = summaries.first
    while len(rows) < old.n_summary_rows / 2 and summaries.can_grow(rows):
        rows = summaries.after(rows)
    guess, model = old.surface.log_odds(rows.points, placement), old.surface.model
    start = Start.from_guess(rows, model, guess, float(np.median(guess.variance)))
    return climb(model, start, placement, tunes=False), summaries


def refit(old: Calibrated, data: Data, category_sizes: Sequence[int], placement: Placement) -> Calibrated:
    """Fit other data with the same chart, terms and hyperparameters."""
    return _finished(*_untuned(old, data, category_sizes, placement), placement, old.converged)


def update(
    old: Calibrated, data: Data, category_sizes: Sequence[int], placement: Placement
) -> Calibrated | None:
    """Return `refit`, or None if the data call for a clearly larger amplitude or dispersion.

    A floor or a ceiling that is learned always calls for tuning.
    """
    if old.surface.model.likelihood.recording.priors:
        return None
    peak, summaries = _untuned(old, data, category_sizes, placement)
    rise = np.maximum(peak.slope, 0) * (peak.fit.model.hyperprior.power > 0)
    if np.max(rise / np.sqrt(peak.curvature.diagonal()), initial=0) > _CLEAR_RISE:
        return None
    return _finished(peak, summaries, placement, old.converged)


def _finished(
    peak: Peak,
    summaries: Summaries,
    placement: Placement,
    was_converged: bool = True,
    limits: Limits | None = None,
) -> Calibrated:
    surface, converged = complete(peak, limits, summaries, placement)
    surface, chart, rows = averaged(surface, peak), summaries.chart, peak.fit.rows
    findings = describe(chart, surface, rows, placement)
    nearby = neighbourhoods(chart, findings, summaries.screened.points)
    return Calibrated(chart, surface, findings, nearby, len(rows), converged and was_converged)
