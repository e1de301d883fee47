"""A posterior that is known through draws."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.posterior.base import Posterior, View
from probsurf.runtime.threads import blocks, run_all, use_threads

_BLOCK_VALUES = 1 << 21


class DrawPosterior(Posterior):
    """A `Posterior` whose summaries come from draws, which are made a block of points at a time."""

    _limits = (0.0, 1.0)  # rounding must not take a quantile past these

    def __init__(
        self, view: View, extrapolated: Array, mean: Array, draws: Callable[[slice], Array], n_draws: int
    ) -> None:
        """Take `draws`, which returns a new array ``(points[, q], n_draws)`` for a slice of the points."""
        super().__init__(view, extrapolated)
        self._mean, self._draws, self._n_draws = mean, draws, n_draws

    def _summarise(self, summary: Callable[[Array], Array]) -> Array:
        parts = blocks(len(self._mean), _BLOCK_VALUES / (self._n_draws * self._mean[0].size))
        with use_threads(self.view.n_jobs):
            return np.concatenate(run_all(lambda rows: summary(self._draws(rows)), parts, "Summarising"))

    @property
    def mean(self) -> Array:
        """The posterior mean of the probability."""
        return self._mean

    @cached_property
    def variance(self) -> Array:
        """The posterior variance of the probability."""

        def spread(draws: Array) -> Array:
            draws -= draws.mean(axis=-1, keepdims=True)
            return np.vecdot(draws, draws).astype(float) / self._n_draws

        return self._summarise(spread)

    def _quantiles(self, levels: list[float]) -> Array:
        position = np.array(levels) * (self._n_draws - 1)
        below, above = np.floor(position).astype(int), np.ceil(position).astype(int)

        def interpolate(draws: Array) -> Array:
            draws.sort(axis=-1)  # NumPy's vectorised sort beats np.quantile's selection several times over
            return draws[..., below] + (position - below) * (draws[..., above] - draws[..., below])

        return np.clip(self._summarise(interpolate), *self._limits)

    def _exceedance(self, t: float) -> Array:
        return self._summarise(lambda draws: np.count_nonzero(draws > t, axis=-1) / self._n_draws)

    def _sample(self, n_draws: int, rng: np.random.Generator) -> Array:
        picks = rng.integers(self._n_draws, size=(len(self._mean), *[1] * (self._mean.ndim - 1), n_draws))
        parts = blocks(len(picks), _BLOCK_VALUES / self._n_draws)
        chosen = [np.take_along_axis(self._draws(rows), picks[rows], axis=-1) for rows in parts]
        return np.moveaxis(np.concatenate(chosen), -1, 0).astype(float)
