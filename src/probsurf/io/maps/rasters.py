"""Predictions as a GeoTIFF, a window at a time."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import MAX_CELLS, Slice, coordinates, map_axes
from probsurf.io.maps.grids import CACHE_BYTES, GEOTIFF, TILE, Grid, Window, ranges_of, shape_of
from probsurf.io.maps.outlines import Outlines, Overlay
from probsurf.io.maps.scene import Scene
from probsurf.io.maps.systems import check_fits, library, read_crs
from probsurf.io.maps.wanted import Wanted
from probsurf.io.tables.writing import StrPath, check_output
from probsurf.runtime.atomic import replacing
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks

_LAYOUT = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "interleave": "band", "bigtiff": "if_safer"}
_COMPRESSION = {"compress": "deflate", "zlevel": 1, "predictor": 3}
_SIDECARS = (".aux.xml", ".ovr", ".msk")  # GDAL reads these with a raster, if they lie beside it
_TILES_IN_MEMORY, _WIDEST_WINDOW = 20, 4  # tiles: over all bands, and side by side
_OFF_GRID = 0.02  # of a step, by which rounding may have moved a table's coordinates
_EMPTIEST = 1000  # cells for each row of a table; scattered points fit some grid if it is fine enough

Cells = Callable[[Window], tuple[Array, Array]]  # a window's cells that have inputs, and those inputs


def _bands(
    model: DecidingEstimator, grid: Grid, cells_in: Cells, wanted: Wanted, n_bands: int
) -> Iterator[tuple[Any, Array]]:
    windows = grid.windows(int(np.clip(_TILES_IN_MEMORY // n_bands, 1, _WIDEST_WINDOW)))
    with progress("Predicting", len(windows)) as advance:
        for window in windows:
            (cells, x), shape = cells_in(window), shape_of(window)
            bands = np.full((n_bands, np.prod(shape)), np.nan, np.float32)
            for part in blocks(len(cells), wanted.block_size(model)):
                bands[:, cells[part]] = list(wanted.at(model, x[part]).values())
            yield ranges_of(window), bands.reshape(-1, *shape)
            advance()


def _reads_back(path: Path, names: list[str], grid: Grid, checksums: list[tuple[Any, int]]) -> bool:
    """Say whether a file holds what was written to each window. GDAL only logs a failure while it closes one."""
    rasterio = library("rasterio")
    try:
        with rasterio.open(path) as raster:
            has_header = list(raster.descriptions) == names and bool(raster.crs) == bool(grid.crs)
            return has_header and all(
                zlib.adler32(raster.read(window=window)) == each for window, each in checksums
            )
    except rasterio.errors.RasterioError:
        return False


def _write(
    model: DecidingEstimator,
    output: StrPath,
    grid: Grid,
    cells_in: Cells,
    wanted: Wanted,
    check: Callable[[], None] = lambda: None,
) -> None:
    """Write a band for each result. `check` may refuse the whole once every cell has been seen."""
    rasterio, names = library("rasterio"), list(wanted.at(model, model.bounds_[None, :, 0]))
    profile = (
        _LAYOUT
        | _COMPRESSION
        | {"driver": "GTiff", "count": len(names), "dtype": "float32", "nodata": np.nan}
    )
    profile |= {
        "width": grid.width,
        "height": grid.height,
        "crs": grid.crs,
        "transform": rasterio.Affine(*grid.matrix.flat[:6]),
    }
    written, is_empty = [], True
    with replacing(output, _SIDECARS) as draft, rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
        try:
            with rasterio.open(draft, "w", **profile) as raster:
                raster.descriptions = names
                for window, bands in _bands(model, grid, cells_in, wanted, len(names)):
                    raster.write(bands, window=window)
                    written.append((window, zlib.adler32(bands.data)))
                    is_empty = is_empty and bool(np.isnan(bands[0]).all())
        except rasterio.errors.RasterioIOError as error:
            raise OSError(f"Could not write {output}: {error.__cause__ or error}") from None
        if is_empty:
            raise ValueError("No cell has every input. Do the rasters, and any mask, cover the same area?")
        check()
        if not _reads_back(draft, names, grid, written):
            raise OSError(f"Could not write all of {output}. Is the disk full?")


def _mask_on(grid: Grid, mask: Any) -> Callable[[Window], Array]:
    """Return a function that says which of a window's cells a `mask` touches. With no mask, all count."""
    if mask is None:
        return lambda window: np.ones(shape_of(window), bool).ravel()
    return Overlay(Outlines.read(mask), grid).touches


def _system(model: DecidingEstimator, columns: list[int], crs: Any) -> str | None:
    """Return the system of a grid over some columns: the one given, or the model's."""
    own = model.training_.crs if columns == coordinates(model) else None
    if (given := read_crs(crs)) and own:
        check_fits(given, model.training_.is_in_degrees)
        if model.training_.named_crs not in (None, given):
            raise ValueError(
                "The model has another coordinate system. crs labels a grid, and does not move it."
            )
    return given or own


def write_grid(view: Slice, output: StrPath, wanted: Wanted, crs: Any, mask: Any) -> None:
    """Write a slice over two inputs, north up, with its points at the cells' centres."""
    if len(view.columns) != 2 or set(view.columns) & set(view.inputs.categories):
        free = [view.inputs.names[j] for j in view.columns]
        raise ValueError(
            f"A GeoTIFF needs two numeric inputs to vary, but these do: {free}. Hold the others with --at."
        )
    if not view.is_even:
        raise ValueError(
            "A GeoTIFF has equal cells, but an input on the log scale has not. Write a table instead."
        )
    box = np.array([each[[0, -1]] + (each[1] - each[0]) * np.array([-0.5, 0.5]) for each in view.ticks])
    grid = Grid.north_up(_system(view.model, view.columns, crs), box, *view.shape)
    is_inside, across, down = _mask_on(grid, mask), view.ticks[0], view.ticks[1][::-1]

    def cells_in(window: Window) -> tuple[Array, Array]:
        rows, columns = np.mgrid[window].reshape(2, -1)
        cells = np.flatnonzero(is_inside(window))
        x = np.tile(view.fixed, (len(cells), 1))
        x[:, view.columns] = np.column_stack([across[columns[cells]], down[rows[cells]]])
        return cells, x

    _write(view.model, output, grid, cells_in, wanted)


def _lattice(values: Array) -> tuple[Array, Array] | None:
    """Return the outer edges of the even steps that some values lie on, and each one's step; or None."""
    gaps = np.diff(np.unique(values))
    if not len(gaps := gaps[gaps > _OFF_GRID * gaps.max(initial=0) / len(values) ** 0.5]):
        return None
    usual = np.median(gaps[gaps < 1.5 * np.quantile(gaps, 0.1, method="lower")])
    step = np.ptp(values) / np.rint(gaps / usual).sum()
    steps = (values - values.min()) / step
    if np.abs(steps - np.rint(steps)).max() > _OFF_GRID:
        return None
    return np.array([values.min() - step / 2, values.max() + step / 2]), np.rint(steps).astype(np.int64)


def write_points(
    model: DecidingEstimator, x: Array, output: StrPath, wanted: Wanted, crs: Any, mask: Any
) -> None:
    """Write encoded points that lie on a regular grid."""
    columns = map_axes(model)
    across, up = (
        map(_lattice, model.training_.space.unwrap(x)[:, columns].T) if len(columns) == 2 else (None, None)
    )
    names = [model.training_.inputs.names[j] for j in columns]
    if (
        not across
        or not up
        or (across[1].max() + 1.0) * (up[1].max() + 1) > min(_EMPTIEST * len(x), MAX_CELLS)
    ):
        raise ValueError(
            f"A GeoTIFF needs points on a regular grid, but {names} are not on one. Write a table instead."
        )
    grid = Grid.north_up(
        _system(model, columns, crs),
        np.array([across[0], up[0]]),
        int(up[1].max()) + 1,
        int(across[1].max()) + 1,
    )
    order = np.argsort(numbers := (grid.height - 1 - up[1]) * grid.width + across[1])
    if not np.diff(numbers := numbers[order]).all():
        raise ValueError(f"A GeoTIFF has one value for each cell, but some rows have the same {names}.")
    is_inside = _mask_on(grid, mask)

    def cells_in(window: Window) -> tuple[Array, Array]:
        own = np.ravel_multi_index(tuple(np.mgrid[window]), (grid.height, grid.width)).ravel()
        rows = np.minimum(np.searchsorted(numbers, own), len(numbers) - 1)
        cells = np.flatnonzero((numbers[rows] == own) & is_inside(window))
        return cells, x[order[rows[cells]]]

    _write(model, output, grid, cells_in, wanted)


def predict_raster(
    model: DecidingEstimator,
    rasters: Mapping[str, StrPath],
    output: StrPath,
    *,
    at: Mapping[Any, Any] | None = None,
    mask: Any = None,
    level: float = 0.95,
    exceed: Sequence[float] = (),
    trials: int | None = None,
    extrapolate: bool = False,
) -> None:
    """Write a GeoTIFF of the posterior, with a band for each of `Posterior.columns`, in bounded memory.

    The output has the first raster's grid, and has no data wherever any raster has none. The others are resampled.

    Parameters
    ----------
    rasters : dict
        From an input's name to a single-band GeoTIFF. Coordinates need none: they are the cells' centres.
    at : dict, optional
        Inputs that have one value everywhere, such as a date.
    mask : path or GeoDataFrame, optional
        Outlines, such as a country's. Cells wholly outside them have no data.
    extrapolate : bool
        Whether to go on where an input is outside the data's range in every cell.
    """
    model.check_fitted()
    check_output(output, rasters.values())
    if Path(output).suffix.lower() not in GEOTIFF or not rasters:
        raise ValueError(f"Give at least one raster, and an output that ends in .tif; not {output}.")
    wanted = Wanted(level, exceed, trials)
    with Scene.of(model, rasters, at) as scene:
        grid = next(iter(scene.layers.values())).grid
        is_inside = _mask_on(grid, mask)

        def cells_in(window: Window) -> tuple[Array, Array]:
            return scene.inputs(grid, window, is_inside(window))

        _write(model, output, grid, cells_in, wanted, lambda: scene.check_overlap(extrapolate))
