"""A model's inputs over any grid: from rasters, from held values, and from the cells' own coordinates."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import Array, RowError, show
from probsurf.data.inputs import UNSEEN
from probsurf.data.labels import positions
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import coordinates
from probsurf.io.maps.grids import Grid, Layer, Window, opened, shape_of
from probsurf.io.maps.overlap import Overlap
from probsurf.io.maps.systems import around, moved
from probsurf.io.tables.header import position
from probsurf.io.tables.numbers import few_readings
from probsurf.io.tables.writing import StrPath


def _category_codes(values: Array, labels: Sequence[Any], name: str) -> Array:
    """Return a raster's numbers as codes of the categories that are spelled as those numbers."""
    numbers = few_readings(list(map(str, labels)))[0]
    if np.isnan(numbers).all():
        raise ValueError(f"A raster holds numbers, but the categories of {name!r} are like {labels[0]!r}.")
    codes = np.where(np.isnan(values), np.nan, positions(values, numbers))
    if (codes == UNSEEN).any():
        warnings.warn(
            f"Some cells have a {name!r} that the model has not seen. They are marked extrapolated.",
            stacklevel=1,
        )
    return codes


@dataclass(frozen=True)
class Scene:
    """Each input is one of the `layers`, `held` at a value, or one of the two that are a cell's `place`."""

    model: DecidingEstimator
    layers: dict[int, Layer]
    held: dict[int, float]
    place: list[int]
    overlap: Overlap

    @classmethod
    @contextmanager
    def of(
        cls, model: DecidingEstimator, rasters: Mapping[str, StrPath] | None, at: Mapping[Any, Any] | None
    ) -> Iterator["Scene"]:
        """Open the rasters, by the inputs' names."""
        names, held = model.training_.inputs.names, model.training_.held(at)
        paths = {position(names, name, "The model"): path for name, path in (rasters or {}).items()}
        if both := set(paths) & set(held):
            raise ValueError(f"{names[min(both)]!r} has both a raster and a value to hold. Give one of them.")
        place = [] if set(coordinates(model)) & {*paths, *held} else coordinates(model)
        if absent := [name for j, name in enumerate(names) if j not in {*paths, *held, *place}]:
            raise ValueError(f"The model also needs {absent}. Give each a raster, or one value with --at.")
        with opened(paths) as layers:
            yield cls(model, layers, held, place, Overlap(model.training_, tuple(held)))

    def inputs(self, grid: Grid, window: Window, wanted: Array | bool = True) -> tuple[Array, Array]:
        """Return the `wanted` cells of a window that have every input, numbered row by row, and those inputs."""
        training, (rows, columns) = self.model.training_, window
        inputs, (height, width) = training.inputs, shape_of(window)
        x = np.empty((height * width if np.any(wanted) else 0, len(inputs.names)))
        if not len(x):
            return np.empty(0, int), x
        x[:, list(self.held)] = list(self.held.values())
        for j, layer in self.layers.items():
            values = layer.over(grid, window, smoothly=j not in inputs.categories)
            x[:, j] = (
                _category_codes(values, inputs.categories[j], inputs.names[j])
                if j in inputs.categories
                else values
            )
        if self.place:
            points = moved(grid.centres(window), grid.crs, training.crs)
            middle = training.space.box[self.place[0]].mean()
            x[:, self.place] = around(points, training.crs if grid.crs else None, min(middle, 180))
        cells = np.flatnonzero(~np.isnan(x.sum(axis=1)) & wanted)
        try:
            x = training.wrap(x[cells])
        except RowError as error:
            row, column = divmod(int(cells[error.row]), width)
            where = f"row {rows.start + row}, column {columns.start + column}"
            raise ValueError(
                f"At {where} of the raster, {error.column!r} is {show(error.value)}: {error.problem}"
            ) from None
        self.overlap.add(x)
        return cells, x

    def check_overlap(self, extrapolate: bool, *, quietly: bool = False) -> None:
        """Warn if many of the cells so far are outside the data, and refuse if all are."""
        notes = self.overlap.notes(extrapolate)
        for note in () if quietly else notes:
            warnings.warn(note, stacklevel=3)
