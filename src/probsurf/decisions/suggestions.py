"""Where to observe next."""

from collections.abc import Iterable

import numpy as np

from probsurf.data.checks import Array
from probsurf.posterior import Posterior

GOALS = ("maximum", "minimum", "level", "uncertainty")
N_DRAWS = 400
_MOST_WEIGHED = 20_000  # candidates times classes: a copy of their draws is then 64 MB, and several are made
# Draws are winsorised at this share: an approximate posterior keeps a far tail that no further trials would remove.
_WINSORISED = 0.05


def thompson(draws: Iterable[Array], allowed: Array) -> Array:
    """Return, for each draw in turn, its highest allowed candidate that is not yet chosen."""
    chosen, free = [], allowed.copy()
    for draw in draws:
        chosen.append(int(np.argmax(np.where(free, draw, -np.inf))))
        free[chosen[-1]] = False
    return np.array(chosen)


def most_weighed(n_classes: int, n: int) -> int:
    """Return how many candidates `most_informative` may be given, to pick `n`."""
    return max(_MOST_WEIGHED // n_classes, 4 * n, 100)


def doubt(posterior: Posterior, level: float | None) -> Array:
    """Return each point's variance or, with a `level`, the variance of being above it."""
    if level is None:
        return posterior.variance.reshape(len(posterior.mean), -1).sum(axis=1)
    return (above := posterior.exceedance(level)) * (1 - above)


def shortlist(
    doubts: Array, allowed: Array, weights: Array, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return a sample of very many candidates, and weights with which it stands for them all.

    About `size` of them are drawn in proportion to their part of the weighted variance, each weighted by one
    over its chance. As many again are allowed ones, drawn in proportion to their own variance.
    """
    doubts = doubts + 1e-9 * doubts.max() + 1e-300
    chance = np.minimum(size * (weights * doubts) / (weights @ doubts), 1)
    is_counted = rng.random(len(chance)) < chance
    log_keys = np.where(allowed, np.log(rng.standard_exponential(len(chance))) - np.log(doubts), np.inf)
    rows = np.union1d(np.flatnonzero(is_counted), np.argpartition(log_keys, size)[:size])
    return rows, np.divide(weights, chance, out=np.zeros(len(chance)), where=is_counted)[rows]


def _spread(draws: Array) -> Array:
    """Return ``(classes, draws, candidates)`` deviations, whose products sum to covariances."""
    return np.asarray(np.moveaxis(draws - draws.mean(axis=0), -1, 0) / np.sqrt(len(draws)))


def most_informative(
    draws: Array, allowed: Array, n: int, trials: float, level: float | None, weights: Array
) -> Array:
    """Return the `n` candidates whose trials would most cut the variance, summed over the candidates by `weights`.

    `draws` is ``(draws, candidates, classes)``. With a `level`, the variance is that of being above it. After each
    pick the draws shrink as that observation would make them, so that a batch spreads out.
    """
    if level is not None:
        draws = np.clip(draws, *np.quantile(draws, [_WINSORISED, 1 - _WINSORISED], axis=0))
    mean = draws.mean(axis=0)
    spread = _spread(draws)
    targets = (spread if level is None else _spread(draws > level)) * np.sqrt(weights / weights.max())
    if not targets.any():  # no candidate has draws on both sides of the level, so aim at the nearest to it
        distances = np.abs(mean - (level or 0)).T / (np.linalg.norm(spread, axis=1) + 1e-300)
        targets = spread * (np.arange(len(mean)) == np.where(weights > 0, distances[0], np.inf).argmin())
    noise = np.maximum(mean * (1 - mean) - draws.var(axis=0), 1e-12).T / trials
    chosen, free = [], allowed.copy()
    pairs = targets @ targets.mT
    for _ in range(n):
        variance = np.einsum("sdi,sdi->si", spread, spread) + 1e-300
        # Σ_j cov(i, j)², through a matrix over pairs of draws and not pairs of candidates. A draw's pair with itself
        # would add a chance correlation.
        gains = np.einsum("sdi,sdi->si", spread, (pairs * (1 - np.eye(len(draws)))) @ spread)
        best = int(np.argmax(np.where(free, (gains / (variance + noise)).sum(axis=0), -np.inf)))
        chosen.append(best)
        free[best] = False
        seen = spread[:, :, best, None]
        kept = np.sqrt(noise[:, best] / (noise[:, best] + variance[:, best]))
        step = seen * ((1 - kept) / variance[:, best])[:, None, None]
        spread = spread - step @ (seen.mT @ spread)
        pairs = pairs - step @ (seen.mT @ pairs)
        pairs = pairs - (pairs @ seen) @ step.mT
    return np.array(chosen)
