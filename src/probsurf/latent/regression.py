"""The logistic regression from which the search starts."""

import numpy as np
from scipy.optimize import brentq

from probsurf.data.checks import Array
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.rows import Rows
from probsurf.latent.terms import Slopes
from probsurf.posterior.recording import Recording
from probsurf.sums import Placement

_DISPERSION = 0.1  # high, so that no large row rules the start
_SLOPE_SD = 8.0  # wide, but it keeps separated classes finite
_STEPS, _LONGEST_STEP = 5, 4.0  # of Newton's method, and in any row's log odds
_FARTHEST = 60.0  # log odds that are 0 and 1 to any exposure
_LEAST_SLOPE = 0.3  # a prior that starts narrower takes many rounds to widen


def true_log_odds(rows: Rows, recording: Recording) -> Array:
    """Return the one log odds that would give the recorded total.

    That total is first kept an sd from what a test's errors alone would give, where it would say 0 or 1.
    """

    def expected(log_odds: float) -> float:
        return float(rows.trials @ recording.chance(np.full(len(rows), log_odds), rows.exposure)[0])

    least, most = expected(-_FARTHEST), expected(_FARTHEST)
    low, high = (
        min(np.sqrt(end * (1 - end / rows.trials.sum())) + 0.5, (most - least) / 4) for end in (least, most)
    )
    seen = np.clip(rows.successes.sum(), least + low, most - high)
    return np.array([brentq(lambda log_odds: expected(log_odds) - seen, -_FARTHEST, _FARTHEST, xtol=1e-3)])


def regression(slopes: Slopes, rows: Rows, offset: Array, recording: Recording) -> tuple[Slopes, Array]:
    """Return the slopes with priors as wide as the regression finds them, and its log odds at the rows."""
    x = slopes.features(rows.points, Placement()).values
    likelihood = Likelihood(np.empty(0), held=_DISPERSION, recording=recording)
    b, ridge = np.zeros((len(offset), x.shape[1])), np.eye(x.shape[1]) / _SLOPE_SD**2
    for _ in range(_STEPS):
        score, weights = likelihood.score(rows, b @ x.T + offset[:, None])
        gradient, information = score @ x - b @ ridge, np.array([x.T * each @ x + ridge for each in weights])
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        b += step / np.maximum(np.abs(step @ x.T).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
    sizes = np.sqrt(np.mean(b[:, 1:] ** 2, axis=0))
    return slopes.at(np.log(np.maximum(sizes, _LEAST_SLOPE))), b @ x.T + offset[:, None]
