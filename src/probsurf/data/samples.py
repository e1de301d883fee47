"""Samples of the locations that depend on their coordinates alone, not on a seed or on their order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from probsurf.data.boxes import OFF_GRID
from probsurf.data.checks import Array
from probsurf.data.locations import Data, Locations, T
from probsurf.runtime.threads import blocks, run_all

_CELLS = (
    1048573  # to which `lottery` rounds a unit: a prime near 2²⁰, so that no regular grid lines up with them
)
_ABRIDGED_PLACES = 20_000


def lottery(points: Array, positions: Array | None = None) -> Array:
    """Return a number in (0, 1) for each point: as if random, but a function of its coordinates alone.

    Coordinates are first rounded to about a millionth of the box, so that a change of units keeps the draw.
    With `positions`, each row's among those of its place, every row after a place's first gets a draw of its own.
    """
    integers = np.floor(np.clip(points, -1e12, 1e12) * _CELLS + OFF_GRID).astype(np.int64)
    draws = scramble(integers)
    if positions is not None:
        later = np.flatnonzero(positions)
        draws[later] = scramble(np.column_stack([integers[later], positions[later]]))
    return draws


def scramble(integers: Array) -> Array:
    """Return a hash of each row of 64-bit integers, as a number in (0, 1)."""
    state = np.zeros(len(integers), np.uint64)
    for column in integers.T:
        state += column.view(np.uint64)
        for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64's finaliser
            state += np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(shift)
            state *= np.uint64(multiplier)
    return ((state >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52


@dataclass(frozen=True)
class Sample:
    """Some locations, their numbers among all, and the chance that each had of being picked."""

    locations: Locations
    index: Array
    chance: Array


@dataclass(frozen=True)
class Abridged:
    """What a model keeps of data on a cluster: their size, and some places, with counts scaled up to theirs."""

    some: Locations
    n_rows: int
    n_places: int
    totals: Array
    in_memory = False

    @classmethod
    def of(cls, data: Data) -> "Abridged":
        """Return the abridgement of any data."""
        picked = sample(data, _ABRIDGED_PLACES, by_trials=True, pooled=True)
        return cls(
            replace(picked.locations, counts=picked.locations.counts / picked.chance[:, None]),
            len(data),
            data.n_places,
            data.totals,
        )

    def __len__(self) -> int:
        return self.n_rows

    def map(self, function: Callable[[Locations], T]) -> list[T]:
        """Apply a function to the sample."""
        return [function(self.some)]

    def reduce(self, function: Callable[[Locations], T], combine: Callable[[list[T]], T]) -> T:
        """Apply a function to the sample."""
        return function(self.some)


def sample(data: Data, size: int, *, by_trials: bool = False, pooled: bool = False) -> Sample:
    """Return about `size` rows, picked by `lottery`, with equal chances or in proportion to trials.

    Replicates are picked independently of each other. With `pooled`, whole places are picked, each as one row.
    """
    data = data.some if isinstance(data, Abridged) else data
    n = data.n_places if pooled else len(data)
    rate = size / (data.totals.sum() if by_trials else n) if n > size else np.inf

    def pick(whole: Locations) -> tuple[Locations, Array, Array]:
        part, index = (whole.pooled(), whole.starts) if pooled else (whole, np.arange(len(whole)))
        chance = np.minimum(1, rate * (part.trials if by_trials else np.ones(len(part))))
        if rate == np.inf:
            return part, index + whole.offset, chance
        positions = part.positions if part.n_places < len(part) else None

        def wins(rows: slice) -> Array:
            return lottery(part.points[rows], None if positions is None else positions[rows]) < chance[rows]

        won = run_all(wins, blocks(len(part), 1 << 15))
        rows = np.flatnonzero(np.concatenate(won)) if won else np.arange(0)
        return part.take(rows), index[rows] + whole.offset, chance[rows]

    picked, index, chance = zip(*data.map(pick), strict=True)
    return Sample(Locations.joined(picked), np.concatenate(index), np.concatenate(chance))
