"""The rows that a fit works on: the data themselves, a sample of them, or their totals in small boxes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.data.samples import lottery
from probsurf.posterior.beta import other_classes

_MOST_TRIALS = 1e10  # in a row; beyond this a log likelihood's rounding would pass for evidence


def latent_classes(n_classes: int) -> slice:
    """Return the classes that have a log odds of their own, against all the others."""
    return slice(1 if n_classes == 2 else 0, None)


def overall_log_odds(totals: Array) -> Array:
    """Return each latent class's log odds over all the data."""
    return np.log((totals + 0.5) / (other_classes(totals[None])[0] + 0.5))[latent_classes(len(totals))]


@dataclass(frozen=True)
class Rows:
    """Points in a chart's coordinates, and their counts.

    `cluster` is Σm² / Σm over the clusters in a row, of m trials each. `side` is that of the boxes, if the rows
    are pooled, and `share` is the part of all the trials that they hold, if they are a sample. `exposure` is as in
    `Locations`.
    """

    points: Array
    counts: Array
    cluster: Array
    side: float = 0.0
    share: float = 1.0
    exposure: Array | float = 1.0

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def _capped(self) -> Array:
        return self.counts * np.minimum(1, _MOST_TRIALS / row_totals(self.counts))[:, None]

    @cached_property
    def trials(self) -> Array:
        """Each row's trials."""
        return row_totals(self._capped)

    @cached_property
    def successes(self) -> Array:
        """Each latent class's counts, ``(latent classes, rows)``."""
        return np.ascontiguousarray(self._capped.T[latent_classes(self.counts.shape[1])])

    @cached_property
    def failures(self) -> Array:
        """The other classes' counts."""
        return np.ascontiguousarray(other_classes(self._capped).T[latent_classes(self.counts.shape[1])])

    @cached_property
    def tie_breaker(self) -> Array:
        """A factor within 0.1% of 1 for each row, so that rounding does not choose among the points of a grid."""
        return 1 + 1e-3 * lottery(self.points)
