"""Locations with their counts, here or in partitions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeVar

import numpy as np

from probsurf.data.boxes import contains, extremes, outlier_fences
from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.replicates import Rows, join_masks, merge_people, place_starts, with_trials
from probsurf.data.space import Part, Space, across_date_line

T = TypeVar("T")
NEXT_TO_NO_DATA = 0.1  # a point is extrapolated where the weights of all the locations sum to less


@dataclass(frozen=True)
class Locations:
    """Rows that have trials. `offset` counts those in the partitions before this one.

    Each row is a place of its own, unless `replicate` marks some as replicates. Then the rows of one place are
    adjacent: the people's cluster, if there is one, and the replicates in the order of their counts.
    `exposure` has each row's pool size or effort, unless all are 1. A row with another exposure is a replicate.
    """

    x: Array
    points: Array
    counts: Array
    offset: int = 0
    replicate: Array | None = None
    exposure: Array | None = None
    in_memory = True

    @classmethod
    def joined(cls, parts: Sequence["Locations"]) -> "Locations":
        """Return several sets of locations, one after another."""
        x, points, counts = zip(*((part.x, part.points, part.counts) for part in parts), strict=True)
        replicate = join_masks([part.replicate for part in parts], list(map(len, parts)))
        is_exposed = any(part.exposure is not None for part in parts)
        exposure = np.concatenate([part.exposures for part in parts]) if is_exposed else None
        return cls(np.concatenate(x), np.concatenate(points), np.concatenate(counts), 0, replicate, exposure)

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def starts(self) -> Array:
        """The first row of each place."""
        return np.arange(len(self)) if self.replicate is None else place_starts(self.x)

    @property
    def n_places(self) -> int:
        """How many distinct places the rows are at."""
        return len(self if self.replicate is None else self.starts)

    @property
    def positions(self) -> Array:
        """Each row's position among the rows of its place, from 0."""
        return np.arange(len(self)) - np.repeat(self.starts, np.diff(self.starts, append=len(self)))

    def pooled(self) -> "Locations":
        """Return one row for each place, with the counts of all its rows."""
        if self.n_places == len(self):
            return Locations(self.x, self.points, self.counts)
        return Locations(
            self.x[self.starts], self.points[self.starts], np.add.reduceat(self.counts, self.starts)
        )

    @property
    def exposures(self) -> Array:
        """The exposure of each row."""
        return np.ones(len(self)) if self.exposure is None else self.exposure

    @cached_property
    def trials(self) -> Array:
        """The trials of each row."""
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
        replicate, exposure = (
            None if each is None else each[rows] for each in (self.replicate, self.exposure)
        )
        return Locations(self.x[rows], self.points[rows], self.counts[rows], 0, replicate, exposure)


class Data(Protocol):
    """Locations in one or more partitions, here or on a cluster. Statistics are sums over partitions."""

    def __len__(self) -> int: ...

    @property
    def n_places(self) -> int:
        """How many distinct places there are. The length counts rows, which with replicates are more."""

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


def _with_exposure_column(rows: Rows, exposure: Array) -> Rows:
    """Make replicates of the rows whose exposure is not 1, and append it to their counts, to be sorted with them.

    The other rows get 0, which stays 0 when the people at a place are added up.
    """
    x, counts, replicate = rows
    is_other = exposure != 1
    counts = np.column_stack([counts, np.where(is_other, exposure, 0)])
    return x, counts, is_other if replicate is None else is_other | replicate


def locate(
    x: Array,
    counts: Array,
    parts: tuple[Part, ...],
    bounds: Array | None,
    replicate: Array | None = None,
    exposure: Array | None = None,
) -> tuple[Space, Locations]:
    """Return the space and the locations of encoded, wrapped rows. All but the replicates merge by place."""
    rows = with_trials(x, counts, replicate)
    if exposure is not None and (exposure == 1).all():
        exposure = None
    if exposure is not None:
        rows = _with_exposure_column(rows, exposure[row_totals(counts) > 0])
    full = extremes(rows[0]) if len(rows[0]) else np.zeros((x.shape[1], 2))
    rows, places = merge_people(*rows, full)
    box, fences = full, outlier_fences(places)
    if not contains(fences, full.T).all():  # an outlier had squeezed the rest into a corner of the curve
        box = extremes(places, fences)
        rows, places = merge_people(*rows, box)
    space = Space.around(parts, places, across_date_line(box, places, parts) if bounds is None else bounds)
    x, counts, replicate = rows
    if exposure is not None:
        counts, exposure = (
            np.ascontiguousarray(counts[:, :-1]),
            np.where(counts[:, -1] == 0, 1, counts[:, -1]),
        )
    return space, Locations(x, space.embed(x), counts, 0, replicate, exposure)
