"""How much the probability varies between places, before any surface is fitted."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.locations import Data, Locations
from probsurf.data.reductions import total
from probsurf.data.space import Space
from probsurf.runtime.threads import blocks, run_all

_MOST_CELLS = 60_000
_MARGIN = 0.0123456789  # keeps the edges of cells off the round numbers where gridded data lie


def _moments(counts: Array, p: Array) -> Array:
    """Return what the estimate needs from groups of trials. Each entry adds over groups."""
    trials = row_totals(counts)
    if not (seen := trials > 0).all():
        counts, trials = counts[seen], trials[seen]
    scatter = sum(
        ((column - trials * share) ** 2) @ (1 / trials) for column, share in zip(counts.T, p, strict=True)
    )
    return np.array([len(trials), trials.sum(), trials @ trials, scatter / (1 - p @ p)])


def _correlation(moments: Array) -> float:
    """Return the moment estimate plus one standard error, or NaN where few trials share a group."""
    n_groups, trials, squares, scatter = moments
    information = trials - squares / trials - (n_groups - 1)
    if information < max(10, n_groups / 2):
        return np.nan
    return float((max(scatter - (n_groups - 1), 0) + np.sqrt(2 * (n_groups - 1))) / information)


def _totals_by(group: Array, n_groups: int, counts: Array) -> Array:
    return np.column_stack([np.bincount(group, column, n_groups) for column in counts.T])


def correlation_within_places(data: Data, space: Space, n_categories: list[int]) -> float:
    """Return the correlation of two trials at one place: the largest over several sizes of place.

    Places are locations, categories, and cells of the box in thirds, ninths and so on, because labels have
    one trial to a location. Where nothing can be told, the answer is 1, which gives the widest prior.
    """
    trials, lines = data.totals.sum(), space.coordinates("line") + space.coordinates("log")
    if trials == 0 or data.totals.max() == trials:
        return 1.0
    p = data.totals / trials
    depth = int(np.log(min(_MOST_CELLS, 30 * len(data))) / np.log(3) / len(lines)) if lines else 0
    side, n_cells = 3**depth, 3 ** (depth * len(lines))

    def tabulate(part: Locations) -> list[Array]:
        cell = np.zeros(len(part), np.intp)
        for j in lines:
            place = (part.points[:, j] + _MARGIN) * (side / (1 + 2 * _MARGIN))
            cell = cell * side + np.clip(place, 0, side - 1, out=place).astype(np.intp)
        codes = zip(space.coordinates("category"), n_categories, strict=True)
        by_category = [_totals_by(part.points[:, j].astype(np.intp), n, part.counts) for j, n in codes]
        return [_moments(part.counts, p), _totals_by(cell, n_cells, part.counts), *by_category]

    def add(pieces: list[list[Array]]) -> list[Array]:
        return [total(each) for each in zip(*pieces, strict=True)]

    def in_blocks(part: Locations) -> list[Array]:
        return add(
            run_all(lambda rows: tabulate(part.take(rows)), blocks(len(part), max(1 << 17, 2 * n_cells)))
        )

    by_location, cells, *tables = data.reduce(in_blocks, add)
    for level in range(depth, 0, -1):
        tables.append(cells)
        thirds = cells.reshape(*[3 ** (level - 1), 3] * len(lines), len(p))
        cells = thirds.sum(axis=tuple(range(1, 2 * len(lines), 2))).reshape(-1, len(p))
    estimates = [_correlation(by_location), *(_correlation(_moments(table, p)) for table in tables)]
    return min(max((rho for rho in estimates if not np.isnan(rho)), default=1.0), 1.0)
