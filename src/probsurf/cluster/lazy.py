"""The posterior at a Dask array or data frame: nothing is computed until it is asked for."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial, reduce
from operator import attrgetter, call, methodcaller
from typing import Any

import dask
import dask.array as da
import numpy as np

from probsurf.cluster.blocks import combined, lengths, row_blocks, shared
from probsurf.data.checks import Array, probability, tails
from probsurf.data.locations import Locations
from probsurf.data.metric import Metric
from probsurf.posterior import Posterior
from probsurf.sums import KernelSums

_ATTRIBUTES = ("mean", "variance", "std", "alpha", "beta", "extrapolated")


def _summarise(summary: Callable[[Posterior], Any], posterior: Posterior | None, example: Any) -> Any:
    return example[:0] if posterior is None else summary(posterior)


class LazyPosterior:
    """A `Posterior` whose arrays and frame are Dask's, partitioned as X is.

    It has ``mean``, ``variance``, ``std``, ``alpha``, ``beta``, ``extrapolated`` and the methods below.
    """

    def __init__(self, X: Any, posteriors: Callable[[list[Any]], list[Any]], example: Posterior) -> None:
        """Take a function from delayed blocks to their delayed posteriors, which are None for empty ones."""
        self._blocks, self._lengths = row_blocks(X), lengths(X)
        self._posteriors, self._example = posteriors(self._blocks), example

    def _array(self, summary: Callable[[Posterior], Array]) -> da.Array:
        like = summary(self._example)
        tasks = (
            dask.delayed(_summarise, pure=False)(summary, posterior, like) for posterior in self._posteriors
        )
        return da.concatenate(
            [
                da.from_delayed(task, (n, *like.shape[1:]), like.dtype)
                for task, n in zip(tasks, self._lengths, strict=True)
            ]
        )

    def __getattr__(self, name: str) -> da.Array:
        if name not in _ATTRIBUTES:
            raise AttributeError(f"A lazy posterior has no {name!r}. See to_frame, or compute X first.")
        return self._array(attrgetter(name))

    def quantile(self, p: float) -> da.Array:
        """Return the quantile at `p`."""
        return self._array(methodcaller("quantile", probability(p, "p")))

    def interval(self, level: float = 0.95) -> tuple[da.Array, da.Array]:
        """Return the lower and upper ends of the equal-tailed credible interval."""
        lower, upper = map(self.quantile, tails(level))
        return lower, upper

    def exceedance(self, t: float) -> da.Array:
        """Return P(probability > t)."""
        return self._array(methodcaller("exceedance", t))

    def to_frame(self, level: float = 0.95, exceed: Sequence[float] = (), trials: int | None = None) -> Any:
        """Return a Dask data frame of `Posterior.columns`, with X's index if it has one."""
        import dask.dataframe as dd
        import pandas as pd

        like = pd.DataFrame(self._example.columns(level, exceed, trials))[:0]

        def frame(posterior: Posterior | None, block: Any) -> Any:
            return (
                like
                if posterior is None
                else pd.DataFrame(posterior.columns(level, exceed, trials), getattr(block, "index", None))
            )

        tasks = [
            dask.delayed(frame, pure=False)(*each)
            for each in zip(self._posteriors, self._blocks, strict=True)
        ]
        return dd.from_delayed(tasks, meta=like, verify_meta=False)


def _unless_empty(posterior: Callable[..., Posterior], block: Any, *more: Any) -> Posterior | None:
    return posterior(block, *more) if len(block) else None


def posteriors(posterior: Callable[[Any], Posterior], blocks: list[Any]) -> list[Any]:
    """Return the delayed `posterior` of each block, for a model that can be sent to the workers whole."""
    once = shared(posterior)
    return [dask.delayed(_unless_empty, pure=False)(once, block) for block in blocks]


def _partial_sums(local: Any, like: KernelSums, metric: Metric, part: Locations, points: Array) -> Array:
    sums = KernelSums(
        local(part), like.kernel, "auto" if like.algorithm == "grid" else like.algorithm, 0, like.floor
    )
    return sums(points, metric)


def posteriors_from_rows(
    embed: Callable[[Any], Array],
    posterior: Callable[[Any, dict[str, Array]], Posterior],
    needs: dict[str, Any],
    metric: Metric,
    blocks: list[Any],
) -> list[Any]:
    """Return delayed posteriors, for a model whose rows are on the cluster: each partition sums for each block.

    `embed` gives a block's coordinates, `needs` holds the model's sums over its rows, and `posterior` takes a
    block and the values of those sums there.
    """
    embed_once, once, found = shared(embed), shared(posterior), []
    for block in blocks:
        points, answers = dask.delayed(call, pure=False)(embed_once, block), {}
        for name, sums in needs.items():
            like = copy(sums)
            like.sources = None
            tasks = sums.sources.data.tasks(partial(_partial_sums, sums.sources.local, like, metric), points)
            answers[name] = combined(tasks, partial(reduce, np.add))
        found.append(dask.delayed(_unless_empty, pure=False)(once, block, answers))
    return found
