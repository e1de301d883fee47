"""The rows over which an input's effect is averaged."""

import numpy as np
from scipy.special import expit, logit

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.curve import merge
from probsurf.decisions.estimates import off_the_ends

# The mean is taken over up to the first number of rows, and the draws over the second. Rows share nearly all of an
# average's uncertainty, so a few hundred show it.
MEAN_ROWS, DRAWN_ROWS = 4000, 400


def systematic_sample(shares: Array, n: int, start: float) -> tuple[Array, Array]:
    """Return the rows met at n even steps through the shares, from a `start` in [0, 1), and their new shares."""
    steps = np.searchsorted(np.cumsum(shares), (np.arange(n) + start) / n)
    picked, times = np.unique(np.minimum(steps, len(shares) - 1), return_counts=True)
    return picked, times / n


def representative_rows(x: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """Return the distinct rows with their shares of the weight or, if they are too many, a systematic sample.

    They lie along a curve that fills their space, so the sample is spread as they are.
    """
    x, totals = merge(x, weights[:, None], extremes(x))
    shares = totals[:, 0] / totals.sum()
    if len(x) <= most:
        return x, shares
    picked, shares = systematic_sample(shares, most, 0.5)
    return x[picked], shares


def recentred(draws: Array, their_mean: Array, mean: Array) -> Array:
    """Return draws of an average over a sample, moved in log odds to the mean over more rows."""
    draws, their_mean, mean = (logit(off_the_ends(each)) for each in (draws, their_mean, mean))
    return np.asarray(expit(draws + (mean - their_mean)))
