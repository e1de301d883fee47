"""Which of a draw's regions the data support.

Each location is moved to the nearest node of a grid whose lines are edges of the certified cells, so every
crossing of those lines is known. A walk down the first line and along each line across therefore gives each
node's region exactly. The regions form a tree, whose edges are the curves.
"""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.partition.certify import MAX_DEPTH, Curves, lines, root
from probsurf.runtime.jit import compiled

_LEAST_CELLS = 48  # along each axis, so that no location moves by more than about a hundredth of the box
_LEAST_SCORE = 1.5  # standard errors: at a threshold of ½, three labels support a region, and two do not


@dataclass(frozen=True)
class Tally:
    """Running sums along each line of nodes: the successes above the threshold's share, and their variance."""

    sums: Array
    depth: int

    @classmethod
    def of(cls, points: Array, counts: Array, level: float, cuts: list[Array]) -> "Tally":
        """Add up ``(failures, successes)`` at unit-box points, for patches between the `cuts` of each axis."""
        depth = max(0, int(np.ceil(np.log2(_LEAST_CELLS / max(len(each) - 1 for each in cuts)))))
        axes, trials = [lines(each, depth) for each in cuts], counts.sum(axis=1)
        nodes = [np.searchsorted((at[:-1] + at[1:]) / 2, u) for at, u in zip(axes, points.T, strict=True)]
        sums = np.zeros((len(axes[0]), len(axes[1]) + 1, 2))
        values = np.column_stack([counts[:, 1] - level * trials, level * (1 - level) * trials])
        np.add.at(sums, (nodes[0], nodes[1] + 1), values)
        return cls(sums.cumsum(axis=1), depth)

    def supported(self, curves: Curves) -> Array:
        """Say which curves still part two regions, once each region without support has joined its neighbours."""
        unit = 1 << (MAX_DEPTH - self.depth)
        regions = _regions(curves.crossings, curves.curve, len(curves.is_arc), curves.sign, self.sums, unit)
        return _prune(*regions)


@compiled
def _cross(sides: Array, signs: Array, curve: int, region: int) -> int:
    """Return the region beyond a curve. The one that a curve leads into first has that curve's number plus 1."""
    if sides[curve] < 0:
        sides[curve], signs[curve + 1] = region, -signs[region]
    return curve + 1 if region == sides[curve] else sides[curve]


@compiled
def _regions(
    crossings: Array, curve: Array, n_curves: int, sign: int, sums: Array, unit: int
) -> tuple[Array, Array, Array]:
    """Return the region on each curve's near side (−1 if no line meets it), and each region's sign and sums."""
    sides, signs = np.full(n_curves, -1), np.full(n_curves + 1, sign)
    totals = np.zeros((n_curves + 1, 2))
    across = down = leftmost = 0
    while down < len(crossings) and crossings[down, 0] == 0:
        down += 1
    for row in range(len(sums)):
        while down < len(crossings) and crossings[down, 1] == 0 and crossings[down, 3] < row * unit:
            leftmost, down = _cross(sides, signs, curve[down], leftmost), down + 1
        region, node = leftmost, 0
        side = int(row == len(sums) - 1)  # the cells on both sides of a line list its crossings
        while across < len(crossings) and crossings[across, 0] == 0 and crossings[across, 1] <= row * unit:
            if crossings[across, 1] == row * unit and crossings[across, 2] == side:
                beyond = crossings[across, 3] // unit + 1
                for k in range(2):
                    totals[region, k] += sums[row, beyond, k] - sums[row, node, k]
                region, node = _cross(sides, signs, curve[across], region), beyond
            across += 1
        for k in range(2):
            totals[region, k] += sums[row, -1, k] - sums[row, node, k]
    return sides, signs, totals


@compiled
def _prune(sides: Array, signs: Array, totals: Array) -> Array:
    """Give the least supported region to its neighbours until all have support. Return the curves that are left."""
    kept, parent = sides >= 0, np.arange(len(signs))
    while True:
        weakest, least = -1, _LEAST_SCORE
        for curve in np.flatnonzero(kept):
            for region in (root(parent, curve + 1), root(parent, sides[curve])):
                score = signs[region] * totals[region, 0] / np.sqrt(max(totals[region, 1], 1e-9))
                if score < least:
                    weakest, least = region, score
        if weakest < 0:
            return kept
        around = [c for c in np.flatnonzero(kept) if weakest in (root(parent, c + 1), root(parent, sides[c]))]
        for curve in around:
            neighbour = root(parent, curve + 1) + root(parent, sides[curve]) - weakest
            kept[curve], parent[neighbour] = False, weakest
            for k in range(2):
                totals[weakest, k] += totals[neighbour, k]
        signs[weakest] = -signs[weakest]
