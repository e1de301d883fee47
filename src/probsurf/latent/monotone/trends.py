"""Whether the data go against a monotone input's direction."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Data
from probsurf.data.samples import sample
from probsurf.posterior import Posterior

_ROWS = 500  # enough to show a mistaken direction
_CONTRARY = 6.0  # binomial sds of a trend, which mere dispersion seldom gives


def contrary_columns(
    data: Data, signs: Mapping[int, int], positive: int, posterior_at: Callable[[Array], Posterior]
) -> Iterator[int]:
    """Yield the columns along whose ranks the `positive` class's residuals clearly trend against their sign."""
    if not signs:
        return
    some = sample(data, _ROWS, by_trials=True).locations
    p = posterior_at(some.x).predictive(1, some.exposure).mean
    residuals, variances = some.counts[:, positive] - some.trials * p, some.trials * p * (1 - p)
    for j, sign in signs.items():
        ranks = np.searchsorted(np.sort(some.x[:, j]), some.x[:, j])
        centred = ranks - np.average(ranks, weights=variances)
        # A curve that misfits for another reason leaves a trend too, so the proportions must also have it.
        own = ranks @ (some.counts[:, positive] - some.trials * some.totals[positive] / some.totals.sum())
        if (
            sign * own < 0
            and -sign * centred @ residuals > _CONTRARY * np.sqrt(centred**2 @ variances) + 1e-9
        ):
            yield j
