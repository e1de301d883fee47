"""Distances between embedded points, in length scales."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array


@dataclass(frozen=True)
class Metric:
    """Distances between embedded points. Coordinates up to each of `ends` share one of the `scales`.

    The last `n_categories` coordinates are codes, and any two different codes are at distance 1.
    """

    scales: Array
    ends: Array
    n_categories: int = 0

    @cached_property
    def starts(self) -> Array:
        """The first coordinate of each group."""
        return np.concatenate(([0], self.ends[:-1]))

    @cached_property
    def inverse(self) -> Array:
        """One over the length scale, for each coordinate."""
        return np.repeat(1 / self.scales, self.ends - self.starts)

    @property
    def n_numeric(self) -> int:
        """How many coordinates are not categories."""
        return int(self.ends[-1]) - self.n_categories

    def scaled(self, scales: Array) -> "Metric":
        """Return this metric with other length scales."""
        return Metric(scales, self.ends, self.n_categories)

    def tied(self) -> "Metric":
        """Return the metric in which all but the categories share one length scale."""
        kept = min(self.n_categories + 1, len(self.ends))
        return replace(self, scales=self.scales[-kept:], ends=self.ends[-kept:])

    def untie(self, tied_scales: Array) -> Array:
        """Return a length scale for each group, from those of the `tied` metric."""
        return np.concatenate([np.full(len(self.ends) - len(tied_scales), tied_scales[0]), tied_scales])
