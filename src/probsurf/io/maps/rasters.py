"""GeoTIFF in and out, a window at a time."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array, RowError, show
from probsurf.data.inputs import UNSEEN
from probsurf.data.labels import positions
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, coordinates
from probsurf.io.maps.wanted import Wanted
from probsurf.io.tables.header import position
from probsurf.io.tables.numbers import looks_numeric
from probsurf.io.tables.writing import StrPath, check_output
from probsurf.runtime.atomic import replacing
from probsurf.runtime.extras import extra
from probsurf.runtime.progress import progress

GEOTIFF = (".tif", ".tiff")
_TILE = 256
_CACHE_BYTES = 48 << 20
_DEGREES = "EPSG:4326"


def _rasterio() -> Any:
    return extra("rasterio", "raster", "GeoTIFF")


def _sphere(model: DecidingEstimator) -> list[int]:
    return next((list(part.columns) for part in model.training_.space.parts if part.kind == "sphere"), [])


def _write(
    model: DecidingEstimator,
    output: StrPath,
    frame: dict[str, Any],
    inputs_at: Callable[[Any], Array],
    wanted: Wanted,
) -> None:
    """Write a band for each result. `inputs_at` gives a window's encoded inputs, NaN where there are none."""
    rasterio, height, width = _rasterio(), frame["height"], frame["width"]
    names = list(wanted.at(model, model.bounds_[None, :, 0]))
    step = _TILE * int(np.clip(20 // len(names), 1, 4))
    windows = [
        rasterio.windows.Window(left, top, min(step, width - left), min(_TILE, height - top))
        for top in range(0, height, _TILE)
        for left in range(0, width, step)
    ]
    layout = {
        "tiled": True,
        "blockxsize": _TILE,
        "blockysize": _TILE,
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 3,
        "interleave": "band",
        "bigtiff": "if_safer",
    }
    profile = frame | layout | {"driver": "GTiff", "count": len(names), "dtype": "float32", "nodata": np.nan}
    with (
        replacing(output) as draft,
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES),
        rasterio.open(draft, "w", **profile) as raster,
        progress("Predicting", len(windows)) as advance,
    ):
        raster.descriptions = names
        for window in windows:
            x = inputs_at(window)
            cells = np.flatnonzero(~np.isnan(x).any(axis=1))
            bands = np.full((len(names), len(x)), np.nan, np.float32)
            for part in (
                np.array_split(cells, 1 + len(cells) // wanted.block_size(model)) if len(cells) else ()
            ):
                try:
                    bands[:, part] = list(wanted.at(model, x[part]).values())
                except RowError as error:
                    row, column = divmod(int(part[error.row]), window.width)
                    where = f"row {window.row_off + row}, column {window.col_off + column}"
                    raise ValueError(
                        f"At {where} of the raster, {error.column!r} is {show(error.value)}: {error.problem}"
                    ) from None
            raster.write(bands.reshape(-1, window.height, window.width), window=window)
            advance()


def _cell_indices(window: Any) -> tuple[Array, Array]:
    rows, columns = np.divmod(np.arange(window.height * window.width), window.width)
    return rows + window.row_off, columns + window.col_off


def _read_crs(crs: str | None, *, in_degrees: bool) -> Any:
    if crs is None:
        return _DEGREES if in_degrees else None
    try:
        system = _rasterio().CRS.from_user_input(f"EPSG:{crs}" if str(crs).isdigit() else crs)
    except ValueError:
        raise ValueError(f"crs must name a coordinate system, as EPSG:32633 does; not {crs!r}.") from None
    if in_degrees and not system.is_geographic:
        raise ValueError(
            f"The grid is in degrees, but {crs} is projected. crs labels a grid, and does not move it."
        )
    return system


def _category_codes(values: Array, labels: Sequence[Any], name: str) -> Array:
    """Return a raster's numbers as codes of the categories that are spelled as those numbers."""
    numbers = looks_numeric(list(map(str, labels)))[0]
    if np.isnan(numbers).all():
        raise ValueError(f"A raster holds numbers, but the categories of {name!r} are like {labels[0]!r}.")
    codes = np.where(np.isnan(values), np.nan, positions(values, numbers))
    if (codes == UNSEEN).any():
        warnings.warn(
            f"Some cells have a {name!r} that the model has not seen. They are marked extrapolated.",
            stacklevel=1,
        )
    return codes


def write_grid(grid: Slice, output: StrPath, wanted: Wanted, crs: str | None) -> None:
    """Write a grid over two inputs, north up, with its points at the cells' centres."""
    if len(grid.columns) != 2 or set(grid.columns) & set(grid.inputs.categories):
        free = [grid.inputs.names[j] for j in grid.columns]
        raise ValueError(
            f"A GeoTIFF needs two numeric inputs to vary, but these do: {free}. Hold the others with --at."
        )
    if not grid.is_even:
        raise ValueError(
            "A GeoTIFF has equal cells, but an input on the log scale has not. Write a table instead."
        )
    across, down = grid.ticks[0], grid.ticks[1][::-1]
    wide, tall = np.ptp(across) / (len(across) - 1), np.ptp(down) / (len(down) - 1)
    transform = _rasterio().Affine(wide, 0, across[0] - wide / 2, 0, -tall, down[0] + tall / 2)

    def inputs_at(window: Any) -> Array:
        rows, columns = _cell_indices(window)
        x = np.tile(grid.fixed, (len(rows), 1))
        x[:, grid.columns] = np.column_stack([across[columns], down[rows]])
        return x

    crs = _read_crs(crs, in_degrees=grid.columns == _sphere(grid.model))
    _write(
        grid.model,
        output,
        {"width": len(across), "height": len(down), "transform": transform, "crs": crs},
        inputs_at,
        wanted,
    )


def _matrix(raster: Any) -> Array:
    """Return the matrix from a cell's column, row and 1 to its coordinates and 1."""
    return np.reshape(tuple(raster.transform), (3, 3))


def _check_alike(rasters: Sequence[Any]) -> None:
    first = rasters[0]
    for raster in rasters:
        if raster.count != 1:
            raise ValueError(
                f"{raster.name} has {raster.count} bands. Give one single-band raster for each input."
            )
        corners = np.array([[0, first.width, 0], [0, 0, first.height], [1, 1, 1]])
        shift = np.abs(np.linalg.solve(_matrix(first), _matrix(raster) @ corners) - corners).max()  # in cells
        for what, same in (
            ("size", raster.shape == first.shape),
            ("coordinate system", raster.crs == first.crs),
            ("position or cell size", shift < 1e-3),
        ):
            if not same:
                raise ValueError(
                    f"{raster.name} and {first.name} differ in {what}. The rasters must share one grid."
                )


def predict_raster(
    model: DecidingEstimator,
    rasters: Mapping[str, StrPath],
    output: StrPath,
    *,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    exceed: Sequence[float] = (),
    trials: int | None = None,
) -> None:
    """Write a GeoTIFF of the posterior, with a band for each of `Posterior.columns`, in bounded memory.

    The output has the rasters' grid, and has no data wherever one of them has none.

    Parameters
    ----------
    rasters : dict
        From an input's name to a single-band GeoTIFF. Coordinates need none: they are the cells' centres.
    at : dict, optional
        Inputs that have one value everywhere, such as a date.
    """
    model.check_fitted()
    check_output(output, rasters.values())
    if Path(output).suffix.lower() not in GEOTIFF or not rasters:
        raise ValueError(f"Give at least one raster, and an output that ends in .tif; not {output}.")
    rasterio = _rasterio()
    inputs = model.training_.inputs
    held = model.training_.held(at)
    wanted = Wanted(level, exceed, trials)
    paths = {
        position(inputs.names, name, "The model"): Path(path).resolve(strict=True)
        for name, path in rasters.items()
    }
    centres = [] if set(coordinates(model)) & {*paths, *held} else coordinates(model)
    if absent := [name for j, name in enumerate(inputs.names) if j not in {*paths, *held, *centres}]:
        raise ValueError(f"The model also needs {absent}. Give each a raster, or one value with --at.")
    with ExitStack() as stack:
        opened = {j: stack.enter_context(rasterio.open(path, driver="GTiff")) for j, path in paths.items()}
        _check_alike(list(opened.values()))
        first = next(iter(opened.values()))
        names = [inputs.names[j].casefold() for j in centres]
        in_degrees = bool(centres) and (centres == _sphere(model) or names[1].startswith("lat"))

        def inputs_at(window: Any) -> Array:
            x = np.empty((window.height * window.width, len(inputs.names)))
            x[:, list(held)] = list(held.values())
            for j, raster in opened.items():
                values = raster.read(1, window=window, masked=True).astype(float).filled(np.nan).ravel()
                values = np.where(np.isfinite(values), values * raster.scales[0] + raster.offsets[0], np.nan)
                labels = inputs.categories.get(j)
                x[:, j] = _category_codes(values, labels, inputs.names[j]) if labels else values
            if centres:
                rows, columns = _cell_indices(window)
                east, north = _matrix(first)[:2] @ [columns + 0.5, rows + 0.5, np.ones(len(rows))]
                if in_degrees and first.crs and not first.crs.is_geographic:
                    east, north = extra("rasterio.warp", "raster", "GeoTIFF").transform(
                        first.crs, _DEGREES, east, north
                    )
                x[:, centres] = np.column_stack([east, north])
            return x

        frame = {"width": first.width, "height": first.height, "transform": first.transform, "crs": first.crs}
        _write(model, output, frame, inputs_at, wanted)
