"""How a true probability becomes the chance of a recorded success: through pools, and an imperfect test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, log_expit

from probsurf.data.checks import Array, per_row, require

_NARROW = 1e6  # a Beta's α + β, beyond which differences of its log moments are lost in rounding


def read_exposure(exposure: Any, n_rows: int) -> Array:
    """Check pools' sizes or visits' efforts: a number, or one for each row."""
    values = per_row(exposure, "exposure", n_rows)
    require(values > 0, values, "exposure", "it must be positive.")
    return values


@dataclass(frozen=True)
class Recording:
    """A trial is recorded as the class `positive`, of two, with the chance q.

    For that class's true probability p, q = floor + (ceiling − floor) · (1 − (1 − p)^exposure).
    """

    floor: float = 0.0
    ceiling: float = 1.0
    positive: int = 1

    @property
    def is_perfect(self) -> bool:
        """Whether the test makes no errors."""
        return self.floor == 0 and self.ceiling == 1

    def chance(self, log_odds: Array, exposure: Array | float) -> tuple[Array, Array]:
        """Return the chance that the second class is recorded, given its true log odds, and its slope in those."""
        own = log_odds if self.positive else -log_odds
        log_miss, gap = exposure * log_expit(-own), self.ceiling - self.floor
        q = np.clip(self.floor - gap * np.expm1(log_miss), 1e-15, 1 - 1e-15)
        return q if self.positive else 1 - q, gap * exposure * np.exp(log_miss + log_expit(own))

    def shapes(self, alpha: Array, exposure: Array) -> Array:
        """Return the ``(n, 2)`` shapes of the Beta with the mean and variance of q, given those of p's Beta."""
        a, b, gap = alpha[:, self.positive], alpha[:, 1 - self.positive], self.ceiling - self.floor
        first, second = (betaln(a, b + k * exposure) - betaln(a, b) for k in (1, 2))
        is_narrow = a + b > _NARROW
        log_miss = np.where(is_narrow, -exposure * np.log1p(a / b), first)
        spread = np.where(is_narrow, exposure**2 * a / (b * (a + b + 1)), np.expm1(second - 2 * first))
        q, not_q = self.floor - gap * np.expm1(log_miss), 1 - self.ceiling + gap * np.exp(log_miss)
        total = np.clip(
            q * not_q / np.maximum(gap**2 * np.exp(2 * log_miss) * spread, 1e-300) - 1, 1e-6, 1e15
        )
        return np.maximum(
            np.column_stack([not_q, q] if self.positive else [q, not_q]) * total[:, None], 1e-300
        )
