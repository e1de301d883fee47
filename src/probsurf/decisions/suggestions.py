"""Where to observe next."""

import numpy as np

from probsurf.data.checks import Array

GOALS = ("maximum", "minimum", "level", "uncertainty")
N_DRAWS = 400


def within_one_step(values: Array, low: float, high: float) -> Array:
    """Say which values are no leap from a tested range: within half of it, or the nearest beyond either end.

    No model can vouch for a dose far past those tested, however few events there were.
    """
    below = min(low - (high - low) / 2, values[values < low].max(initial=-np.inf))
    above = max(high + (high - low) / 2, values[values > high].min(initial=np.inf))
    return (values >= below) & (values <= above)


def thompson(draws: Array, allowed: Array) -> Array:
    """Return, for each draw in turn, its highest allowed candidate that is not yet chosen."""
    chosen, free = [], allowed.copy()
    for draw in draws:
        chosen.append(int(np.argmax(np.where(free, draw, -np.inf))))
        free[chosen[-1]] = False
    return np.array(chosen)


def most_informative(
    draws: Array, allowed: Array, n: int, trials: float, level: float | None, weights: Array
) -> Array:
    """Return the `n` candidates whose trials would most cut the variance, summed over the candidates by `weights`.

    `draws` is ``(draws, candidates, classes)``. With a `level`, each candidate's variance counts as far as the
    side it lies on is in doubt. After each pick the draws shrink as that observation would make them, so that
    a batch spreads out.
    """
    mean = draws.mean(axis=0)
    spread = np.moveaxis(draws - mean, -1, 0) / np.sqrt(len(draws))
    noise = np.maximum(mean * (1 - mean) - draws.var(axis=0), 1e-12).T / trials
    chosen, free = [], allowed.copy()
    for _ in range(n):
        variance = np.einsum("sdi,sdi->si", spread, spread) + 1e-300
        weight = np.broadcast_to(weights / weights.max(), variance.shape)
        if level is not None:  # the derivative, in the variance, of the expected distance on the wrong side
            log_weight = -0.5 * (mean.T - level) ** 2 / variance - 0.5 * np.log(variance)
            log_weight = np.where(weight > 0, log_weight, -np.inf)
            weight = weight * np.exp(log_weight - log_weight.max())
        # Σ_j weight_j cov(i, j)², through a matrix over pairs of draws and not pairs of candidates.
        gains = np.einsum("sdi,sdi->si", spread, ((spread * weight[:, None]) @ spread.mT) @ spread)
        gains -= variance * np.vecdot(weight, variance)[:, None] / len(draws)  # what chance correlation adds
        best = int(np.argmax(np.where(free, (gains / (variance + noise)).sum(axis=0), -np.inf)))
        chosen.append(best)
        free[best] = False
        seen = spread[:, :, best, None]
        kept = np.sqrt(noise[:, best] / (noise[:, best] + variance[:, best]))
        spread = spread - seen @ (seen.mT @ spread) * ((1 - kept) / variance[:, best])[:, None, None]
    return np.array(chosen)
