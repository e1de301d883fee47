"""What the samplers share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.partition.bases import Basis, Design
from probsurf.runtime.threads import blocks

Alpha = float | tuple[float, ...]  # one for all the classes, or one for each
_LEAST = 1e-6


@dataclass(frozen=True)
class Target:
    """A posterior to sample."""

    basis: Basis
    data: Locations
    alpha: Alpha

    @cached_property
    def alphas(self) -> Array:
        """The prior's concentration for each class."""
        return np.full(self.data.counts.shape[1], self.alpha, float)

    @cached_property
    def design(self) -> Design:
        """The basis at the data."""
        return self.basis.design(self.data.x, self.data.points)

    @cached_property
    def shares(self) -> Array:
        """Σ_i φ_j(x_i) Y_is: each function's share of each class's count."""
        return self.design.shares(self.data.counts)


class Chain(Protocol):
    """One Markov chain, with its own random numbers."""

    @property
    def cost(self) -> float:
        """Rough nanoseconds a step, by which the work is capped."""

    def warm_up(self, n_steps: int) -> Array:
        """Like ``run(n_steps, 1)``, but free to adapt."""

    def run(self, n_draws: int, thin: int) -> Array:
        """Return the coefficients after every `thin` steps, ``(n_draws, functions, classes)``."""


Sampler = Callable[[np.random.Generator], Chain]


def gammas(shapes: Array, rng: np.random.Generator) -> Array:
    """Return Gamma draws for shapes of 1 or more, by Marsaglia and Tsang's method on whole arrays.

    That is twice as fast as NumPy's own loop, which is left the few draws that the method rejects.
    """
    d = shapes.ravel() - 1 / 3
    radius, angle = rng.random((2, (shapes.size + 1) // 2), np.float32)
    radius, angle = np.sqrt(-2 * np.log(1 - radius)), angle * np.float32(2 * np.pi)
    z = np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[: shapes.size]
    v = np.maximum(1 + z / np.sqrt(9 * d), 1e-30)
    v *= v * v
    rejected = np.flatnonzero(
        np.log(1 - rng.random(len(d), np.float32)) - 0.5 * z * z > d * (1 - v + np.log(v))
    )
    v *= d
    v[rejected] = rng.standard_gamma(d[rejected] + 1 / 3)
    return v.reshape(shapes.shape)


def log_gammas(shapes: Array, rng: np.random.Generator) -> Array:
    """Return the logs of Gamma draws. At tiny shapes the draws themselves underflow."""
    return np.log(gammas(shapes + 1, rng)) - rng.standard_exponential(shapes.shape) / shapes


def weights_from_logs(logs: Array) -> Array:
    """Return weights whose largest along the last axis is 1.

    Under a tiny alpha most coefficients would round to 0, and a boundary would cross itself in exact ties. So
    those below a millionth are squeezed into that millionth, in their true order.
    """
    logs = logs - reduce(np.maximum, np.moveaxis(logs, -1, 0))[..., None]
    depth = np.log(_LEAST) - logs
    return np.where(depth > 0, _LEAST / (1 + 0.1 * np.abs(depth)), np.exp(logs))


def dirichlet(shapes: Array, rng: np.random.Generator) -> Array:
    """Return Dirichlet draws over the last axis."""
    out = np.empty(shapes.shape)
    for rows in blocks(len(shapes), 16_000 / shapes[0].size):  # the temporaries stay in the cache
        weights = (
            gammas(shapes[rows], rng)
            if shapes[rows].min() >= 1
            else weights_from_logs(log_gammas(shapes[rows], rng))
        )
        total = reduce(np.add, np.moveaxis(weights, -1, 0))
        for s in range(shapes.shape[-1]):
            np.divide(weights[..., s], total, out=out[rows, ..., s])
    return out
