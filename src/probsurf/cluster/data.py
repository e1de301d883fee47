"""Locations that stay on the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import dask

from probsurf.cluster.blocks import combined, shared
from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.data.replicates import Rows
from probsurf.data.space import Space
from probsurf.runtime.threads import use_threads

T = TypeVar("T")


def _apply(function: Callable[..., T], rows: Rows, space: Space, offset: int, *more: Any) -> T:
    with use_threads(1):  # Dask has a task for each core already
        return function(Locations(rows[0], space.embed(rows[0]), rows[1], offset, rows[2]), *more)


@dataclass(frozen=True)
class ClusterData:
    """`Data` whose partitions are persisted `Rows`, with no place in two. If a worker dies, Dask rebuilds them."""

    partitions: list[Any]
    offsets: list[int]  # of each partition's first row, and last the number of rows
    n_places: int
    totals: Array
    space: Space
    in_memory = False

    def __len__(self) -> int:
        return self.offsets[-1]

    def tasks(self, function: Callable[..., Any], *more: Any) -> list[Any]:
        """Return a delayed ``function(locations, *more)`` for each partition."""
        once, space = shared(function), shared(self.space)
        return [
            dask.delayed(_apply, pure=False)(once, rows, space, offset, *more)
            for rows, offset in zip(self.partitions, self.offsets, strict=False)
        ]

    def map(self, function: Callable[[Locations], T]) -> list[T]:
        """Apply a function to each partition."""
        return list(dask.compute(*self.tasks(function)))

    def reduce(self, function: Callable[[Locations], T], combine: Callable[[list[T]], T]) -> T:
        """Combine a function's results over the partitions, on the workers."""
        return combined(self.tasks(function), combine).compute()
