"""Decision curves over two inputs."""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array


@dataclass(frozen=True)
class Boundary:
    """Curves as ``(vertices, 2)`` coordinates: a list for the posterior `mean`, and one for each of the `draws`."""

    mean: list[Array]
    draws: list[list[Array]]


def decision_curves(across: Array, up: Array, p: Array, threshold: float) -> list[Array]:
    """Return where the decision changes, for probabilities ``(up, across[, q])`` on a grid."""
    from contourpy import contour_generator

    if p.ndim == 2:
        margins = [p - threshold]
    else:  # each class against the best of the others
        second, best = np.moveaxis(np.sort(p, axis=-1)[..., -2:], -1, 0)
        margins = [each - np.where(each == best, second, best) for each in np.moveaxis(p, -1, 0)]
    return [
        np.asarray(line)
        for z in margins
        for line in contour_generator(across, up, z, line_type="Separate").lines(0)
    ]
