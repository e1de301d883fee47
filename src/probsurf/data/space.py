"""Where inputs live. Every space is an embedding into coordinates of about unit size."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from difflib import get_close_matches
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import cosdg, sindg

from probsurf.data.checks import Array, as_floats, one_of, positive, require
from probsurf.data.inputs import Inputs, Table
from probsurf.data.metric import Metric

EARTH_RADIUS = 6371.0088  # km, the mean
_KINDS = ("sphere", "plane", "log", "category")
_FARTHEST = 1e60  # coordinates are clipped here, so that no squared distance overflows
# On a log scale, a control at zero lies a step and a half below the least value, but within these shares of the range,
# since a curve would wander in a wider gap.
_STEPS_TO_ZERO, _GAP_RANGE = 1.5, (0.1, 0.4)
# With no control, or where the curve is known to go on falling, the gap is at least so many natural logs and ranges.
_FAR_LOGS, _FAR_RANGES = 7.0, 0.7
_LINEAR_SHARE = 1 / 8  # of a grid's steps go from zero to the least value


@dataclass(frozen=True)
class Periodic:
    """An input that wraps around after `period`, such as the hour or a compass direction.

    Examples
    --------
    >>> from probsurf import BetaKernelProcess
    >>> model = BetaKernelProcess(space={0: Periodic(24)}, lengthscale=3).fit([[23], [12]], [1, 0])
    >>> model.predict([[1], [10]])
    array([1, 0])
    """

    period: float

    def __post_init__(self) -> None:
        if isinstance(self.period, timedelta | np.timedelta64):
            object.__setattr__(self, "period", float(as_floats(self.period, "period")))
        positive(self.period, "period")


@dataclass(frozen=True)
class Part:
    """Columns that share a length scale: a line, log, plane, sphere, periodic input or category."""

    kind: str
    columns: tuple[int, ...]
    period: float = 0.0

    @property
    def n_coordinates(self) -> int:
        """How many coordinates the embedding has."""
        return {"sphere": 3, "periodic": 2}.get(self.kind, len(self.columns))


def read_parts(space: Any, table: Table) -> tuple[Part, ...]:
    """Return the parts that an estimator's `space` argument describes, categories last."""
    if not isinstance(space, Mapping | None):
        raise ValueError(f"space must be None or a mapping from columns to spaces, not {space!r}.")
    parts = []
    for key, kind in (space or {}).items():
        columns = tuple(
            column_position(name, table.names, len(table.columns), "space") for name in _as_tuple(key)
        )
        if isinstance(kind, Periodic):
            parts += [Part("periodic", (j,), float(kind.period)) for j in columns]
        elif one_of(kind, "Each value of space", _KINDS, "Periodic(period)") in ("log", "category"):
            parts += [Part(kind, (j,)) for j in columns]
        elif len(columns) < 2 or (kind == "sphere" and len(columns) > 2):
            needed = "two columns, longitude then latitude" if kind == "sphere" else "two or more columns"
            raise ValueError(f"In space, {kind!r} takes {needed}; not {key!r}.")
        else:
            parts.append(Part(kind, columns))
    for j in first_columns(parts, "log"):
        if table.columns[j].dtype.kind == "M":
            raise ValueError(
                f"In space, 'log' needs an amount, but column {j} has dates. Give the time since a start."
            )
    named = [j for part in parts for j in part.columns]
    if len(set(named)) < len(named):
        raise ValueError(f"space names a column twice: {space!r}.")
    rest = sorted(set(range(len(table.columns))) - set(named))
    parts += [Part("category" if j in table.text else "line", (j,)) for j in rest]
    return tuple(sorted(parts, key=lambda part: (part.kind == "category", min(part.columns))))


def first_columns(parts: Sequence[Part], kind: str) -> list[int]:
    """Return the first column of each part of one kind."""
    return [part.columns[0] for part in parts if part.kind == kind]


def learn_inputs(table: Table, parts: Sequence[Part]) -> Inputs:
    """Describe a table's columns, of which the parts say which are categories."""
    return Inputs.learn(table, first_columns(parts, "category"))


def read_inputs(table: Table, space: Any) -> tuple[Inputs, tuple[Part, ...], Array]:
    """Return what a table's columns are, the parts of an estimator's `space`, and the rows encoded and wrapped."""
    inputs = learn_inputs(table, parts := read_parts(space, table))
    return inputs, parts, wrap(inputs.encode(table), parts, inputs.names)


def _as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def column_position(key: Any, names: Sequence[Any] | None, n_columns: int, argument: str) -> int:
    """Return the position of a column that is given by name or by position."""
    if isinstance(key, Integral) and 0 <= int(key) < n_columns:
        return int(key)
    if names is not None and key in names:
        return list(names).index(key)
    close = get_close_matches(str(key), [str(name) for name in names or ()], cutoff=0)
    known = f"The closest names are {close}" if close else f"Give a position from 0 to {n_columns - 1}"
    raise ValueError(f"{argument} names the column {key!r}, which X does not have. {known}.")


def wrap(x: Array, parts: Sequence[Part], names: Sequence[str]) -> Array:
    """Give each place one spelling, in place: longitudes in [−180, 180), phases in [0, period)."""
    for part in parts:
        first = x[:, part.columns[0]]
        if part.kind == "periodic":
            first %= part.period
        elif part.kind == "log":
            problem = (
                "an input on the log scale cannot be negative. Give the doses, and not their logarithms."
            )
            require(first[:, None] >= 0, first[:, None], "X", problem, [names[part.columns[0]]])
        elif part.kind == "sphere":
            latitude = x[:, part.columns[1:]]
            problem = "a latitude is from -90 to 90. Are the columns swapped? A sphere takes longitude first."
            require(np.abs(latitude) <= 90, latitude, "X", problem, [names[part.columns[1]]])
            problem = "a longitude is in degrees, from -360 to 360."
            require(np.abs(first[:, None]) <= 360, first[:, None], "X", problem, [names[part.columns[0]]])
            first -= 360 * np.floor((first + 180) / 360)
            first[np.abs(latitude[:, 0]) == 90] = 0
    return x


def with_whole_logs(box: Array, x: Array, parts: Sequence[Part]) -> Array:
    """Return the box of the bulk of x, widened to all its values on a log scale, where the highest are no outliers."""
    box = box.copy()
    for j in first_columns(parts, "log"):
        box[j] = x[:, j].min(initial=box[j, 0]), x[:, j].max(initial=box[j, 1])
    return box


def across_date_line(box: Array, x: Array, parts: Sequence[Part]) -> Array:
    """Return `with_whole_logs`, with longitudes that run on past 180 if the locations straddle the date line."""
    box = with_whole_logs(box, x, parts)
    for j in first_columns(parts, "sphere"):
        if len(x) and np.ptp(x[:, j]) > 180 > np.ptp(eastward := x[:, j] % 360):
            box[j] = eastward.min(), eastward.max()
    return box


@dataclass(frozen=True)
class Space:
    """The embedding of encoded inputs.

    `box` is mapped to the unit box. `units` is, for each part, the length in X's units of one unit of its
    coordinates. `centres` is, for each part that is a sphere, the direction of the data. A log's unit is in natural
    logs, and its coordinate is 0 at its `least` value above zero. Below that it levels off, so that
    zero in part g has the coordinate ``-gaps[g]``.
    """

    parts: tuple[Part, ...]
    box: Array
    units: Array
    centres: Array
    least: Array
    gaps: Array

    @classmethod
    def around(cls, parts: tuple[Part, ...], x: Array, box: Array, falling: Collection[int] = ()) -> "Space":
        """Return the space for the locations `x`. Along the `falling` parts, a curve goes on falling below them."""
        gaps = np.ones(len(parts))
        units, centres, least = np.ones(len(parts)), np.zeros((len(parts), 3)), np.ones(len(parts))
        for g, part in enumerate(parts):
            if part.kind == "periodic":
                units[g] = part.period / np.pi
            elif part.kind == "sphere":
                centres[g] = _directions(x[:, part.columns]).sum(axis=0) / max(len(x), 1)
                spread = 1 - centres[g] @ centres[g]  # the mean squared distance from the centre
                units[g] = EARTH_RADIUS * (min(2, 3 * np.sqrt(spread)) if spread > 1e-14 else 1e-6)
            elif part.kind == "log":
                values, (low, high) = x[:, part.columns[0]], box[part.columns[0]]
                if low < 0:
                    raise ValueError(
                        f"bounds start at {low:g}, but an input on the log scale cannot be negative."
                    )
                least[g] = low or values[values > 0].min(initial=high or 1)
                units[g] = np.log(max(high, least[g])) - np.log(least[g]) or 1
                gaps[g] = max(_FAR_LOGS / units[g], _FAR_RANGES)
                if g not in falling and (values == 0).any():
                    n_steps = len(np.unique(values[:: len(values) // 1000 + 1])) - 2
                    gaps[g] = np.clip(_STEPS_TO_ZERO / max(n_steps, 1), *_GAP_RANGE)
            elif part.kind != "category":
                units[g] = max(box[j, 1] - box[j, 0] for j in part.columns) or 1
        return cls(parts, box, units, centres, least, gaps)

    @cached_property
    def metric(self) -> Metric:
        """The metric of the unit box."""
        ends = np.cumsum([part.n_coordinates for part in self.parts])
        return Metric(np.ones(len(ends)), ends, sum(part.kind == "category" for part in self.parts))

    @property
    def extent(self) -> Array:
        """The range of each column that figures and grids cover: the box, or a whole period."""
        extent = self.box.copy()
        for part in self.parts:
            if part.kind == "periodic":
                extent[part.columns[0]] = 0, part.period
        return extent

    def least_of(self, j: int) -> float | None:
        """Return the least value above zero of a column on the log scale, or None for any other column."""
        part = Part("log", (j,))
        return float(self.least[self.parts.index(part)]) if part in self.parts else None

    def steps(self, j: int, low: float, high: float, n: int) -> Array:
        """Return n values of a column that are evenly spread on its scale. From zero, a log's first few are even."""
        if (least := self.least_of(j)) is None or (low <= 0 and (high <= least or n < 3)):
            return np.linspace(low, high, n)
        if low > 0:
            return np.geomspace(low, high, n)
        n_even = max(int(_LINEAR_SHARE * n), 1)
        return np.append(
            np.linspace(low, least, n_even, endpoint=False), np.geomspace(least, high, n - n_even)
        )

    def unwrap(self, x: Array) -> Array:
        """Return wrapped inputs with their longitudes as the box has them."""
        x = x.copy()
        for j in first_columns(self.parts, "sphere"):
            x[:, j] += 360 * (x[:, j] + 360 <= self.box[j, 1] + 1e-9)
        return x

    def coordinates(self, kind: str) -> list[int]:
        """Return the first coordinate of each part of one kind."""
        return [int(j) for j, part in zip(self.metric.starts, self.parts, strict=True) if part.kind == kind]

    def embed(self, x: Array) -> Array:
        """Return the coordinates of encoded, wrapped inputs."""
        points = np.empty((len(x), self.metric.ends[-1]))
        for part, unit, centre, least, gap, j in zip(
            self.parts, self.units, self.centres, self.least, self.gaps, self.metric.starts, strict=True
        ):
            if part.kind == "category":
                points[:, j] = x[:, part.columns[0]]
            elif part.kind == "periodic":
                angle = x[:, part.columns[0]] * (360 / part.period)
                points[:, j] = (1 + cosdg(angle)) / 2
                points[:, j + 1] = (1 + sindg(angle)) / 2
            elif part.kind == "log":
                with np.errstate(divide="ignore"):
                    logs = (np.log(x[:, part.columns[0]]) - np.log(least)) / unit
                points[:, j] = np.where(logs < 0, gap * np.tanh(logs / gap), logs)
            elif part.kind == "sphere":
                flat = _face_up(_directions(x[:, part.columns]) - centre, centre)
                points[:, j : j + 3] = 0.5 + flat * (EARTH_RADIUS / unit)
            else:
                for offset, column in enumerate(part.columns):
                    with np.errstate(over="ignore"):
                        np.divide(x[:, column] - self.box[column, 0], unit, out=points[:, j + offset])
        return np.clip(points, -_FARTHEST, _FARTHEST, out=points)

    def read_lengthscale(self, lengthscale: Any) -> Array:
        """Turn an estimator's `lengthscale` argument into a scale for each part."""
        lengths = as_floats(lengthscale, "lengthscale")
        if lengths.shape not in ((), (1,), (len(self.box),)):
            raise ValueError(
                f"lengthscale must be a number or {len(self.box)} numbers, not {lengths.tolist()}."
            )
        if not (lengths > 0).all():
            raise ValueError(f"lengthscale must be positive, not {lengths.tolist()}.")
        lengths = np.broadcast_to(lengths, len(self.box))
        for part in self.parts:
            if len(set(lengths[list(part.columns)])) > 1:
                raise ValueError(
                    f"lengthscale must be equal for the columns {part.columns} of one {part.kind}."
                )
        return np.clip(
            lengths[[part.columns[0] for part in self.parts]] / self.units, 1 / _FARTHEST, _FARTHEST
        )

    def lengthscale(self, scales: Array) -> Array:
        """Return a length scale in X's units for each column, from a scale for each part."""
        lengths = np.empty(len(self.box))
        for part, length in zip(self.parts, scales * self.units, strict=True):
            lengths[list(part.columns)] = length
        return lengths


def _directions(degrees: Array) -> Array:
    longitude, latitude = degrees.T
    ring = cosdg(latitude)
    return np.column_stack([ring * cosdg(longitude), ring * sindg(longitude), sindg(latitude)])


def _face_up(vectors: Array, centre: Array) -> Array:
    """Reflect `centre` onto the third axis. A region is then a thin slab, which keeps grids small."""
    normal = centre + np.array([0, 0, np.copysign(np.linalg.norm(centre) or 1, centre[2])])
    normal /= np.linalg.norm(normal)
    along = vectors[:, 0] * normal[0] + vectors[:, 1] * normal[1] + vectors[:, 2] * normal[2]
    return vectors - 2 * along[:, None] * normal
