"""Predictions for a table of points or a grid, written to a file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array, whole
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, coordinates, map_axes, named_coordinates
from probsurf.io.maps.rasters import GEOTIFF, write_grid
from probsurf.io.maps.wanted import Wanted
from probsurf.io.tables.header import key
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.rows import Column, Rows, columns_of
from probsurf.io.tables.sql import Workspace, workspace
from probsurf.io.tables.table import read_table
from probsurf.io.tables.writing import StrPath, TableWriter, check_output
from probsurf.posterior.predictive import read_trials
from probsurf.posterior.recording import read_exposure
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks

_READERS = {"trials": read_trials, "exposure": read_exposure}


def geojson_coordinates(model: DecidingEstimator, names: Sequence[str]) -> list[int]:
    """Return where the longitude and the latitude are among an output's columns, or nothing."""
    inputs, keys = model.training_.inputs, list(map(key, names))
    own = [
        keys.index(key(inputs.names[j]))
        for j in coordinates(model) or map_axes(model)
        if key(inputs.names[j]) in keys
    ]
    return own if coordinates(model) else named_coordinates(names) or own * (len(inputs.names) == 2)


def read_points(
    model: DecidingEstimator, path: StrPath, extra: Sequence[Column], reading: Reading, work: Workspace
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
    return rows, x


def predict_table(
    model: DecidingEstimator,
    points: StrPath,
    output: StrPath | None = None,
    *,
    level: float = 0.95,
    exceed: Sequence[float] = (),
    trials: int | str | None = None,
    exposure: float | str | None = None,
    **reading: Any,
) -> list[str]:
    """Write a table's own columns and then the posterior's. Return notes on how the table was read.

    Parameters
    ----------
    points : path
        CSV, TSV, a workbook or Parquet, with a column for each of the model's inputs.
    output : path, optional
        Ends in .csv, .tsv, .parquet or .geojson. By default CSV goes to standard output.
    trials : int or str, optional
        Adds the future counts in this many trials, or in as many as this column says.
    exposure : float or str, optional
        Those trials' pool size, or its column.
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
        writer = TableWriter(work, output)
        rows, x = read_points(model, points, extra, Reading(**reading), work)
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
    crs: str | None = None,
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
        A GeoTIFF's coordinate system, such as "EPSG:32633". On the sphere it is EPSG:4326.
    """
    model.check_fitted()
    check_output(output, [])
    wanted = Wanted(level, exceed, trials)
    held = model.training_.held(at)
    inputs = model.training_.inputs
    along = [j for j in dict.fromkeys([*map_axes(model), *range(len(inputs.names))]) if j not in held]
    grid = Slice.through(model, along, at, whole(size, "The grid's size", 2))
    if output is not None and Path(output).suffix.lower() in GEOTIFF:
        write_grid(grid, output, wanted, crs)
        return
    with (
        workspace() as work,
        progress("Predicting", len(parts := blocks(len(grid), wanted.block_size(model)))) as advance,
    ):
        writer = TableWriter(work, output)
        for x in map(grid.cells, parts):
            results = wanted.at(model, x)
            own = {
                name + "_input" * (name.casefold() in results): values
                for name, values in inputs.decode(x).items()
            }
            writer.append(own | results)
            advance()
        writer.finish(geojson_coordinates(model, writer.names))
