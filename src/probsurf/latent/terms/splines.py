"""Sparse features: tensor products of B-splines along numeric axes, and indicators along categories.

Level l has half the spacing of level l − 1. A spline's key packs its whole-number position along every axis, so
only the splines that are kept take any room, however deep the levels go.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.latent.terms.base import Features
from probsurf.runtime.jit import compiled, inlined

KEY_BITS = 62
STAND_INS = 1024  # random weights that serve, in joint draws, for all those that are not kept
_LEVEL_SALT = 7919  # any large prime, so that one key has another stand-in in each level
# The mean of Σφ² over the quadratic or the cubic splines at a point. Dividing by it gives a level the variance 1.
_MEAN_SQUARES = (11 / 20, 151 / 315)


@inlined
def _splines(x: Array, inverse: Array, n_numeric: int, degree: int, values: Array) -> int:
    """Fill in the values of the splines at one point, and return the first one's key."""
    bits = KEY_BITS // len(x)
    edge, key, n = float(1 << (bits - 1)), 0, 1
    values[0] = 1.0
    for axis in range(len(x)):
        position = min(max(x[axis] * inverse[axis], -edge), edge - 4)
        cell = np.floor(position)
        key = (key << bits) + int(cell) + (1 << (bits - 1))
        if axis < n_numeric:
            t, u = position - cell, 1 - (position - cell)
            for k in range(n - 1, -1, -1):
                if degree == 2:
                    value = values[k] * (1 / 2 / np.sqrt(_MEAN_SQUARES[0]))
                    values[3 * k], values[3 * k + 1], values[3 * k + 2] = (
                        value * u * u,
                        value * (1 + 2 * t * u),
                        value * t * t,
                    )
                else:
                    value = values[k] * (1 / 6 / np.sqrt(_MEAN_SQUARES[1]))
                    values[4 * k], values[4 * k + 1] = value * u * u * u, value * (4 - 3 * t * t * (1 + u))
                    values[4 * k + 2], values[4 * k + 3] = (
                        value * (4 - 3 * u * u * (1 + t)),
                        value * t * t * t,
                    )
            n *= degree + 1
    return key


@inlined
def _scrambled(key: int) -> int:
    """Return 31 well mixed bits, by Fibonacci hashing."""
    golden = np.uint64(0x9E3779B97F4A7C15)
    mixed = np.uint64(key) * golden
    return int(np.int64(((mixed ^ (mixed >> np.uint64(32))) * golden) >> np.uint64(33)))


@compiled
def _evaluate(
    x: Array, inverse: Array, n_numeric: int, degree: int, steps: Array, keys: Array, starts: Array
) -> tuple[Array, Array, Array]:
    n, n_levels = len(steps), len(inverse)
    values, indices = np.empty((len(x), n_levels, n)), np.empty((len(x), n_levels, n), np.int32)
    left_out, last = np.empty((len(x), n_levels)), np.full(n_levels, -1)
    for i in range(len(x)):
        for level in range(n_levels):
            first = _splines(x[i], inverse[level], n_numeric, degree, values[i, level])
            at, end, total = starts[level], starts[level + 1], 0.0
            for k in range(n):
                # Rows come along a curve, so most share their coarser cells with the last.
                if first == last[level]:
                    index = indices[i - 1, level, k]
                else:
                    key = first + steps[k]
                    if at < end and keys[at] < key:
                        is_next = at + 1 == end or keys[at + 1] >= key
                        at += 1 if is_next else np.searchsorted(keys[at:end], key)
                    is_kept = at < end and keys[at] == key
                    index = at if is_kept else -1 - _scrambled(key + _LEVEL_SALT * level) % (2 * STAND_INS)
                indices[i, level, k] = index
                total += values[i, level, k] ** 2 if index < 0 else 0.0
            left_out[i, level], last[level] = total, first
    return values.reshape(len(x), -1), left_out, indices.reshape(len(x), -1)


@compiled
def _sums(
    x: Array,
    inverse: Array,
    n_numeric: int,
    degree: int,
    steps: Array,
    columns: Array,
    powers: Array,
    room: int,
) -> tuple[Array, Array]:
    # An open-addressed table maps keys to places. Sorting nine keys a row would take several times as long.
    table = np.full(2 * room, -1, np.int32)
    keys, sums = np.empty(room, np.int64), np.empty((room, len(powers)))
    values, places, last, n = np.empty((3, len(steps))), np.empty(len(steps), np.int64), -1, 0
    for i in range(len(x)):
        first = _splines(x[i], inverse, n_numeric, degree, values[0])
        for k in range(len(steps)):
            values[1, k] = values[0, k] ** 2
            values[2, k] = values[1, k] ** 2
            if first != last:
                slot = (_scrambled(first + steps[k]) * len(table)) >> 31
                while table[slot] >= 0 and keys[table[slot]] != first + steps[k]:
                    slot = slot + 1 if slot + 1 < len(table) else 0
                if table[slot] < 0:
                    table[slot], keys[n], sums[n] = n, first + steps[k], 0.0
                    n += 1
                places[k] = table[slot]
            for c in range(len(powers)):
                sums[places[k], c] += values[powers[c], k] * columns[i, c]
        last = first
    return keys[:n], sums[:n]


@dataclass(frozen=True)
class Splines:
    """Splines with the `spacing` of level 0 along each numeric axis, which come before `n_categories` others.

    The `keys` of the splines that are kept ascend within each level, and each level's begin at one of `starts`.
    `parameters` are the term's when they were chosen.
    """

    spacing: Array
    n_categories: int
    degree: int
    keys: Array
    starts: Array
    parameters: Array

    @classmethod
    def empty(cls, spacing: Array, n_categories: int, degree: int = 2) -> "Splines":
        """Return a lattice that keeps no spline."""
        return cls(spacing, n_categories, degree, np.empty(0, np.int64), np.zeros(2, np.int64), np.empty(0))

    @property
    def depth(self) -> int:
        """How many levels there are."""
        return len(self.starts) - 1

    @property
    def bits(self) -> int:
        """How many of a key's bits each axis has."""
        return KEY_BITS // (len(self.spacing) + self.n_categories)

    @cached_property
    def levels(self) -> Array:
        """Each kept spline's level."""
        return np.repeat(np.arange(self.depth), np.diff(self.starts))

    @cached_property
    def _steps(self) -> Array:
        """The keys of the splines at a point, less the first one's."""
        steps = np.zeros(1, np.int64)
        for width in [self.degree + 1] * len(self.spacing) + [1] * self.n_categories:
            steps = ((steps[:, None] << self.bits) + np.arange(width)).ravel()
        return steps

    def _spacings(self, levels: Array) -> Array:
        return np.hstack([self.spacing * 0.5 ** levels[:, None], np.ones((len(levels), self.n_categories))])

    def features(self, x: Array, depth: int = 0) -> Features:
        """Return the splines at x, in every level or in at least `depth`."""
        starts = np.append(self.starts, [len(self.keys)] * (depth - self.depth)).astype(np.int64)
        inverse = 1 / self._spacings(np.arange(len(starts) - 1))
        x, n_numeric = np.ascontiguousarray(x), len(self.spacing)
        return Features(*_evaluate(x, inverse, n_numeric, self.degree, self._steps, self.keys, starts))

    def sums(self, x: Array, level: int, columns: Array, powers: tuple[int, ...]) -> tuple[Array, Array]:
        """Return the keys of a level's splines φ that touch x, and each one's Σ φ^power · column, for 1, 2 or 4."""
        inverse = 1 / self._spacings(np.array([level]))[0]
        room = min(len(x) * len(self._steps), np.prod(np.diff(extremes(x))[:, 0] * inverse + 6))
        return _sums(
            x, inverse, len(self.spacing), self.degree, self._steps, columns, np.array(powers) // 2, int(room)
        )

    def neighbours(self, axis: int) -> Array:
        """Return the pairs of kept splines that are one step apart along an axis, ``(2, pairs)``."""
        step = 1 << self.bits * (len(self.spacing) + self.n_categories - 1 - axis)
        pairs = []
        for start, keys in zip(self.starts, np.split(self.keys, self.starts[1:-1]), strict=False):
            pairs.append(start + np.array(np.intersect1d(keys + step, keys, True, True)[1:]))
        return np.hstack(pairs)

    @cached_property
    def supports(self) -> Array:
        """The box in which each kept spline is not zero: lows and highs, ``(2, axes, splines)``."""
        is_numeric = np.arange(len(self.spacing) + self.n_categories)[:, None] < len(self.spacing)
        shifts = self.bits * np.arange(len(is_numeric))[::-1, None]
        cells = ((self.keys >> shifts) & ((1 << self.bits) - 1)) - (1 << (self.bits - 1))
        edges = np.array(
            [cells - np.where(is_numeric, self.degree, 0.5), cells + np.where(is_numeric, 1, 0.5)]
        )
        return edges * self._spacings(self.levels).T


def stand_ins(n_columns: int, rng: np.random.Generator) -> Callable[[], Array]:
    """Return a function that draws, once and only if it is called, the weights that serve for splines not kept."""
    seed = rng.integers(2**63)
    return cache(lambda: np.random.default_rng(seed).standard_normal((STAND_INS, n_columns)))


def left_out_draws(features: Features, sds: Array, table: Callable[[], Array]) -> Array:
    """Return draws of the splines that are not kept, given each level's sd.

    A hash of its key gives each spline a row of the table and a sign, so that those that share a row are not
    correlated on average.
    """
    assert features.indices is not None
    is_left_out, slots = features.indices < 0, -1 - features.indices
    values = features.values * np.repeat(sds, slots.shape[1] // len(sds)) * (1 - 2 * (slots & 1))
    starts = np.append(0, np.cumsum(is_left_out.sum(axis=1)))
    return (
        sparse.csr_array((values[is_left_out], slots[is_left_out] >> 1, starts), (len(slots), STAND_INS))
        @ table()
    )
