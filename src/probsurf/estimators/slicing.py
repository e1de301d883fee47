"""Regular grids through a model's inputs, for figures and for maps written to files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.boxes import read_bounds
from probsurf.data.checks import Array
from probsurf.data.inputs import Inputs
from probsurf.data.samples import sample
from probsurf.data.space import column_position
from probsurf.estimators.base import Estimator
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.posterior import Posterior, View

MAX_CELLS = 250_000_000


def coordinates(model: Estimator) -> list[int]:
    """Return the model's east and north inputs, or nothing."""
    return model.training_.place


def curve_column(model: Estimator) -> int | None:
    """Return the one numeric input of a model of two classes that has at most a category besides, or None."""
    categories = model.training_.inputs.categories
    numeric = [j for j in range(model.n_features_in_) if j not in categories]
    return numeric[0] if len(numeric) == 1 and len(categories) < 2 and len(model.classes_) == 2 else None


def map_axes(model: DecidingEstimator) -> list[int]:
    """Return the inputs to map: the coordinates, or else the first two, categories last."""
    return coordinates(model) or [j for part in model.training_.space.parts for j in part.columns][:2]


@dataclass(frozen=True)
class Slice:
    """A grid with `ticks` along some `columns`, the first changing fastest. The other inputs are `fixed`."""

    model: DecidingEstimator
    columns: list[int]
    ticks: list[Array]
    fixed: Array

    @classmethod
    def through(
        cls,
        model: DecidingEstimator,
        along: Sequence[Any],
        at: Mapping[Any, Any] | None,
        resolution: int,
        window: Any = None,
    ) -> "Slice":
        """Return the slice `along` some inputs. Others are `at` given values, else their medians or commonest."""
        inputs, x = model.training_.inputs, sample(model.training_.data, 3000, pooled=True).locations.x
        columns = [column_position(key, inputs.names, len(inputs.names), "inputs") for key in along]
        if len(set(columns)) < len(columns):
            raise ValueError(f"inputs must be different columns, not {along!r}.")
        sizes = [len(inputs.categories[j]) if j in inputs.categories else resolution for j in columns]
        if math.prod(sizes) > MAX_CELLS:
            raise ValueError(
                f"The grid would have {math.prod(sizes):,} cells, and the limit is {MAX_CELLS:,}."
            )
        fixed = np.median(model.training_.space.unwrap(x), axis=0) if len(x) else model.bounds_.mean(axis=1)
        for j in inputs.categories:
            fixed[j] = np.bincount(x[:, j].astype(int), minlength=1).argmax()
        for j, value in model.training_.held(at).items():
            fixed[j] = value
        space, extent = model.training_.space, model.training_.extent
        if window is not None:
            extent[columns] = read_bounds(window, len(columns), "window")
        for j in np.flatnonzero(extent[:, 0] == extent[:, 1]).tolist():
            least = space.least_of(j)
            extent[j] += np.array([-0.5, 0.5]) if least is None else np.array([-extent[j, 0] / 2, least])
        ticks = [
            np.arange(n) if j in inputs.categories else space.steps(j, extent[j, 0], extent[j, 1], n)
            for j, n in zip(columns, sizes, strict=True)
        ]
        return cls(model, columns, ticks, fixed)

    @property
    def inputs(self) -> Inputs:
        """What the model's columns are."""
        return self.model.training_.inputs

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid's shape, with the first input along the last axis, as images have it."""
        return tuple(map(len, self.ticks))[::-1]

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether no input is held fixed."""
        return len(self.columns) == len(self.fixed)

    @property
    def is_even(self) -> bool:
        """Whether the steps are equal along every input, as they are not on a log scale."""
        return not any(map(self.model.training_.space.least_of, self.columns))

    def cells(self, rows: slice) -> Array:
        """Return the encoded inputs of a run of cells."""
        x = np.tile(self.fixed, (rows.stop - rows.start, 1))
        steps = np.unravel_index(np.arange(rows.start, rows.stop), self.shape or (1,))[::-1]
        for j, ticks, step in zip(self.columns, self.ticks, steps, strict=False):
            x[:, j] = ticks[step]
        return x

    def posterior(self, view: View) -> Posterior:
        """Return the posterior over the whole grid."""
        return self.model.posterior_at(self.model.training_.wrap(self.cells(slice(0, len(self)))), view)
