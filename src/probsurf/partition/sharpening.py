"""The "sharp" basis's link: each class's mixture is raised to a high power, and the results are rescaled."""

from typing import Any

import numpy as np
from scipy.special import gammaincinv

from probsurf.data.checks import Array
from probsurf.runtime.jit import compiled, inlined

_SQUARINGS = 7
# A boundary can then be a hundredth of the knots' spacing wide. Sampling takes time in proportion to the power.
SHARPNESS = 2**_SQUARINGS
LEAST_RATIO = 1e-30 ** (1 / SHARPNESS)  # below it the power would be a subnormal number, and those are slow
_GOLDEN = (5**0.5 - 1) / 2


@inlined
def sharpened(ratio: Any) -> Any:
    """Return a ratio, from `LEAST_RATIO` to 1, to the power `SHARPNESS`."""
    for _ in range(_SQUARINGS):
        ratio = ratio * ratio
    return ratio


def noise_rates(n_draws: int, totals: Array) -> Array:
    """Return, for each draw, the rate of label noise: the chance that a trial's class is drawn at random.

    The power takes probabilities to 0, which no number of trials can show. These are evenly spread quantiles of
    the posterior of such a rate, from Jeffreys' prior, when no trial is seen to be noise.
    """
    expected = gammaincinv(0.5, (np.arange(1, n_draws + 1) * _GOLDEN) % 1)
    return expected / (expected + totals.sum() * (1 - 1 / len(totals)))


@compiled
def sharpen(mixed: Array, noise: Array) -> None:
    """Turn mixtures ``(points, classes, draws)`` into probabilities, in place."""
    n_classes, n_draws = mixed.shape[1:]
    largest, total = np.empty(n_draws), np.empty(n_draws)
    for point in mixed:  # the draws are innermost, so that each loop is vectorised
        largest[:], total[:] = 1e-30, 0
        for s in range(n_classes):
            for d in range(n_draws):
                largest[d] = max(largest[d], point[s, d])
        for s in range(n_classes):
            for d in range(n_draws):
                point[s, d] = sharpened(max(point[s, d] / largest[d], LEAST_RATIO))
                total[d] += point[s, d]
        for s in range(n_classes):
            for d in range(n_draws):
                point[s, d] = point[s, d] / total[d] * (1 - noise[d]) + noise[d] / n_classes


def mixture_levels(level: float, noise: Array) -> Array:
    """Return, for each draw of two classes, the mixture at which the probability is `level`: 0 or 1 if none is."""
    p = np.clip((level - noise / 2) / (1 - noise), 0, 1)
    above, below = p ** (1 / SHARPNESS), (1 - p) ** (1 / SHARPNESS)
    return above / (above + below)
