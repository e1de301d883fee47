"""Predictions for a table of points or a grid, written to a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array, whole
from probsurf.data.places import named_coordinates
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, map_axes
from probsurf.estimators.training import LON_LAT
from probsurf.io.maps.grids import GEOTIFF
from probsurf.io.maps.overlap import Overlap
from probsurf.io.maps.rasters import write_grid, write_points
from probsurf.io.maps.systems import check_fits, moved, read_crs
from probsurf.io.maps.wanted import Wanted
from probsurf.io.tables.formats import Coordinates
from probsurf.io.tables.header import key
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.rows import Column, Rows, columns_of
from probsurf.io.tables.sql import Workspace, workspace
from probsurf.io.tables.table import read_table
from probsurf.io.tables.writing import StrPath, TableWriter, apart_from, check_output
from probsurf.posterior.predictive import read_trials
from probsurf.posterior.recording import read_exposure
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks

_READERS = {"trials": read_trials, "exposure": read_exposure}


def geojson_coordinates(model: DecidingEstimator, names: Sequence[str]) -> Coordinates | None:
    """Return an output's coordinates: the model's place if its system is known, or columns named as degrees are."""
    training, keys = model.training_, list(map(key, names))
    own = [key(training.inputs.names[j]) for j in training.place]
    if training.crs and own and set(own) <= set(keys):
        return Coordinates(list(map(keys.index, own)), lambda points: moved(points, training.crs, LON_LAT))
    named = named_coordinates(names, in_degrees=True)
    return Coordinates(named, lambda points: points) if named else None


def set_crs(model: DecidingEstimator, crs: Any) -> None:
    """Say which coordinate system a fitted model's place is in, such as "EPSG:32633". Files are then moved to it."""
    training, system = model.training_, read_crs(crs)
    if not training.place:
        raise ValueError(
            "A crs needs two inputs that are a place. Say which with --plane x,y (space= in Python)."
        )
    check_fits(system, training.is_in_degrees)
    model.name_crs(system)


def read_points(
    model: DecidingEstimator,
    path: StrPath,
    extra: Sequence[Column],
    reading: Reading,
    work: Workspace,
    extrapolate: bool = True,
) -> tuple[Rows, Array]:
    """Return a table that has the model's inputs and any `extra` columns, and its encoded inputs."""
    inputs = model.training_.inputs
    rows = read_table(
        Path(path), [*columns_of(inputs), *(c for c in extra if c.name not in inputs.names)], reading, work
    )
    with rows.blaming({"X": inputs.names}):
        x = model.encode(rows.table(inputs.names))
    if unseen := np.count_nonzero(inputs.unseen(x)):
        rows.notes.append(
            f"{unseen:,} rows have a category that the model has not seen. They are marked extrapolated."
        )
    rows.notes += Overlap(model.training_).add(x).notes(extrapolate)
    return rows, x


def _is_raster(output: StrPath | None, crs: Any, mask: Any) -> bool:
    is_raster = output is not None and Path(output).suffix.lower() in GEOTIFF
    if not is_raster and (crs is not None or mask is not None):
        raise ValueError("crs and mask apply to a GeoTIFF, so the output must end in .tif.")
    return is_raster


def predict_table(
    model: DecidingEstimator,
    points: StrPath,
    output: StrPath | None = None,
    *,
    level: float = 0.95,
    exceed: Sequence[float] = (),
    trials: int | str | None = None,
    exposure: float | str | None = None,
    crs: Any = None,
    mask: Any = None,
    extrapolate: bool = False,
    **reading: Any,
) -> list[str]:
    """Write a table's own columns and then the posterior's. Return notes on how the table was read.

    Parameters
    ----------
    points : path
        CSV, TSV, a workbook or Parquet, with a column for each of the model's inputs.
    output : path, optional
        Ends in .csv, .tsv, .parquet or .geojson, or in .tif for points on a regular grid. By default CSV goes to
        standard output.
    trials : int or str, optional
        Adds the future counts in this many trials, or in as many as this column says.
    exposure : float or str, optional
        Those trials' pool size, or its column.
    crs, mask
        For a GeoTIFF, as in `predict_grid`.
    extrapolate : bool
        Whether to go on where an input is outside the data's range at every point.
    **reading
        ``sheet``, ``encoding``, ``decimal``, ``dates``, ``last_row``, ``drop_missing``, ``keep_na`` and ``keep_case``.
    """
    check_output(output, [points])
    wanted = Wanted(level, exceed)
    given: dict[str, Any] = {
        name: each for name, each in {"trials": trials, "exposure": exposure}.items() if each is not None
    }
    named = {name: each for name, each in given.items() if isinstance(each, str)}
    extra = [Column(each, "count" if name == "trials" else "number") for name, each in named.items()]
    with workspace() as work:
        is_raster = _is_raster(output, crs, mask)
        writer = TableWriter(work, None if is_raster else output)
        rows, x = read_points(model, points, extra, Reading(**reading), work, extrapolate)
        if is_raster and output is not None:
            if named:
                raise ValueError("For a GeoTIFF, trials and exposure must be numbers, and not columns.")
            write_points(model, x, output, replace(wanted, **given), crs, mask)
            return rows.notes
        with rows.blaming(named):
            given |= {name: rows.values[each] for name, each in named.items()}
            future = {name: _READERS[name](each, len(x)) for name, each in given.items()}
        with progress("Predicting", len(parts := blocks(len(x), wanted.block_size(model)))) as advance:
            for part in parts:
                own: dict[str, Any] = {name: each[part] for name, each in future.items()}
                writer.append(replace(wanted, **own).at(model, x[part]))
                advance()
        writer.beside(rows)
        writer.finish(geojson_coordinates(model, writer.names))
    return rows.notes


def predict_grid(
    model: DecidingEstimator,
    size: int,
    output: StrPath | None = None,
    *,
    at: Mapping[Any, Any] | None = None,
    crs: Any = None,
    mask: Any = None,
    level: float = 0.95,
    exceed: Sequence[float] = (),
    trials: int | None = None,
) -> None:
    """Write the posterior at `size` even steps along each input, and at every category.

    Parameters
    ----------
    output : path, optional
        As for `predict_table`, or .tif where two numeric inputs vary.
    at : dict, optional
        Inputs to hold at one value.
    crs : str, optional
        A GeoTIFF's coordinate system, such as "EPSG:32633". By default it is the model's.
    mask : path or GeoDataFrame, optional
        Outlines, outside which a GeoTIFF has no data.
    """
    model.check_fitted()
    check_output(output, [])
    wanted = Wanted(level, exceed, trials)
    held = model.training_.held(at)
    inputs = model.training_.inputs
    along = [j for j in dict.fromkeys([*map_axes(model), *range(len(inputs.names))]) if j not in held]
    grid = Slice.through(model, along, at, whole(size, "The grid's size", 2))
    if _is_raster(output, crs, mask) and output is not None:
        write_grid(grid, output, wanted, crs, mask)
        return
    with (
        workspace() as work,
        progress("Predicting", len(parts := blocks(len(grid), wanted.block_size(model)))) as advance,
    ):
        writer = TableWriter(work, output)
        for x in map(grid.cells, parts):
            results = wanted.at(model, x)
            writer.append(apart_from(inputs.decode(x), results) | results)
            advance()
        writer.finish(geojson_coordinates(model, writer.names))
