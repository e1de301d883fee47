"""Where the sums run: on this machine's cores, on its GPU, or wherever the data's partitions are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from probsurf.data.checks import Array, one_of
from probsurf.data.locations import Data, Locations
from probsurf.runtime.extras import extra
from probsurf.sums.engine import ALGORITHMS, KernelSums
from probsurf.sums.kernels import AnyKernel
from probsurf.sums.partitioned import PartitionedSources
from probsurf.sums.sources import LocalSources, Sources


@dataclass(frozen=True)
class Placement:
    """An estimator's `algorithm` and `device`."""

    algorithm: str = "auto"
    device: str = "cpu"

    def __post_init__(self) -> None:
        one_of(self.algorithm, "algorithm", ALGORITHMS)
        one_of(self.device, "device", ("cpu", "cuda"))
        if self.device == "cuda" and not extra("numba.cuda", "cuda", "device='cuda'").is_available():
            raise RuntimeError(
                "device='cuda' needs an NVIDIA GPU, its driver and probsurf's [cuda] extra, but no GPU can be used."
            )

    def sources(self, points: Array, columns: Array) -> Sources:
        """Return sources on the device."""
        if self.device == "cpu":
            return LocalSources(points, columns)
        from probsurf.sums.cuda import CudaSources

        return CudaSources(points, columns)

    def _sources_of(self, columns: Callable[[Locations], Array], part: Locations) -> Sources:
        return self.sources(part.points, columns(part))

    def sums(
        self,
        data: Data,
        columns: Callable[[Locations], Array],
        kernel: AnyKernel,
        n_counts: int,
        floor: float,
    ) -> KernelSums:
        """Return the sums of ``columns(locations)`` over all the data."""
        local = partial(self._sources_of, columns)
        sources = data.map(local)[0] if data.in_memory else PartitionedSources(data, local)
        return KernelSums(sources, kernel, self.algorithm, n_counts, floor)
