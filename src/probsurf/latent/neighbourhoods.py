"""Where there are data nearby, in the inputs of each term that matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from probsurf.data.checks import Array
from probsurf.data.locations import NEXT_TO_NO_DATA
from probsurf.data.metric import Metric
from probsurf.data.reductions import boxes_of, one_of_each
from probsurf.latent.chart import Chart
from probsurf.latent.description import MATTERS, Finding
from probsurf.sums import KernelSums, Placement
from probsurf.sums.kernels import GAUSSIAN, Kernel

_HORIZON = 0.13  # of the extent, times √(coordinates): a fifth of it beyond the data is not nearby
_PROBES = 200  # rows, whose gaps to their neighbours show how closely the data lie


@dataclass(frozen=True)
class Neighbourhood:
    """`points` that stand for the data along some `axes`, and the `scales` within which they are near."""

    axes: Array
    scales: Array
    points: Array

    @classmethod
    def around(cls, points: Array, axes: Array, ranges: Array) -> "Neighbourhood":
        """Return the neighbourhood within a term's ranges, kept between the usual gap and the horizon."""
        scales = ranges * min(1, _HORIZON * np.sqrt(len(axes)) / ranges.min())
        x = points[:, axes] / scales
        kept = x[one_of_each(boxes_of(x, 0.5))]
        if len(kept) > 1:
            gaps = KDTree(kept, balanced_tree=False, compact_nodes=False).query(
                x[:: len(x) // _PROBES + 1], [2]
            )[0]
            widening = max(1, float(np.quantile(gaps, 0.9, method="lower")))
            scales, kept = scales * widening, kept / widening
        return cls(axes, scales, kept * scales)

    @cached_property
    def metric(self) -> Metric:
        """The metric of the scales."""
        return Metric(self.scales, np.arange(len(self.scales)) + 1)

    def sums(self, placement: Placement) -> KernelSums:
        """Return the sum of a Gaussian kernel's weights over the points."""
        sources = placement.sources(self.points, np.ones((len(self.points), 1)))
        return KernelSums(sources, Kernel(GAUSSIAN), placement.algorithm, 1, NEXT_TO_NO_DATA)

    def lacks(self, points: Array, placement: Placement) -> Array:
        """Say which points have next to no data nearby."""
        return (
            self.sums(placement)(np.ascontiguousarray(points[:, self.axes]), self.metric)[0, 0]
            < NEXT_TO_NO_DATA
        )


def neighbourhoods(chart: Chart, findings: Sequence[Finding], points: Array) -> tuple[Neighbourhood, ...]:
    """Return a neighbourhood of the data's `points` for each set of inputs that matters, by its largest term."""
    ranges: dict[tuple[int, ...], tuple[float, ...]]
    trends = "slope", "quadratic", "linear"
    ranges = {each.parts: (1.0,) for each in findings if each.kind in trends and each.size > MATTERS}
    for each in sorted(findings, key=lambda each: each.size):
        if each.ranges and each.size > MATTERS:
            ranges[each.parts[: len(each.ranges)]] = each.ranges
    found = []
    for parts, lengths in ranges.items():
        axes = [chart.axes[g] for g in parts]
        found.append(
            Neighbourhood.around(points, np.concatenate(axes), np.repeat(lengths, list(map(len, axes))))
        )
    return tuple(found)
