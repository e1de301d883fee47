"""The sampler for few trials: each trial is assigned a basis function, and the coefficients integrate out.

Given the assignments, a_j is Dirichlet(alpha + counts_j). A step proposes, for every trial, a function drawn
from φ(x_i), so only the ratio of two Dirichlet predictions decides, whatever the size of the basis.
"""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.partition.chain import Target, dirichlet
from probsurf.runtime.jit import compiled, inlined

_INDEX_BITS = 12  # an entry of an alias table: a 20-bit threshold, then the other index


@compiled
def _fill_alias_tables(values: Array, out: Array) -> None:
    """Walker's alias method, by Vose's two stacks."""
    width = values.shape[1]
    height, stack = np.empty(width), np.empty(width, np.intp)
    for i in range(len(values)):
        n_short, tall = 0, width
        for k in range(width):
            height[k] = values[i, k] * width
            out[i, k] = k
            if height[k] < 1:
                stack[n_short], n_short = k, n_short + 1
            else:
                tall -= 1
                stack[tall] = k
        while n_short and tall < width:
            short, donor = stack[n_short - 1], stack[tall]
            out[i, short] = (int(max(height[short], 0.0) * (1 << 20)) << _INDEX_BITS) | donor
            height[donor] -= 1 - height[short]
            if height[donor] < 1:
                stack[n_short - 1], tall = donor, tall + 1
            else:
                n_short -= 1


@dataclass(frozen=True)
class Trials:
    """Every trial's location, class and first function, and alias tables to draw a function from φ at each location."""

    location: Array
    label: Array
    start: Array
    tables: Array
    widths: Array
    strides: Array

    @classmethod
    def of(cls, target: Target, rng: np.random.Generator | None = None) -> "Trials":
        """List the trials of whole-number counts: by location, or shuffled by `rng`."""
        design, counts = target.design, target.data.counts
        cell = np.repeat(np.arange(counts.size), counts.ravel().astype(np.intp))
        location, label = np.divmod(cell if rng is None else rng.permutation(cell), counts.shape[1])
        widths = np.array([values.shape[1] for values in design.values])
        tables = np.zeros((len(widths), len(design), widths.max()), np.uint32)
        for axis, values in enumerate(design.values):
            _fill_alias_tables(values, table := np.empty(values.shape, np.uint32))
            tables[axis, :, : widths[axis]] = table
        arrays = (location, label, (design.first @ design.strides)[location], tables, widths, design.strides)
        return cls(*(array.astype(np.uint32) for array in arrays))

    @property
    def arrays(self) -> tuple[Array, ...]:
        """The fields, for compiled code."""
        return self.location, self.label, self.start, self.tables, self.widths, self.strides


@inlined
def random_bits(state: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Return SplitMix64's next state and output. A call into NumPy's generator would double a step's time."""
    state += np.uint64(0x9E3779B97F4A7C15)
    bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state, bits ^ (bits >> np.uint64(31))


@compiled
def reassign(
    trials: tuple[Array, ...], n_trials: int, assigned: Array, shapes: Array, n_steps: int, state: np.uint64
) -> np.uint64:
    """Take steps over the first `n_trials`. `shapes` has alpha + each function's counts, and last their total."""
    location, label, start, tables, widths, strides = trials
    total, low, half = np.uintp(shapes.shape[1] - 1), np.uint64(0xFFFFFFFF), np.uint64(32)
    for _ in range(n_steps):
        for t in range(np.uintp(n_trials)):
            i, s, old = location[t], label[t], np.uint64(assigned[t])
            new, bits = np.uint64(start[t]), state
            for axis in range(np.uintp(len(widths))):
                state, bits = random_bits(state)
                scaled = (bits & low) * widths[axis]  # its high half picks an entry, its low half a side
                entry = np.uint64(tables[axis, i, scaled >> half])
                stays = (scaled & low) < entry & ~np.uint64((1 << _INDEX_BITS) - 1)
                pick = scaled >> half if stays else entry & np.uint64((1 << _INDEX_BITS) - 1)
                new += pick * strides[axis]
            uniform = (np.int64(bits >> half) + 0.5) * 2.0**-32
            gain, loss = shapes[new, s] * (shapes[old, total] - 1), (shapes[old, s] - 1) * shapes[new, total]
            moves = uniform * loss < gain  # used as a number: a branch here could not be predicted
            shapes[old, s] -= moves
            shapes[old, total] -= moves
            shapes[new, s] += moves
            shapes[new, total] += moves
            assigned[t] = old + np.uint64(moves) * (new - old)
    return state


@compiled
def _record(
    trials: tuple[Array, ...], assigned: Array, shapes: Array, thin: int, state: np.uint64, out: Array
) -> None:
    for draw in range(len(out)):
        state = reassign(trials, len(assigned), assigned, shapes, thin, state)
        for s in range(out.shape[2]):
            for j in range(len(shapes)):
                out[draw, j, s] = shapes[j, s]


def prior_shapes(target: Target) -> Array:
    """Return the `shapes` of `reassign` before any trial."""
    return np.tile(np.r_[target.alphas, target.alphas.sum()], (target.design.n_functions, 1))


def seed_from(rng: np.random.Generator) -> np.uint64:
    """Return a state for `random_bits`."""
    return rng.integers(2**64, dtype=np.uint64)


class CollapsedChain:
    """A `Chain` over the trials' assignments."""

    def __init__(self, target: Target, trials: Trials, rng: np.random.Generator) -> None:
        self._trials, self._rng, design = trials, rng, target.design
        likeliest = design.first + np.column_stack([values.argmax(axis=1) for values in design.values])
        self._assigned = (likeliest @ design.strides)[trials.location].astype(np.uint32)
        self._shapes = prior_shapes(target)
        np.add.at(self._shapes, (self._assigned, trials.label), 1)
        np.add.at(self._shapes, (self._assigned, -1), 1)
        self.cost = 3.0 * (1 + len(trials.widths)) * len(trials.label)

    def warm_up(self, n_steps: int) -> Array:
        """Take steps. There is nothing to adapt."""
        return self.run(n_steps, 1)

    def run(self, n_draws: int, thin: int) -> Array:
        """Return the coefficients after every `thin` steps."""
        shapes = np.empty((n_draws, len(self._shapes), self._shapes.shape[1] - 1))
        _record(self._trials.arrays, self._assigned, self._shapes, thin, seed_from(self._rng), shapes)
        return dirichlet(shapes, self._rng)
