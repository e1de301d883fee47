"""The posterior of the quantities that a regression would report: slopes, and the levels of categories."""

from collections.abc import Iterator

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.surface import Surface
from probsurf.latent.terms import Coefficients
from probsurf.sums import Placement

# A level's coefficient is averaged over up to so many points in all, and rows.
_POINTS, _MOST_ROWS = 4000, 200


def _linear(chart: Chart, surface: Surface) -> Iterator[tuple[int, int, float]]:
    """Yield each linear part, its weight, and the factor from that to the log odds for one unit of the input."""
    for term, place in zip(surface.model.terms, surface.numbering.places, strict=True):
        if isinstance(term, Coefficients):
            assert isinstance(place, slice)
            for j, g in enumerate(chart.part_of[term.axes].tolist()):
                yield g, place.start + j, 1 / (term.basis[1, j] * chart.unit(g))


def linear_slopes(chart: Chart, surface: Surface) -> dict[int, tuple[Array, Array]]:
    """Return the mean and the sd of each linear part's slope, for each latent class."""
    found = {}
    for g, weight, factor in _linear(chart, surface):
        pick = surface.picks(np.array([weight]))
        variance = np.array([np.sum(each.forward(pick.copy()) ** 2) for each in surface.factors])
        variance += np.sum(surface.shifts[:, weight] ** 2, axis=1)
        found[g] = factor * surface.mean[:, weight], factor * np.sqrt(variance)
    return found


def at_each_level(rows: Array, axis: int, n_levels: int) -> tuple[Array, int]:
    """Return some of the rows with a category set to each level in turn, and how many each level has."""
    n_rows = min(int(np.clip(_POINTS // n_levels, 1, _MOST_ROWS)), len(rows))
    points = np.tile(rows[np.linspace(0, len(rows) - 1, n_rows).astype(int)], (n_levels, 1))
    points[:, axis] = np.arange(n_levels).repeat(n_rows)
    return points, n_rows


def coefficient_draws(
    chart: Chart,
    surface: Surface,
    levels: dict[int, int],
    rows: Array,
    n_draws: int,
    rng: np.random.Generator,
    placement: Placement,
) -> Array:
    """Return the slopes and then the levels, ``(coefficients, latent classes, 1 + draws)``. The mean comes first.

    `levels` has the number of levels of each category, by its part. A level's coefficient is its log odds less the
    first level's, averaged over some `rows` if the category interacts.
    """
    n_latent, terms = len(surface.mean), list(zip(surface.model.terms, surface.numbering.places, strict=True))
    deviations = surface.deviations(n_draws, rng).reshape(-1, n_latent, n_draws)
    weights = surface.mean.T[..., None] + np.dstack([np.zeros(surface.mean.T.shape), deviations])
    found = [factor * weights[weight][None] for _, weight, factor in _linear(chart, surface)]
    for g, n_levels in levels.items():
        (axis,), values = chart.axes[g], np.zeros((n_levels, n_latent, 1 + n_draws))
        for term, place in (pair for pair in terms if axis in pair[0].axes):
            points, n_rows = at_each_level(rows if len(term.axes) > 1 else rows[:1], axis, n_levels)
            own = term.combine(points, placement, weights[place].reshape(-1, values[0].size))
            values += own.reshape(n_levels, n_rows, *values.shape[1:]).mean(axis=1)
            left_out = term.noise_draws(n_latent * n_draws, rng)(points)
            values[..., 1:] += left_out.reshape(n_levels, n_rows, n_latent, n_draws).mean(axis=1)
        found.append(values - values[0])
    return np.concatenate(found)
