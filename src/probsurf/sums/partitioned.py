"""Sources in partitions on a cluster. Sums and lattices simply add over the partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Data, Locations
from probsurf.data.reductions import total
from probsurf.sums.lattice import Lattice
from probsurf.sums.request import Request
from probsurf.sums.sources import Outline, Sources

Local = Callable[[Locations], Sources]


def _pairwise(local: Local, request: Request, part: Locations) -> Array:
    return local(part).pairwise(replace(request, own=request.own - part.offset))


def _spread(local: Local, density: Array, part: Locations) -> list[Lattice]:
    sources = local(part)
    return [sources.spread(density)] if sources.outline.n_strays < len(part) else []


def _add_lattices(found: list[list[Lattice]]) -> list[Lattice]:
    lattices = [lattice for each in found for lattice in each]
    return [Lattice.added(lattices)] if lattices else []


@dataclass(frozen=True)
class PartitionedSources:
    """`Sources` made by `local` from each partition, where it lies. Only queries, sums and lattices travel."""

    data: Data
    local: Local
    pair_cost = 1.0

    @cached_property
    def outline(self) -> Outline:
        """What planning needs to know."""
        local = self.local
        return Outline.joined(self.data.map(lambda part: local(part).outline))

    @property
    def strays(self) -> "PartitionedSources":
        """The sources outside the outline's region."""
        local = self.local
        return PartitionedSources(self.data, lambda part: local(part).strays)

    def collect(self) -> tuple[Array, Array]:
        """Return the points and the columns themselves. This is for a few strays only."""
        local = self.local
        points, columns = zip(
            *self.data.map(lambda part: attrgetter("points", "columns")(local(part))), strict=True
        )
        return np.concatenate(points), np.concatenate(columns)

    def pairwise(self, request: Request) -> Array:
        """Return sums taken pair by pair."""
        return self.data.reduce(partial(_pairwise, self.local, request), total)

    def spread(self, density: Array) -> Lattice:
        """Return the columns of all but the strays, spread on a lattice."""
        return self.data.reduce(partial(_spread, self.local, density), _add_lattices)[0]
