"""From a normal log odds to the Beta distribution with the same mean and variance of the probability.

Where events are rare, the true posterior of a log odds has a long lower tail. The Beta has one too, so its
intervals cover better than the normal's own.
"""

import numpy as np
from scipy.special import ndtr

from probsurf.data.checks import Array
from probsurf.posterior.beta import other_classes
from probsurf.posterior.special import expit_in_place, matching_concentration

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
_WEIGHTS /= _WEIGHTS.sum()
_WIDE = 2.0  # an sd beyond which the logistic is too steep for those nodes, so the integral is taken by parts
_LOGITS = np.arange(-36, 20, 1.0)
_RISE = expit_in_place(_LOGITS.copy())
_FARTHEST = 60.0  # log odds; the Beta's quantiles are tested to about there
_LEAST_SHAPE = 0.05  # under it, a Beta's 97.5% quantile falls away to below its own mean


def logistic_moments(mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    """Return E[p], E[1 − p] and Var[p] for a normal log odds, each accurate where it is tiny."""
    centre = -np.abs(mean)
    lesser = expit_in_place(
        np.maximum(centre, -_FARTHEST)[..., None] + np.minimum(sd, _WIDE)[..., None] * _NODES
    )
    first = lesser @ _WEIGHTS
    lesser -= first[..., None]
    variance = (lesser * lesser) @ _WEIGHTS
    if (is_wide := sd > _WIDE).any():
        above, density = ndtr((centre[is_wide, None] - _LOGITS) / sd[is_wide, None]), _RISE * (1 - _RISE)
        first[is_wide] = np.maximum(above @ density, first[is_wide])
        variance[is_wide] = np.maximum(above @ (2 * _RISE * density) - first[is_wide] ** 2, variance[is_wide])
    return np.where(mean > 0, 1 - first, first), np.where(mean > 0, first, 1 - first), variance


def beta_shapes(mean: Array, sd: Array) -> Array:
    """Return each class's alpha and beta, ``(2, n, classes)``, from ``(n, latent classes)`` log odds.

    With several classes each log odds is against the rest, and the means are scaled to sum to 1.
    """
    p, not_p, variance = logistic_moments(mean, sd)
    total = matching_concentration(p, not_p, variance, _LEAST_SHAPE / np.minimum(p, not_p))
    p = np.hstack([not_p, p]) if mean.shape[1] == 1 else p / p.sum(axis=1, keepdims=True)
    return np.array([p, other_classes(p)]) * total
