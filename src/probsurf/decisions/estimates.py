"""The one kind of result of averages, effects, contrasts and coefficients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from probsurf.data.checks import Array, as_floats
from probsurf.posterior import DrawPosterior, View

MAX_DRAWN = 1 << 28  # quantities × classes × draws: two gigabytes
PROBABILITY, ANY_NUMBER = (0.0, 1.0), (-np.inf, np.inf)
_LEAST = 1e-16


def off_the_ends(p: Array) -> Array:
    """Return probabilities whose odds and ratios are finite, although a draw may have rounded to 0 or 1."""
    return np.clip(p, _LEAST, 1 - _LEAST)


def check_size(n_quantities: int, n_values_each: int, what: str) -> None:
    """Refuse draws that would take too much memory."""
    if n_quantities * n_values_each > MAX_DRAWN:
        raise ValueError(
            f"The draws of {n_quantities:,} {what} are over the limit of {MAX_DRAWN:,} values. Lower n_draws."
        )


class Estimates(DrawPosterior):
    """The posterior of some named quantities. It has all that a `Posterior` has.

    Attributes
    ----------
    names : ndarray
        What each quantity is of: a group, a value of an input, a row or a coefficient.
    extrapolated_share : ndarray
        How much of each one's weight is at extrapolated points. Above a half, it is `extrapolated`.
    draws : ndarray of shape (n_draws, quantities[, q])
        Joint draws, so that the quantities can be compared or ranked.
    """

    def __init__(
        self,
        view: View,
        key: str,
        names: Array,
        mean: Array,
        draws: Array,
        extrapolated_share: Array,
        limits: tuple[float, float] = PROBABILITY,
    ) -> None:
        """Take `key`, which heads the column of `names` in a table, and the `limits` of the quantities."""
        self.names, self.draws, self.extrapolated_share = names, draws, extrapolated_share
        self._key, self._limits, by_name = key, limits, np.moveaxis(draws, 0, -1)
        super().__init__(view, extrapolated_share > 0.5, mean, lambda rows: by_name[rows].copy(), len(draws))

    def exceedance(self, t: float) -> Array:
        """Return P(quantity > t)."""
        return (
            super().exceedance(t)
            if self._limits == PROBABILITY
            else self._exceedance(float(as_floats(t, "t")))
        )

    def _count_shapes(self, exposure: Any) -> tuple[Array, Array]:
        if self._limits != PROBABILITY:
            raise ValueError("These quantities are not probabilities, so they have no future counts.")
        return super()._count_shapes(exposure)

    def columns(
        self, level: float = 0.95, exceed: Sequence[float] = (), trials: Any = None, exposure: Any = None
    ) -> dict[str, Array]:
        """Return the columns of a `Posterior`, between the names and ``extrapolated_share``."""
        columns = super().columns(level, exceed, trials, exposure) | {
            "extrapolated_share": self.extrapolated_share
        }
        return {self._key + "_input" * (self._key in columns): self.names} | columns

    def __repr__(self) -> str:
        return f"<{type(self).__name__} for {len(self.names)} of {self._key!r}>"
