"""Grids of cells, and the values of single-band GeoTIFFs at any points."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array, as_floats
from probsurf.io.maps.systems import around, library, moved, read_crs
from probsurf.io.tables.writing import StrPath

GEOTIFF = (".tif", ".tiff")
TILE = 256  # cells along a side of a written GeoTIFF's tile
CACHE_BYTES = 48 << 20  # for GDAL, whose default is 5% of the machine's memory
_READ_SIDE = 1024  # cells of a raster that are read at once
_ALIGNED = 1e-3  # of a cell

Window = tuple[slice, slice]  # rows, and then columns


def shape_of(window: Window) -> tuple[int, int]:
    """Return a window's numbers of rows and columns."""
    rows, columns = window
    return rows.stop - rows.start, columns.stop - columns.start


def ranges_of(window: Window) -> tuple[tuple[int, int], ...]:
    """Return a window as rasterio takes it."""
    return tuple((each.start, each.stop) for each in window)


@dataclass(frozen=True)
class Grid:
    """Cells in a `crs`. The `matrix` takes a column, a row and 1 to east, north and 1."""

    crs: str | None
    matrix: Array
    height: int
    width: int

    @classmethod
    def north_up(cls, crs: str | None, box: Array, height: int, width: int) -> "Grid":
        """Return the grid whose outer edges are a box's: west and east, then south and north."""
        (west, east), (south, north) = box
        matrix = np.array([[(east - west) / width, 0, west], [0, (south - north) / height, north], [0, 0, 1]])
        return cls(crs, matrix, height, width)

    def subdivided(self, n: int) -> "Grid":
        """Return the grid with n × n cells in each of these."""
        return replace(self, matrix=self.matrix / [n, n, 1], height=n * self.height, width=n * self.width)

    def windows(self, n_tiles: int = 1) -> list[Window]:
        """Cut the grid into windows of a few tiles, side by side."""
        return [
            (slice(top, min(top + TILE, self.height)), slice(left, min(left + n_tiles * TILE, self.width)))
            for top in range(0, self.height, TILE)
            for left in range(0, self.width, n_tiles * TILE)
        ]

    def coordinates(self, cells: Array) -> Array:
        """Return the ``(n, 2)`` coordinates of positions in columns and rows."""
        return np.asarray(cells @ self.matrix[:2, :2].T + self.matrix[:2, 2])

    def positions(self, points: Array) -> Array:
        """Undo `coordinates`."""
        return np.asarray((points - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T)

    def centres(self, window: Window) -> Array:
        """Return the coordinates of a window's cells, row by row."""
        return self.coordinates(np.mgrid[window][::-1].reshape(2, -1).T + 0.5)

    @property
    def corners(self) -> Array:
        """The coordinates of the four corners."""
        return self.coordinates(np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * [self.width, self.height])

    def placed(self, points: Array, crs: str | None) -> Array:
        """Return points of any system in this one, with longitudes as the grid has them."""
        return around(moved(points, crs, self.crs), self.crs, self.corners[:, 0].mean())

    def matches(self, other: "Grid") -> bool:
        """Say whether two grids have the same cells."""
        is_alike = (self.height, self.width, self.crs) == (other.height, other.width, other.crs)
        return is_alike and bool(
            np.abs(self.positions(other.corners) - self.positions(self.corners)).max() < _ALIGNED
        )

    def cells_across(self, other: "Grid") -> float:
        """Return how many of this grid's cells lie across one in the middle of another."""
        square = other.coordinates(np.array([other.width, other.height]) / 2 + [[0, 0], [1, 0], [0, 1]])
        origin, *ends = self.positions(self.placed(square, other.crs))
        return float(np.nan_to_num(np.sqrt(np.abs(np.linalg.det(np.nan_to_num(ends - origin))))))


class Layer:
    """An open GeoTIFF."""

    def __init__(self, dataset: Any) -> None:
        if dataset.count != 1:
            raise ValueError(
                f"{dataset.name} has {dataset.count} bands. Give one single-band raster for each input."
            )
        self._dataset, self.name = dataset, Path(dataset.name).name
        crs = read_crs(dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else None)
        self.grid = Grid(crs, np.reshape(tuple(dataset.transform), (3, 3)), dataset.height, dataset.width)

    def read(self, window: Window) -> Array:
        """Return a window's values, with NaN where there are none."""
        dataset = self._dataset
        try:
            cells = dataset.read(1, window=ranges_of(window), masked=True)
        except library("rasterio").errors.RasterioIOError as error:
            raise ValueError(f"{self.name} is damaged: {error.__cause__ or error}") from None
        values = cells.astype(float).filled(np.nan)
        return np.where(np.isfinite(values), values * dataset.scales[0] + dataset.offsets[0], np.nan)

    def at(self, points: Array, crs: str | None, *, smoothly: bool = False) -> Array:
        """Return the value of the cell that each point is in, or NaN. `smoothly` interpolates among those around it."""
        size = np.array([self.grid.width, self.grid.height])
        places, values = self.grid.positions(self.grid.placed(points, crs)), np.full(len(points), np.nan)
        inside = np.flatnonzero(((places >= 0) & (places <= size)).all(axis=1))
        cells = np.minimum(places[inside].astype(int), size - 1)
        tiles = (cells // _READ_SIDE) @ [1, size[0]]
        order = np.argsort(tiles, kind="stable")
        for some in np.split(order, np.flatnonzero(np.diff(tiles[order])) + 1) if len(order) else ():
            low, high = (
                np.maximum(cells[some].min(axis=0) - 1, 0),
                np.minimum(cells[some].max(axis=0) + 2, size),
            )
            block = self.read((slice(low[1], high[1]), slice(low[0], high[0])))
            own = block[tuple((cells[some] - low).T[::-1])]
            values[inside[some]] = (
                np.where(np.isnan(own), np.nan, _bilinear(block, places[inside[some]] - low - 0.5))
                if smoothly
                else own
            )
        return values

    def over(self, grid: Grid, window: Window, *, smoothly: bool) -> Array:
        """Return the values at the cells of another grid's window, row by row."""
        if self.grid.matches(grid):
            return self.read(window).ravel()
        return self.at(grid.centres(window), grid.crs, smoothly=smoothly)


def _bilinear(block: Array, places: Array) -> Array:
    """Interpolate among those of the four nearest cells that have a value."""
    from scipy.ndimage import map_coordinates

    total, weight = (
        map_coordinates(each, places.T[::-1], order=1, mode="nearest")
        for each in (np.nan_to_num(block), np.isfinite(block) * 1.0)
    )
    return np.asarray(total / np.maximum(weight, 1e-300))


@contextmanager
def opened(paths: Mapping[Any, StrPath]) -> Iterator[dict[Any, Layer]]:
    """Open some GeoTIFFs."""
    if not paths:
        yield {}
        return
    rasterio = library("rasterio")
    with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), ExitStack() as stack:
        yield {
            key: Layer(stack.enter_context(rasterio.open(Path(path).resolve(strict=True), driver="GTiff")))
            for key, path in paths.items()
        }


def sample_rasters(rasters: Mapping[str, StrPath], sites: Any, crs: Any = None) -> dict[str, Array]:
    """Return each raster's value at each site, by name. It is NaN where a raster has none.

    Parameters
    ----------
    rasters : dict
        From a name to a single-band GeoTIFF.
    sites : array or data frame of shape (n, 2), or GeoDataFrame of points
        East, and then north.
    crs : optional
        The sites' coordinate system, such as "EPSG:4326". By default a GeoDataFrame's own, or else each raster's.
    """
    if hasattr(sites, "geometry"):
        sites, crs = np.column_stack([sites.geometry.x, sites.geometry.y]), crs or sites.crs
    if (points := as_floats(sites, "sites")).ndim != 2 or points.shape[1] != 2:
        raise ValueError(f"sites needs two columns, east and north, but has the shape {points.shape}.")
    with opened(rasters) as layers:
        return {name: layer.at(points, read_crs(crs)) for name, layer in layers.items()}
