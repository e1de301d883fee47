"""Joint draws with Beta margins: a field of normal scores, sent through each point's quantile function."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from probsurf.data.checks import Array
from probsurf.posterior.base import DrawBlock
from probsurf.posterior.beta import BetaPosterior
from probsurf.runtime.threads import blocks, run_all

_BLOCK_VALUES, _BLOCKS_AT_ONCE = 1 << 18, 16


class ScoreField(Protocol):
    """Standard normal scores that are correlated between points."""

    @property
    def draws_at_once(self) -> int:
        """How many draws to ask `scores` for at a time."""

    def scores(self, n_draws: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Draw some fields, and return a function from points to their ``(points, scores, draws)``."""


def joint_draws(
    posterior: BetaPosterior,
    points: Array,
    field: ScoreField,
    n_draws: int,
    rng: np.random.Generator,
    order: Array,
    starts: Array,
) -> Iterator[DrawBlock]:
    """Yield draws for the rows `order`, of which those from each of `starts` to the next are one of `points`."""
    ends = np.append(starts, len(order))
    for draws in blocks(n_draws, field.draws_at_once):
        scores = field.scores(draws.stop - draws.start, rng)

        def draw(block: slice, scores: Callable[[Array], Array] = scores) -> Array:
            return posterior.take(block).from_scores(scores(points[block]))

        size = np.clip(_BLOCK_VALUES / (draws.stop - draws.start) / posterior.n_scores, 64, 2048)
        parts = blocks(len(points), size)
        for wave in blocks(len(parts), _BLOCKS_AT_ONCE):
            for block, values in zip(parts[wave], run_all(draw, parts[wave]), strict=True):
                repeats = np.diff(ends[block.start : block.stop + 1])
                rows = order[ends[block.start] : ends[block.stop]]
                yield draws, rows, values if len(rows) == len(repeats) else np.repeat(values, repeats, axis=1)
