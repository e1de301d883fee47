"""Where a curve crosses a level."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from probsurf.data.checks import Array, tails
from probsurf.data.space import Space

REACH = 3.0  # ranges beyond the data, to which a monotone curve is searched by default
_STEPS, _STEPS_BEYOND = 300, 60  # over the data's range, and on either side of it
_MICROSECONDS = {"date": "datetime64[us]", "duration": "timedelta64[us]"}


def search_grid(space: Space, j: int, window: Array | None, tested: Array, *, goes_on: bool) -> Array:
    """Return the values of column j at which to look: over a window, or else the box and, if it `goes_on`, beyond."""
    (low, high), least = space.extent[j], space.least_of(j)
    beyond = REACH * np.linspace(0, 1, _STEPS_BEYOND)[1:] ** 2
    if least is None:
        outer = np.append(low - (high - low) * beyond, high + (high - low) * beyond)
    else:
        ratio = min(max(high, least) / least, 1e50)
        outer = np.concatenate([[0], least / ratio**beyond, high * ratio**beyond])
    ends = (outer.min(), outer.max()) if goes_on else (low, high)
    first, last = ends if window is None else window
    # The tested inputs join an even grid, which alone would miss the low end of a geometric series of doses.
    inner = space.steps(j, low, high, _STEPS) if window is None else space.steps(j, first, last, _STEPS)
    values = np.unique(np.concatenate([inner, outer, tested]))
    return values[(values >= first) & (values <= last)]


def first_crossings(grid: Array, curves: Array, level: float) -> tuple[Array, Array]:
    """Return where each curve first crosses the level, and how many times it does.

    One that never does gets an infinity: that of the end of the grid at which it is nearer.
    """
    changes = np.diff(curves > level, axis=1)
    first, rows, counts = changes.argmax(axis=1), np.arange(len(curves)), changes.sum(axis=1)
    before, after = curves[rows, first], curves[rows, first + 1]
    fraction = (level - before) / np.where(counts > 0, after - before, 1)
    beyond = np.where(np.abs(curves[:, 0] - level) < np.abs(curves[:, -1] - level), -np.inf, np.inf)
    return np.where(counts > 0, grid[first] + fraction * (grid[first + 1] - grid[first]), beyond), counts


@dataclass(frozen=True, eq=False)
class Crossing:
    """The least input at which the probability crosses `level`, in either direction.

    ``a / b`` and ``a - b`` of two crossings of one model pair their draws, and are crossings too. A date's crossing is
    a date, and the difference of two is a duration.

    Attributes
    ----------
    estimate
        Where the posterior mean crosses or, for a monotone curve, the median of the draws. NaN if there is none.
    draws : ndarray
        Where each joint draw first crosses; NaN if it does not.
    never, repeatedly : float
        The probabilities of no crossing in the range searched, and of more than one.
    """

    level: float
    _estimate: float
    _ranges: Array  # (2, draws): the least and the greatest that each could be. They are equal if it crosses.
    _counts: Array
    _source: Any = field(repr=False)  # the same for crossings of the same draws
    _unit: str = "number"

    @classmethod
    def of(
        cls, level: float, grid: Array, mean: Array | None, curves: Array, source: Any, unit: str
    ) -> "Crossing":
        """Return the crossing of a `mean` curve, or else of the median, and of its draws, all on `grid`."""
        places, counts = first_crossings(grid, curves, level)
        middle = (
            np.quantile(places, 0.5, method="lower")
            if mean is None
            else first_crossings(grid, mean[None], level)[0][0]
        )
        bottom = 0.0 if unit == "log" else -np.inf
        ranges = np.array([np.clip(places, bottom, grid[-1]), np.maximum(places, grid[0])])
        return cls(level, float(middle if np.isfinite(middle) else np.nan), ranges, counts, source, unit)

    def _shown(self, values: Any) -> Any:
        if self._unit not in _MICROSECONDS:
            return values
        return np.rint(np.where(np.isfinite(values), values, np.nan) * 1e6).astype(_MICROSECONDS[self._unit])[
            ()
        ]

    @property
    def estimate(self) -> Any:
        """The best single value."""
        return self._shown(self._estimate)

    @property
    def draws(self) -> Array:
        """Where each joint draw first crosses."""
        return np.asarray(self._shown(np.where(self._counts > 0, self._ranges[0], np.nan)))

    @property
    def never(self) -> float:
        """The probability that the curve does not cross."""
        return float(np.mean(self._counts == 0))

    @property
    def repeatedly(self) -> float:
        """The probability that it crosses more than once."""
        return float(np.mean(self._counts > 1))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return the equal-tailed interval.

        Draws that do not cross count as beyond the range searched. If they are many, that end is infinite: for a date
        it is NaT, and the low end of an input on the log scale is 0. If nearly all are, the other end is the range's.
        """
        lower, upper = map(self._shown, self._ends(level))
        return lower, upper

    def _ends(self, level: float) -> list[float]:
        # They are not interpolated, since a neighbour may be infinite.
        (lows, highs), (below, above) = self._ranges, tails(level)
        return [
            float(np.quantile(lows, below, method="lower")),
            float(np.quantile(highs, above, method="higher")),
        ]

    def _paired(self, other: Any, operation: Callable[[Any, Any], Any], unit: str) -> "Crossing":
        if self._source[0] is not other._source[0] or self._source[1:] != other._source[1:]:
            raise ValueError(
                "Crossings are compared draw by draw, so both must come from one fit, with the same n_draws and "
                "random_state. To compare groups, fit them together, with the group as an input."
            )
        if (self._unit in _MICROSECONDS or other._unit in _MICROSECONDS) and self._unit != other._unit:
            raise ValueError("These crossings are of different kinds of input.")
        with np.errstate(all="ignore"):
            estimate = operation(np.float64(self._estimate), other._estimate)
            corners = operation(self._ranges[:, None], other._ranges).reshape(4, -1)
        ranges = np.array([np.fmin.reduce(corners), np.fmax.reduce(corners)])
        has_pole = (operation is np.divide) & (other._ranges[0] < 0) & (other._ranges[1] >= 0)
        ranges[:, has_pole | np.isnan(ranges[0])] = [[-np.inf], [np.inf]]
        counts = np.maximum(self._counts, other._counts) * (np.minimum(self._counts, other._counts) > 0)
        return Crossing(self.level, float(estimate), ranges, counts, self._source, unit)

    def __sub__(self, other: "Crossing") -> "Crossing":
        if not isinstance(other, Crossing):
            return NotImplemented
        return self._paired(other, np.subtract, "duration" if self._unit in _MICROSECONDS else "number")

    def __truediv__(self, other: "Crossing") -> "Crossing":
        if not isinstance(other, Crossing):
            return NotImplemented
        if self._unit == "date":
            raise ValueError("Dates have no ratio. Subtract one crossing from the other.")
        return self._paired(other, np.divide, "number")

    def _words(self, value: float) -> str:
        if not np.isfinite(value) or self._unit not in _MICROSECONDS:
            return f"{value:.4g}"
        return (
            f"{value / 86400:.4g} days"
            if self._unit == "duration"
            else np.datetime_as_string(self._shown(value), "m")
        )

    def describe(self, level: float = 0.95) -> str:
        """Return the estimate and its interval as text."""
        middle = "outside the range searched" if np.isnan(self._estimate) else self._words(self._estimate)
        return f"{middle} ({100 * level:g}%: {' to '.join(map(self._words, self._ends(level)))})"

    def __repr__(self) -> str:
        return f"<Crossing of {self.level:g}: {self.describe()}; P(never) = {self.never:.3f}>"
