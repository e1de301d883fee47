"""Where a curve crosses a level."""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array, tails


def first_crossings(grid: Array, curves: Array, level: float) -> tuple[Array, Array]:
    """Return where each curve first crosses the level, or NaN, and how many times it does."""
    changes = np.diff(curves > level, axis=1)
    first, rows = changes.argmax(axis=1), np.arange(len(curves))
    before, after = curves[rows, first], curves[rows, first + 1]
    fraction = (level - before) / np.where(changes.any(axis=1), after - before, np.nan)
    return grid[first] + fraction * (grid[first + 1] - grid[first]), changes.sum(axis=1)


@dataclass(frozen=True)
class Crossing:
    """The least input at which the probability crosses `level`, in either direction.

    Attributes
    ----------
    estimate : float
        Where the posterior mean crosses; NaN if it does not.
    draws : ndarray
        Where each joint draw first crosses; NaN if it does not.
    never, repeatedly : float
        The probabilities of no crossing in the range searched, and of more than one.
    """

    level: float
    estimate: float
    draws: Array
    repeatedly: float

    @classmethod
    def of(cls, level: float, grid: Array, mean: Array, curves: Array) -> "Crossing":
        """Return the crossing of a mean curve and its draws, all on `grid`."""
        draws, counts = first_crossings(grid, curves, level)
        return cls(
            level, float(first_crossings(grid, mean[None], level)[0][0]), draws, float(np.mean(counts > 1))
        )

    @property
    def never(self) -> float:
        """The probability that the curve does not cross."""
        return float(np.isnan(self.draws).mean())

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """Return the equal-tailed interval, given that the curve does cross."""
        ends = tails(level)
        crossed = self.draws[~np.isnan(self.draws)]
        lower, upper = np.quantile(crossed, ends) if len(crossed) else (np.nan, np.nan)
        return float(lower), float(upper)

    def __repr__(self) -> str:
        lower, upper = self.interval()
        return (
            f"<Crossing of {self.level:g} at {self.estimate:.4g} (95%: {lower:.4g} to {upper:.4g}); "
            f"P(never) = {self.never:.3f}>"
        )
