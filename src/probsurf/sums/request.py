"""One call's worth of sums."""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.sums.kernels import AnyKernel


@dataclass(frozen=True)
class Request:
    """Sums to take pair by pair. `own` is the source that each query leaves out, or a negative number."""

    queries: Array
    own: Array
    metric: Metric
    kernel: AnyKernel
    slopes: bool
    algorithm: str = "exact"
    reach: float = np.inf

    @property
    def n_slopes(self) -> int:
        """How many derivatives a fused loop takes: none, one for a shared scale, or one for each coordinate."""
        return 0 if not self.slopes else 1 if len(self.metric.ends) == 1 else len(self.metric.inverse)

    def by_group(self, sums: Array) -> Array:
        """Add up a fused loop's derivatives over the coordinates that share a length scale."""
        is_finer = self.n_slopes > len(self.metric.ends)
        return np.add.reduceat(sums, np.r_[0, 1 + self.metric.starts]) if is_finer else sums
