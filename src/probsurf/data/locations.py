"""Distinct locations with their counts, here or in partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from probsurf.data.boxes import bulk_box, extremes
from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.curve import merge
from probsurf.data.space import Part, Space, across_date_line

T = TypeVar("T")
NEXT_TO_NO_DATA = 0.1  # a point is extrapolated where the weights of all the locations sum to less


@dataclass(frozen=True)
class Locations:
    """Distinct locations that have trials. `offset` counts those in the partitions before this one."""

    x: Array
    points: Array
    counts: Array
    offset: int = 0
    in_memory = True

    @classmethod
    def joined(cls, parts: Sequence["Locations"]) -> "Locations":
        """Return several sets of locations, one after another."""
        x, points, counts = zip(*((part.x, part.points, part.counts) for part in parts), strict=True)
        return cls(np.concatenate(x), np.concatenate(points), np.concatenate(counts))

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def trials(self) -> Array:
        """The trials at each location."""
        return row_totals(self.counts)

    @cached_property
    def totals(self) -> Array:
        """The count of each class over all locations."""
        return np.ones(len(self)) @ self.counts

    def map(self, function: Callable[["Locations"], T]) -> list[T]:
        """Apply a function to each partition: here, to the only one."""
        return [function(self)]

    def reduce(self, function: Callable[["Locations"], T], combine: Callable[[list[T]], T]) -> T:
        """Combine a function's results over the partitions: here there is only one."""
        return function(self)

    def take(self, rows: Array | slice) -> "Locations":
        """Return some of the locations."""
        return Locations(self.x[rows], self.points[rows], self.counts[rows])


class Data(Protocol):
    """Locations in one or more partitions, here or on a cluster. Statistics are sums over partitions."""

    def __len__(self) -> int: ...

    @property
    def in_memory(self) -> bool:
        """Whether every row is here, in one partition, and not on a cluster or left behind on one."""

    @property
    def totals(self) -> Array:
        """The count of each class over all locations."""

    def map(self, function: Callable[[Locations], T]) -> list[T]:
        """Apply a function to each partition."""

    def reduce(self, function: Callable[[Locations], T], combine: Callable[[list[T]], T]) -> T:
        """Combine a function's results over the partitions, a few at a time, where they are."""


def locate(x: Array, counts: Array, parts: tuple[Part, ...], bounds: Array | None) -> tuple[Space, Locations]:
    """Return the space and the locations of encoded, wrapped rows."""
    if not (tried := row_totals(counts) > 0).all():
        x, counts = x[tried], counts[tried]
    full = extremes(x) if len(x) else np.zeros((x.shape[1], 2))
    x, counts = merge(x, counts, full)
    box = bulk_box(x)
    if not np.array_equal(box, full):  # an outlier had squeezed the rest into a corner of the curve
        x, counts = merge(x, counts, box)
    space = Space.around(parts, x, across_date_line(box, x, parts) if bounds is None else bounds)
    return space, Locations(x, space.embed(x), counts)
