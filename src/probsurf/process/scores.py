"""Normal scores for a published process's joint draws.

Every location has its own noise, in proportion to the root of its trials, and a point's score is the kernel
sum of that noise over its standard deviation. So two points are correlated as far as they share data. The
prior's share of a point's counts comes from a smooth random field instead.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.data.reductions import totals_by_box
from probsurf.process.priors import Fixed
from probsurf.process.twin import TwinProcess
from probsurf.process.update import Process
from probsurf.sums import KernelSums
from probsurf.sums.fields import random_field
from probsurf.sums.kernels import Kernel, PairKernel

_POOLED_FROM = 2000  # locations; beyond this, those in one small box share their noise


class ProcessScores:
    """A `ScoreField`."""

    def __init__(self, process: Process, metric: Metric) -> None:
        self._process, self._metric, kernel = process, metric, process.kernel
        width = kernel.reach(np.exp(-1)) if isinstance(kernel, Kernel) else 1.0
        self._smooth = (
            process.unit.scaled(process.unit.scales / 4)
            if isinstance(kernel, PairKernel)
            else metric.scaled(metric.scales * width)
        )
        if len(process.data) < _POOLED_FROM or isinstance(kernel, PairKernel):
            parts = process.data.map(lambda part: (part.points, part.trials))
            self._points, self._trials = map(np.concatenate, zip(*parts, strict=True))
        else:
            sides = np.where(np.arange(len(metric.inverse)) < metric.n_numeric, 0.5 / self._smooth.inverse, 1)
            totals = totals_by_box(
                process.data, sides, lambda b: np.column_stack([b.trials, b.points * b.trials[:, None]])
            )
            self._points, self._trials = totals[:, 1:] / totals[:, :1], totals[:, 0]
            self._points[:, metric.n_numeric :] = np.rint(self._points[:, metric.n_numeric :])
        self._strength = process.prior.floor if isinstance(process.prior, Fixed) else 1.0
        self._twin = process if isinstance(process, TwinProcess) else None
        self._other_trials = self._twin.others.trials if self._twin else np.empty(0)
        self._n_scores = 1 if len(process.data.totals) == 2 else len(process.data.totals)
        self._variance = self._sums(self._trials[:, None], squared=True)
        n_noises = (len(self._trials) + len(self._other_trials) + 1) * self._n_scores
        self.draws_at_once = int(np.clip(2e7 / n_noises, 4, 4 + 256 / self._n_scores))

    def _sums(self, columns: Array, *, squared: bool = False) -> KernelSums:
        sources, kernel = self._process.placement.sources(self._points, columns), self._process.kernel
        return KernelSums(sources, replace(kernel, squared=squared), floor=1e-12 if squared else 1.0)

    def scores(self, n_draws: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Draw some fields, and return a function from points to their ``(points, scores, draws)``."""
        n_columns = self._n_scores * n_draws
        field = random_field(self._smooth, n_columns, rng)
        noise, other_noise = (
            np.column_stack(
                [trials, np.sqrt(trials)[:, None] * rng.standard_normal((len(trials), n_columns))]
            )
            for trials in (self._trials, self._other_trials)
        )
        noise_sums = self._sums(noise)

        def at(points: Array) -> Array:
            sums, variance = noise_sums(points, self._metric)[0], self._variance(points, self._metric)[0, 0]
            if self._twin:
                rows, weights = self._twin.neighbours(points)
                sums += np.einsum("nk,nkc->cn", weights, other_noise[rows])
                variance += np.vecdot(weights**2, self._other_trials[rows])
            trials, values = sums[0], sums[1:]
            from_data = trials / (trials + self._strength) * (variance > 1e-300)
            values *= np.sqrt(from_data / np.maximum(variance, 1e-300))
            values += field(points, np.sqrt(1 - from_data))
            return values.T.reshape(len(points), self._n_scores, n_draws)

        return at
