"""Other scales for an input that spans orders of magnitude, has heavy tails, or lies in far-apart clumps."""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array

_UNEVEN = 0.3  # the largest gap between value and rank, both from 0 to 1; a normal sample has up to 0.27
_MOST_VALUES = 400  # quantiles, from which a scale is judged
_WIDE_GAP = 30  # times the gap that nine in ten are under; a normal sample's tails seldom have one
_CLOSED_GAP = 0.25  # of the length that the clumps themselves take


@dataclass(frozen=True)
class Warp:
    """The scale asinh((x − centre) / width), a logarithm away from the centre, on which wide gaps are then narrowed.

    That second step is linear between `knots`, where it takes the `values`. They run from 0 to 1 over the data.
    """

    centre: float
    width: float
    knots: Array
    values: Array

    def __call__(self, x: Array) -> Array:
        """Return the warped coordinate."""
        t, (low, high) = np.arcsinh((x - self.centre) / self.width), self.knots[[0, -1]]
        slope = (np.diff(self.values) / np.diff(self.knots)).max()
        return np.interp(t, self.knots, self.values) + slope * (t - np.clip(t, low, high))

    @classmethod
    def through(cls, distinct: Array, centre: float, width: float) -> "Warp":
        """Return the warp that closes the wide gaps among sorted values."""
        t = np.unique(np.arcsinh((distinct - centre) / width))
        gaps = np.diff(t)
        is_wide = gaps > _WIDE_GAP * np.sort(gaps)[int(0.9 * (len(gaps) - 1))]
        closed = np.where(is_wide, np.minimum(gaps, _CLOSED_GAP * gaps[~is_wide].sum()), gaps)
        values = np.append(0, np.cumsum(closed))
        is_knot = np.append(is_wide, True) | np.append(True, is_wide)
        return cls(centre, width, t[is_knot], values[is_knot] / values[-1])


def _unevenness(t: Array) -> float:
    return float(np.abs(t - np.linspace(0, 1, len(t))).max())


def propose(x: Array) -> Warp | None:
    """Return the scale on which the distinct values are most evenly spread, or None if they are even enough."""
    x = np.unique(x)
    if len(x) < 3 or _unevenness((x - x[0]) / (x[-1] - x[0])) < _UNEVEN:
        return None
    x = x[np.unique(np.rint(np.linspace(0, len(x) - 1, _MOST_VALUES)).astype(int))]
    extent, middle = x[-1] - x[0], float(np.median(x))
    warps = [Warp.through(x, middle, 100 * extent)]
    for centre in x[0], x[-1], middle:
        distances = np.sort(np.abs(x - centre))[1:]
        warps += [
            Warp.through(x, centre, distances[int(share * (len(distances) - 1))])
            for share in (0, 0.03, 0.1, 0.3, 0.6)
        ]
    # The mean square does not tie, as the largest gap would between two widths that share their worst point.
    return min(warps, key=lambda warp: float(np.mean((warp(x) - np.linspace(0, 1, len(x))) ** 2)))
