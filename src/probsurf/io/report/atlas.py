"""Maps of real ground: the estimate at the rasters' own values, the sites, and the regions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from probsurf.data.boxes import extremes, read_bounds
from probsurf.data.checks import Array
from probsurf.data.curve import merge
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.io.maps.grids import Grid
from probsurf.io.maps.outlines import Outlines, Overlay
from probsurf.io.maps.regions import RegionAverages
from probsurf.io.maps.scene import Scene
from probsurf.io.maps.systems import around, moved, turn_of
from probsurf.io.tables.writing import StrPath
from probsurf.plots.common import shown_data, subject
from probsurf.plots.maps import aspect_at, colour_range
from probsurf.plots.outlined import Ground
from probsurf.posterior import Posterior, View

_CELLS = 120_000  # about one for every two pixels each way
_MARGIN = 0.02  # of the map, around its outlines
_DETAIL = 1500  # parts of the map's width, to which outlines are drawn


def _box_of(grid: Grid, crs: str | None, east: float) -> Array:
    """Return the box around a grid, in another system and with longitudes nearest to one."""
    steps = np.mgrid[0:1:41j, 0:1:41j].reshape(2, -1).T * [grid.width, grid.height]
    points = around(moved(grid.coordinates(steps), grid.crs, crs), crs, east)
    return extremes(points[~np.isnan(points[:, 0])])


def _framed(
    model: DecidingEstimator, first: Grid | None, outlines: Outlines | None, window: Any
) -> tuple[Grid, Ground]:
    """Return the map of a window, or else the outlines, the first raster, or the data. It is in the model's system."""
    training = model.training_
    crs = training.crs or (first or outlines or training).crs
    middle = training.extent[training.place[0]].mean() if training.place else 0.0
    if outlines:
        box = (outlines := outlines.to(crs).around(middle)).box
    else:
        box = _box_of(first, crs, middle) if first else training.extent[training.place]
    box = (
        box + _MARGIN * np.where(np.diff(box), np.diff(box), 1) * [-1, 1]
        if window is None
        else read_bounds(window, 2, "window")
    )
    aspect = aspect_at(box[1].mean() * 2 * np.pi / turn) if (turn := turn_of(crs)) else 1.0
    shape = np.clip(aspect * np.ptp(box[1]) / np.ptp(box[0]), 1e-2, 1e2)
    grid = Grid.north_up(crs, box, int(np.sqrt(_CELLS * shape)), int(np.sqrt(_CELLS / shape)))
    names = [training.inputs.names[j] for j in training.place] or ["east", "north"]
    return grid, Ground(box, aspect, names, outlines.rings(np.ptp(box[0]) / _DETAIL) if outlines else [])


@dataclass(frozen=True)
class Atlas:
    """The `posterior` at some `cells` of a `grid`, numbered row by row, or with no cells at the sites themselves."""

    model: DecidingEstimator
    view: View
    grid: Grid
    ground: Ground
    cells: Array | None
    posterior: Posterior

    @classmethod
    def of(
        cls,
        model: DecidingEstimator,
        rasters: Mapping[str, StrPath] | None,
        outlines: Outlines | None,
        *,
        at: Mapping[Any, Any] | None = None,
        label: Any = None,
        window: Any = None,
        extrapolate: bool = False,
    ) -> "Atlas":
        """Predict over the ground or, if there are no rasters for the inputs that would need them, at the sites."""
        if label is None and len(model.classes_) > 2:
            raise ValueError(
                f"These maps show one class. Name one of {model.classes_.tolist()[:8]} with --label."
            )
        training, view = model.training_, model.view_of(label)
        if not rasters and not training.place:
            raise ValueError("A map needs rasters, or a model whose inputs include a place.")
        if not rasters and len({*training.place, *training.held(at)}) < model.n_features_in_:
            posterior = model.posterior_at(training.wrap(shown_data(model).x.copy()), view)
            return cls(model, view, *_framed(model, None, outlines, window), None, posterior)
        with Scene.of(model, rasters, at) as scene:
            grid, ground = _framed(
                model, next((each.grid for each in scene.layers.values()), None), outlines, window
            )
            whole = slice(0, grid.height), slice(0, grid.width)
            cells, x = scene.inputs(grid, whole, Overlay(outlines, grid).touches(whole) if outlines else True)
            if not len(cells):
                raise ValueError(
                    "No cell has every input. Do the rasters, outlines and any window cover the same area?"
                )
            scene.check_overlap(extrapolate, quietly=not rasters)
        return cls(model, view, grid, ground, cells, model.posterior_at(x, view))

    @property
    def about(self) -> str:
        """What the probability is of."""
        return subject(self.model, self.view)

    def _at_sites(self, values: Array | None, title: str, name: str, palette: str, norm: Normalize) -> Figure:
        """Map values at the data's rows, or else the observed shares, averaged over the trials at each site."""
        data, training = shown_data(self.model), self.model.training_
        totals = self.view.select(data.counts) if values is None else values * data.trials
        points = np.ascontiguousarray(data.x[:, training.place])
        sites, sums = merge(points, np.column_stack([totals, data.trials]), extremes(points))
        return self.ground.sites(
            self.grid.placed(sites, training.crs),
            sums[:, 0] / sums[:, 1],
            sums[:, 1],
            title,
            name,
            palette,
            norm,
        )

    def _map(self, values: Array, title: str, name: str, palette: str, norm: Normalize) -> Figure:
        if self.cells is None:
            return self._at_sites(values, title, name, palette, norm)
        shape = self.grid.height, self.grid.width
        image, is_grey = np.full(shape, np.nan), np.zeros(shape, bool)
        image.flat[self.cells], is_grey.flat[self.cells] = values, self.posterior.extrapolated
        return self.ground.cells(image, is_grey, title, name, palette, norm)

    def estimate(self) -> list[Figure]:
        """Return the map of the mean, and that of the observed shares in the same colours."""
        limits = colour_range(self.posterior)
        figures = [
            self._map(
                self.posterior.mean,
                "Estimated",
                f"probability of {self.about}",
                "viridis",
                Normalize(*limits),
            )
        ]
        if self.model.training_.place:
            figures.append(
                self._at_sites(None, "Observed at the sites", "share observed", "viridis", Normalize(*limits))
            )
        return figures

    def uncertainty(self, level: float, t: float | None) -> list[Figure]:
        """Return maps of the interval's width, and of the chance of exceeding `t`."""
        width = np.diff(self.posterior.interval(level), axis=0)[0]
        figures = [
            self._map(
                width,
                "Uncertainty",
                f"width of the {100 * level:g}% interval",
                "magma",
                Normalize(0, np.quantile(width, 0.99)),
            )
        ]
        if t is not None:
            figures.append(
                self._map(
                    self.posterior.exceedance(t), f"Above {100 * t:g}%?", "chance", "cividis", Normalize(0, 1)
                )
            )
        return figures

    def regions(self, found: RegionAverages, t: float | None) -> list[Figure]:
        """Return maps of the regions' averages, and of the chance that each exceeds `t`."""
        ground = replace(
            self.ground,
            rings=found.outlines.to(self.grid.crs)
            .around(self.ground.box[0].mean())
            .rings(np.ptp(self.ground.box[0]) / _DETAIL),
        )
        figures = [
            ground.regions(
                self.of_class(found.mean),
                "Each region",
                f"probability of {self.about}",
                "viridis",
                Normalize(),
            )
        ]
        if t is not None:
            figures.append(
                ground.regions(
                    self.of_class(found.exceedance(t)),
                    f"Above {100 * t:g}%?",
                    "chance",
                    "cividis",
                    Normalize(0, 1),
                )
            )
        return figures

    def of_class(self, values: Array) -> Array:
        """Return the class that is mapped, from results that may have every class."""
        return self.view.select(values) if values.ndim > 1 else values
