"""What an output file reports at each point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from probsurf.data.checks import Array, probability
from probsurf.estimators.deciding import DecidingEstimator

_BLOCK_VALUES = 1 << 19  # in each result of a block: 4 MB
_SMALLEST_BLOCK = 256  # points


@dataclass(frozen=True)
class Wanted:
    """What to report at each point, as for `Posterior.columns`."""

    level: float = 0.95
    exceed: Sequence[float] = ()
    trials: Any = None
    exposure: Any = None

    def __post_init__(self) -> None:
        probability(self.level, "level", closed=False)
        for t in self.exceed:
            probability(t, "exceed")

    def at(self, model: DecidingEstimator, x: Array) -> dict[str, Array]:
        """Return the columns at encoded inputs."""
        return model.posterior_at(model.training_.wrap(x.copy()), model.view()).columns(
            self.level, self.exceed, self.trials, self.exposure
        )

    def block_size(self, model: DecidingEstimator) -> int:
        """Return how many points to take at once: many, to repay a grid, but within bounded memory."""
        return max(_SMALLEST_BLOCK, _BLOCK_VALUES // max(len(model.classes_), model.n_features_in_ // 2))
