"""Hamiltonian Monte Carlo with many short chains side by side, so that each step is a few array operations."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array

N_CHAINS = 128
_WINDOWS = (3, 4, 5, 6)  # transitions of the warm-up, after each of which the chains' spread sets the metric
_ACCEPTANCE = 0.8
_PATH, _MOST_STEPS = 1.9, 24  # a path's length in posterior sds, and the most steps that it is cut into
_SHRINKAGE = 3.0  # draws for each coordinate, that the last metric counts as
_STRAGGLING = 6.0  # sds of the log density below its median, from which a chain is replaced in the warm-up
_GOOD_RHAT, _BAD_RHAT, _MOST_THINNING = 1.17, 1.5, 3

Density = Callable[[Array], tuple[Array, Array]]


@dataclass
class _Chains:
    """The chains' `state`, and its log density and gradient. Steps are `size` times the columns of `root`."""

    density: Density
    state: Array
    value: Array
    gradient: Array
    root: Array
    size: float
    rng: np.random.Generator

    def advance(self) -> float:
        """Make one transition, and return the mean chance of its acceptance."""
        momentum = self.rng.standard_normal(self.state.shape)
        sizes = self.size * self.rng.uniform(
            0.4, 1.3, N_CHAINS
        )  # short steps free a chain from a narrow place
        before, state, gradient = self.value - (momentum**2).sum(axis=0) / 2, self.state, self.gradient
        for step in range(min(int(_PATH / self.size) + 1, _MOST_STEPS)):
            momentum += self.root.T @ gradient * (sizes if step else sizes / 2)
            state = state + self.root @ momentum * sizes
            value, gradient = self.density(state)
        momentum += self.root.T @ gradient * (sizes / 2)
        change = np.nan_to_num(value - (momentum**2).sum(axis=0) / 2 - before, nan=-np.inf, posinf=-np.inf)
        chance = np.exp(np.minimum(change, 0))
        moved = self.rng.random(N_CHAINS) < chance
        self.state, self.value = np.where(moved, state, self.state), np.where(moved, value, self.value)
        self.gradient = np.where(moved, gradient, self.gradient)
        return float(chance.mean())

    def drop_stragglers(self) -> None:
        """Replace the chains that are far from the others by copies of those."""
        value = np.where(np.isfinite(self.value + self.gradient.sum(axis=0)), self.value, -np.inf)
        is_near = value > np.quantile(value, 0.75, method="higher") - _STRAGGLING * np.sqrt(
            len(self.state) / 2
        )
        picks = np.where(is_near, np.arange(N_CHAINS), self.rng.choice(np.flatnonzero(is_near), N_CHAINS))
        self.state, self.value, self.gradient = self.state[:, picks], value[picks], self.gradient[:, picks]

    def warm_up(self, n_transitions: int) -> None:
        """Tune the step's size, and then the metric.

        The metric is the geometric mean of the states' covariance and the inverse of the gradients'. For a normal
        density that is exact from any sample that spans it.
        """
        states, gradients = [], []
        for _ in range(n_transitions):
            self.drop_stragglers()
            self.size = min(self.size * np.exp(1.3 * (self.advance() - _ACCEPTANCE)), 1.0)
            states.append(self.state)
            gradients.append(self.gradient)
        spread, steepness = (
            (np.cov(each) * each.shape[1] + _SHRINKAGE * len(each) * np.eye(len(each)))
            / (each.shape[1] + _SHRINKAGE * len(each))
            for each in (
                np.linalg.solve(self.root, np.hstack(states[1:])),
                self.root.T @ np.hstack(gradients[1:]),
            )
        )
        lower = np.linalg.cholesky(spread)
        sizes, directions = np.linalg.eigh(lower.T @ steepness @ lower)
        self.root = self.root @ lower @ directions / np.maximum(sizes, 1e-12) ** 0.25


def _rhat(draws: Array) -> float:
    """Return the largest root of a quantity's variance over that within chains, for ``(draws, quantities, chains)``."""
    return float(np.sqrt(np.max(draws.var(axis=(0, 2)) / (draws.var(axis=0, ddof=1).mean(axis=1) + 1e-300))))


def sample(
    density: Density,
    mode: Array,
    root: Array,
    n_each: int,
    watched: Callable[[Array], Array],
    rng: np.random.Generator,
) -> tuple[Array, bool]:
    """Return ``(coordinates, n_each × chains)`` draws, and whether the `watched` quantities have mixed."""
    with np.errstate(all="ignore"):  # a path may diverge, and is then rejected
        state = mode[:, None] + root @ rng.standard_normal((len(mode), N_CHAINS)) * np.linspace(
            0, 1, N_CHAINS
        )
        chains = _Chains(density, state, *density(state), root, 0.7 * len(mode) ** -0.25, rng)
        for n_transitions in _WINDOWS:
            chains.warm_up(n_transitions)
        states: list[Array] = []
        for thinning in range(1, _MOST_THINNING + 1):
            while len(states) < thinning * n_each:
                chains.advance()
                states.append(chains.state)
            kept = states[thinning - 1 :: thinning]
            if (rhat := _rhat(np.array(list(map(watched, kept))))) < _GOOD_RHAT:
                break
    return np.hstack(kept), rhat < _BAD_RHAT
