"""The logistic regression from which the search starts."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.rows import Rows
from probsurf.latent.terms import Slopes
from probsurf.posterior.special import logistic
from probsurf.sums import Placement

_DISPERSION = 0.1  # high, so that no large row rules the start
_SLOPE_SD = 8.0  # wide, but it keeps separated classes finite
_STEPS, _LONGEST_STEP = 5, 4.0  # of Newton's method, and in any row's log odds
_LEAST_SLOPE = 0.3  # a prior that starts narrower takes many rounds to widen


def regression(slopes: Slopes, rows: Rows, offset: Array) -> tuple[Slopes, Array]:
    """Return the slopes with priors as wide as the regression finds them, and its log odds at the rows."""
    x = slopes.features(rows.points, Placement()).values
    weights, ridge = rows.trials / (1 + _DISPERSION * (rows.cluster - 1)), np.eye(x.shape[1]) / _SLOPE_SD**2
    b = np.zeros((len(offset), x.shape[1]))
    for _ in range(_STEPS):
        p = logistic(b @ x.T + offset[:, None])
        gradient = (weights * (rows.successes / rows.trials - p)) @ x - b @ ridge
        information = np.array([x.T * each @ x + ridge for each in weights * p * (1 - p)])
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        b += step / np.maximum(np.abs(step @ x.T).max(axis=1, keepdims=True) / _LONGEST_STEP, 1)
    sizes = np.sqrt(np.mean(b[:, 1:] ** 2, axis=0))
    return slopes.at(np.log(np.maximum(sizes, _LEAST_SLOPE))), b @ x.T + offset[:, None]
