"""A term's amplitude may change from place to place: its log is then a smooth field, a short sum of cosines."""

from functools import cache
from itertools import product
from typing import TypeVar

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior
from probsurf.latent.terms.base import Term

T = TypeVar("T", bound=Term)

_SD = 0.7  # of the log amplitude: one place in twenty is four times rougher or calmer than usual
_RANGE = 0.3  # of the field, as a Gaussian kernel's length scale, times √(coordinates)
_MARGIN = 0.15  # around the unit box, or the cosines would be flat at its edges
_FAINTEST = 0.12  # of the strongest cosine; those below it would add a hundredth of the variance
UNIT_NORMAL = Prior(0.0, 1.0, -6.0, 6.0)  # of a cosine's coefficient


@cache
def _waves(n_axes: int) -> tuple[Array, Array]:
    orders = np.array(list(product(range(8), repeat=n_axes)))[1:]
    frequencies = orders * np.pi / (1 + 2 * _MARGIN)
    heights = np.exp(-(frequencies**2).sum(axis=1) * _RANGE**2 * n_axes / 8)
    kept = heights > _FAINTEST * heights.max()
    heights = heights[kept] * _SD / np.linalg.norm(heights[kept])
    return orders[kept], heights * np.sqrt(2) ** (orders[kept] > 0).sum(axis=1)


def n_cosines(n_axes: int) -> int:
    """Return how many coefficients the field has."""
    return len(_waves(n_axes)[1])


def cosines(x: Array) -> Array:
    """Return the cosines at x, ``(points, cosines)``, scaled so that their coefficients are standard normal."""
    orders, heights = _waves(x.shape[1])
    angles = np.clip((x + _MARGIN) * (np.pi / (1 + 2 * _MARGIN)), 0, np.pi)
    along = np.polynomial.chebyshev.chebvander(np.cos(angles.T), orders.max()).transpose(0, 2, 1)
    values = heights[:, None] * along[0, orders[:, 0]]
    for axis in range(1, x.shape[1]):
        values *= along[axis, orders[:, axis]]
    return values.T


def local_amplitude(x: Array, coefficients: Array) -> Array:
    """Return the factor of the amplitude at x, which is 1 where there are no coefficients."""
    return np.exp(cosines(x) @ coefficients) if len(coefficients) else np.ones(len(x))


def with_unevenness(term: T, n_axes: int) -> T:
    """Return a term with coefficients of 0 after its parameters. Its basis stays as it is."""
    return term.at(np.append(term.parameters, np.zeros(n_cosines(n_axes))))
