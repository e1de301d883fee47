"""The coordinates in which terms live. The data fill about the unit box, whatever `bounds` the user gave."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.boxes import bulk_box
from probsurf.data.checks import Array
from probsurf.data.space import EARTH_RADIUS, Part, Space, with_whole_logs
from probsurf.latent import warps
from probsurf.latent.warps import Warp

_WIDEST_REGION = np.radians(45)  # from its centre; a stereographic map's scale has grown by 17% there
_WELL_BEYOND = 0.2  # of an input's range


@dataclass(frozen=True)
class Chart:
    """A `space` around the data, with some lines warped and some spheres mapped to a plane.

    `warps` is by the part's position, and `regions` lists the positions of those spheres. `box` holds the data's
    numeric coordinates, gross outliers aside. The categories' codes come after those.
    """

    space: Space
    warps: dict[int, Warp]
    regions: tuple[int, ...]
    box: Array

    @classmethod
    def candidates(
        cls, parts: tuple[Part, ...], x: Array, linear: Collection[int], monotone: Collection[int] = ()
    ) -> list["Chart"]:
        """Return the plain chart of some encoded rows and, if an input lies very unevenly, the warped one.

        The `linear` parts are never warped. On a log scale, they and the `monotone` ones fall a long way to zero.
        """
        space = Space.around(parts, x, with_whole_logs(bulk_box(x), x, parts), {*linear, *monotone})
        points, starts = space.embed(x), space.metric.starts
        spheres = [g for g, part in enumerate(parts) if part.kind == "sphere"]
        regions = tuple(
            g for g in spheres if _directions(space, g, points)[:, 2].min() > np.cos(_WIDEST_REGION)
        )
        proposed = {
            g: warps.propose(points[:, starts[g]])
            for g, part in enumerate(parts)
            if part.kind == "line" and g not in linear
        }
        choices = [{}, {g: warp for g, warp in proposed.items() if warp}]
        charts = [cls(space, each, regions, np.empty((0, 2))) for each in choices[: 1 + bool(choices[1])]]
        return [replace(chart, box=bulk_box(chart.points(x)[:, : chart.n_numeric])) for chart in charts]

    @cached_property
    def axes(self) -> list[Array]:
        """Each part's coordinates."""
        sizes = [part.n_coordinates - (g in self.regions) for g, part in enumerate(self.space.parts)]
        return np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])

    @cached_property
    def numeric_parts(self) -> list[int]:
        """The positions of the parts that are not categories."""
        return [g for g, part in enumerate(self.space.parts) if part.kind != "category"]

    @cached_property
    def n_numeric(self) -> int:
        """How many coordinates are not categories."""
        return sum(len(self.axes[g]) for g in self.numeric_parts)

    @cached_property
    def category_axes(self) -> list[int]:
        """The coordinates that are codes."""
        return list(range(self.n_numeric, self.axes[-1][-1] + 1))

    @cached_property
    def part_of(self) -> Array:
        """Each coordinate's part."""
        return np.repeat(np.arange(len(self.axes)), list(map(len, self.axes)))

    @cached_property
    def varying_parts(self) -> list[int]:
        """The numeric parts in which the data differ."""
        return [g for g in self.numeric_parts if np.ptp(self.box[self.axes[g]], axis=1).max() > 0]

    def points(self, x: Array) -> Array:
        """Return the coordinates of encoded, wrapped inputs."""
        points, starts = self.space.embed(x), self.space.metric.starts
        for g, warp in self.warps.items():
            points[:, starts[g]] = warp(points[:, starts[g]])
        for g in self.regions:
            directions = _directions(self.space, g, points)
            flat = 2 * directions[:, :2] / np.maximum(1 + directions[:, 2:], 1e-12)
            flat[directions[:, 2] < -1 + 1e-9] = 1e6  # the antipode has no direction, but is far
            points[:, starts[g] : starts[g] + 2] = 0.5 + flat * (EARTH_RADIUS / self.space.units[g])
        return np.delete(points, [starts[g] + 2 for g in self.regions], axis=1) if self.regions else points

    def is_well_beyond(self, x: Array, g: int) -> Array:
        """Say which encoded rows lie well beyond the range of a line, in its own unit."""
        low, high = self.space.box[j := self.space.parts[g].columns[0]]
        return np.abs(x[:, j] - (low + high) / 2) > (0.5 + _WELL_BEYOND) * (high - low)

    def unit(self, g: int) -> float:
        """Return one unit of a part's coordinates in X's units; for a warped line, in the data's middle."""
        if g not in self.warps:
            return float(self.space.units[g])
        warp = self.warps[g]
        t, slope = np.interp(0.5, warp.values, warp.knots), (np.diff(warp.values) / np.diff(warp.knots)).max()
        return float(self.space.units[g] * warp.width * np.cosh(t) / slope)


def _directions(space: Space, g: int, points: Array) -> Array:
    """Return a sphere's embedded points as unit vectors, with the data's centre on the third axis."""
    start, centre = space.metric.starts[g], space.centres[g]
    directions = (points[:, start : start + 3] - 0.5) * (space.units[g] / EARTH_RADIUS)
    directions[:, 2] = np.linalg.norm(centre) - np.copysign(1, centre[2]) * directions[:, 2]
    return directions
