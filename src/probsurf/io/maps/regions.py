"""Averages over regions' outlines, weighted by a raster of population or by area.

The mean comes from every cell. The draws come from two independent samples of each large region's cells. The
covariance of their two averages estimates the region's posterior variance, and the draws are shrunk to it.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array, generator, show, whole
from probsurf.decisions.averages import Average, shares_of
from probsurf.decisions.effects import recentred, systematic_sample
from probsurf.decisions.estimates import check_size
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.io.maps.grids import Grid, Layer, Window, opened, shape_of
from probsurf.io.maps.outlines import WRITTEN, Outlines, Overlay
from probsurf.io.maps.scene import Scene
from probsurf.io.maps.systems import ground_areas
from probsurf.io.tables.writing import StrPath, apart_from, check_output, write_columns
from probsurf.runtime.progress import progress

_DRAWN_IN_ALL = 20_000  # cells in one sample of all the regions, shared evenly among them
_FEWEST_DRAWN, _MOST_DRAWN = 100, 2000  # limits on one region's share of those
_MOST_PARTS = (
    32  # of a sample before they are thinned to one, so that memory does not grow with a region's size
)
_PLAIN_SIDE = 600  # cells, where no raster sets a grid
_MOST_SUBDIVISION = 8  # parts along each side of a weight's cell, where the covariates are finer
_MOST_SUBDIVIDED = 2e7  # cells that the regions may have after that
_KEPT_NOISE = 0.1  # share of the sampling variance that is left in, because its estimate is itself noisy
NOTABLE_GAP = 0.05  # of a region's weight


class RegionAverages(Average):
    """The `Average` over each region.

    Attributes
    ----------
    weight : ndarray
        Each region's total of the weights, such as its population. With no weights, a multiple of its area.
    missing_share : ndarray
        How much of that is in cells that lack an input, and so is not in the average. A part of a region that is
        off the rasters counts by its area.
    """

    def __init__(
        self, found: Average, outlines: Outlines, key: str, weight: Array, missing_share: Array
    ) -> None:
        super().__init__(found.view, key, found.names, found.mean, found.draws, found.extrapolated_share)
        self.outlines, self.weight, self.missing_share = outlines, weight, missing_share

    def columns(
        self, level: float = 0.95, exceed: Sequence[float] = (), trials: Any = None, exposure: Any = None
    ) -> dict[str, Array]:
        """Return the columns of an `Average`, and then ``weight`` and ``missing_share``."""
        added = {"weight": self.weight, "missing_share": self.missing_share}
        return apart_from(super().columns(level, exceed, trials, exposure), added) | added

    def write(self, output: StrPath | None = None, level: float = 0.95, exceed: Sequence[float] = ()) -> None:
        """Write `columns` as a table or, to .geojson or .gpkg, with the outlines."""
        check_output(output, [self.outlines.path])
        if output is not None and Path(output).suffix.lower() in WRITTEN:
            self.outlines.write(output, self.columns(level, exceed))
        else:
            write_columns(self.columns(level, exceed), output)


@dataclass(frozen=True)
class _Weights:
    """The `grid` to average over. A `layer`'s every cell is shared evenly among `n` × `n` of it, so no one is lost."""

    grid: Grid
    layer: Layer | None = None
    n: int = 1

    @classmethod
    def choose(cls, scene: Scene, layer: Layer | None, outlines: Outlines) -> "_Weights":
        """Take the weights' grid, or the first raster's, or else a plain one around the outlines."""
        if layer:
            across = max((each.grid.cells_across(layer.grid) for each in scene.layers.values()), default=1)
            n_cells = Overlay(outlines, layer.grid).areas.sum() + 1
            most = np.clip(np.sqrt(_MOST_SUBDIVIDED / n_cells), 1, _MOST_SUBDIVISION)
            n = int(np.clip(np.rint(across), 1, most))
            return cls(layer.grid.subdivided(n), layer, n)
        if scene.layers:
            return cls(next(iter(scene.layers.values())).grid)
        training = scene.model.training_
        outlines = outlines.to(training.crs).around(training.space.box[scene.place[:1] or 0].mean())
        return cls(Grid.north_up(outlines.crs, outlines.box, _PLAIN_SIDE, _PLAIN_SIDE))

    def within(self, window: Window) -> Array:
        """Return the weight of each of a window's cells."""
        if not self.layer:
            return ground_areas(self.grid.centres(window), self.grid.crs)
        rows, columns = (np.arange(each.start, each.stop) // self.n for each in window)
        block = np.nan_to_num(
            self.layer.read((slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)))
        )
        return block[np.ix_(rows - rows[0], columns - columns[0])].ravel() / self.n**2


class _Tally:
    """Each region's sums over its cells, and its two samples of them."""

    def __init__(self, model: DecidingEstimator, n_regions: int, rng: np.random.Generator) -> None:
        self._model, self._rng = model, rng
        self._most = int(np.clip(_DRAWN_IN_ALL / n_regions, _FEWEST_DRAWN, _MOST_DRAWN))
        self.weight, self.known, self.extrapolated = np.zeros((3, n_regions))
        self.sums = np.zeros((n_regions, *([len(model.classes_)] if model.view().positive is None else [])))
        self._samples: list[list[list[Array]]] = [[[], []] for _ in range(n_regions)]

    def _thinned(self, rows: Array) -> Array:
        """Return a sample of rows, whose last column is their weight, that stands for them all."""
        if len(rows) <= self._most:
            return rows
        picked, shares = systematic_sample(rows[:, -1] / rows[:, -1].sum(), self._most, self._rng.random())
        return np.column_stack([rows[picked, :-1], shares * rows[:, -1].sum()])

    def add(self, pieces: list[tuple[int, Array, Array]], cells: Array, x: Array) -> None:
        """Add regions' weights in some cells of a window, given the inputs of those `cells` that have them."""
        posterior = self._model.posterior_at(x, self._model.view()) if len(x) else None
        for region, own, weights in pieces:
            self.weight[region] += weights.sum()
            if posterior is None:
                continue
            rows = np.minimum(np.searchsorted(cells, own), len(cells) - 1)
            rows, weights = rows[kept := (cells[rows] == own) & (weights > 0)], weights[kept]
            self.known[region] += weights.sum()
            self.sums[region] += weights @ posterior.mean[rows]
            self.extrapolated[region] += weights @ posterior.extrapolated[rows]
            weighted = np.column_stack([x[rows], weights])
            for sample in self._samples[region]:
                sample.append(self._thinned(weighted))
                if len(sample) > _MOST_PARTS:
                    sample[:] = [self._thinned(np.vstack(sample))]

    def average(self, kept: Array, names: Array, n_draws: int, rng: np.random.Generator) -> Average:
        """Return the posterior of the `kept` regions' averages."""
        samples = [self._thinned(np.vstack(each)) for region in kept for each in self._samples[region]]
        rows, group = np.vstack(samples), np.arange(len(samples)).repeat(list(map(len, samples)))
        shares, view = shares_of(rows[:, -1], group, len(samples)), self._model.view()
        both = self._model.average_at(rows[:, :-1].copy(), names.repeat(2), shares, view, n_draws, rng)
        first, second = (both.draws[:, k::2] - both.draws[:, k::2].mean(axis=0) for k in (0, 1))
        # Cov(first, second) / Var((first + second) / 2): the share of the variance that is not sampling noise.
        reliability = 4 * (first * second).sum(axis=0) / (((first + second) ** 2).sum(axis=0) + 1e-300)
        shrinkage = 1 - np.sqrt(_KEPT_NOISE + (1 - _KEPT_NOISE) * np.clip(reliability, 0, 1))
        draws, mean = (both.draws[:, ::2] + both.draws[:, 1::2]) / 2, (self.sums[kept].T / self.known[kept]).T
        draws = recentred(
            draws - shrinkage * (first + second) / 2, (both.mean[::2] + both.mean[1::2]) / 2, mean
        )
        return Average(view, "group", names, mean, draws, self.extrapolated[kept] / self.known[kept])


def _pieces(
    overlay: Overlay, weights: _Weights, window: Window, areas: Array
) -> Iterator[tuple[int, Array, Array]]:
    """Yield each region's cells in a window, and its weight in each. Their number is added to its one of `areas`."""
    if shares := list(overlay.shares(window)):
        values = weights.within(window)
        for region, cells, share in shares:
            if weights.layer and (least := values[cells].min()) < 0:
                raise ValueError(
                    f"{weights.layer.name} has the weight {least:g}. If that means no data, mark it so in the file."
                )
            areas[region] += share.sum()
            yield region, cells, values[cells] * share


def _listed(names: Array) -> str:
    return ", ".join(map(show, names[:8])) + f", and {len(names) - 8:,} more" * (len(names) > 8)


def average_regions(
    model: DecidingEstimator,
    regions: Any,
    by: str | None = None,
    *,
    rasters: Mapping[str, StrPath] | None = None,
    weights: StrPath | None = None,
    at: Mapping[Any, Any] | None = None,
    n_draws: int = 2000,
    random_state: Any = 0,
    drop_missing: bool = False,
    extrapolate: bool = False,
) -> RegionAverages:
    """Return the posterior of the mean probability in each region. A cell counts by the share of it that is inside.

    Parameters
    ----------
    regions : path or GeoDataFrame
        Outlines in any coordinate system: a GeoPackage, GeoJSON or a shapefile. ``file.gpkg:name`` picks a layer.
    by : str, optional
        The attribute that names the regions. Without it they are all one.
    rasters, at, extrapolate
        As for `predict_raster`.
    weights : path, optional
        A GeoTIFF of counts in each cell, such as of people. By default cells count by their area.
    drop_missing : bool
        Whether to leave out, and not refuse, regions that have no weight or no inputs.
    """
    outlines, rng = Outlines.read(regions, by), generator(random_state)
    check_size(len(outlines.names), 2 * whole(n_draws, "n_draws", 2) * (len(model.classes_) - 1), "regions")
    with Scene.of(model, rasters, at) as scene, opened({} if weights is None else {0: weights}) as counted:
        if outlines.crs is None:
            systems = [each.grid.crs for each in (*scene.layers.values(), *counted.values())]
            outlines = outlines.to(next(filter(None, systems), model.training_.crs))
        on_grid = np.zeros(len(outlines.names))
        population = _Weights.choose(scene, counted.get(0), outlines)
        overlay, tally = Overlay(outlines, population.grid), _Tally(model, len(outlines.names), rng)
        with progress("Averaging", len(windows := population.grid.windows(2))) as advance:
            for window in windows:
                wanted = np.zeros(shape_of(window), bool).ravel()
                for _, cells, own in (pieces := list(_pieces(overlay, population, window, on_grid))):
                    wanted[cells[own > 0]] = True
                tally.add(pieces, *scene.inputs(population.grid, window, wanted))
                advance()
        scene.check_overlap(extrapolate)
    kept, empty = np.flatnonzero(tally.known), outlines.names[tally.known == 0]
    if not len(kept):
        raise ValueError(
            "No region has a cell with a weight and every input. Are their coordinate systems right?"
        )
    if len(empty) and not drop_missing:
        raise ValueError(
            f"No cell has a weight and every input in {_listed(empty)}. Use --drop-missing to leave such regions out."
        )
    if len(empty):
        warnings.warn(
            f"Left out {len(empty):,} of the regions, which have no data: {_listed(empty)}.", stacklevel=2
        )
    outlines = replace(outlines, names=outlines.names[kept], shapes=outlines.shapes[kept])
    missing = 1 - tally.known[kept] / tally.weight[kept] * np.minimum(on_grid[kept] / overlay.areas[kept], 1)
    if len(gappy := outlines.names[missing > NOTABLE_GAP]):
        warnings.warn(
            f"Over {NOTABLE_GAP:.0%} of the weight lacks an input or is off the rasters, in {_listed(gappy)}.",
            stacklevel=2,
        )
    found = tally.average(kept, outlines.names, n_draws, rng)
    return RegionAverages(found, outlines, by or "region", tally.weight[kept], missing.round(5) + 0.0)
