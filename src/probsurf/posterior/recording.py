"""How a true probability becomes the chance of a recorded success: through pools, and an imperfect test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import betaln, expit, log_expit, logit

from probsurf.data.checks import Array, per_row, require
from probsurf.posterior.special import matching_concentration

_NARROW = 1e6  # a Beta's α + β, beyond which differences of its log moments are lost in rounding
_LEAST_GAP = 1e-3  # between a floor and a ceiling that are learned


def read_exposure(exposure: Any, n_rows: int) -> Array:
    """Check pools' sizes or visits' efforts: a number, or one for each row."""
    values = per_row(exposure, "exposure", n_rows)
    require(values > 0, values, "exposure", "it must be positive.")
    return values


@dataclass(frozen=True)
class Recording:
    """A trial is recorded as the class `positive`, of two, with the chance q.

    For that class's true probability p, q = floor + (ceiling − floor) · (1 − (1 − p)^exposure).
    The floor is learned if it has a prior, the shapes of a Beta distribution. So is the lapse rate, 1 − ceiling.
    Results are of p, as for a test, unless q `is_described`.
    """

    floor: float = 0.0
    ceiling: float = 1.0
    positive: int = 1
    floor_prior: tuple[float, ...] = ()
    lapse_prior: tuple[float, ...] = ()
    is_described: bool = False

    @property
    def priors(self) -> list[tuple[float, ...]]:
        """The priors of the limits that are learned."""
        return [each for each in (self.floor_prior, self.lapse_prior) if each]

    @property
    def logits(self) -> Array:
        """The logits of the floor and of the lapse rate, as far as they are learned."""
        return logit([self.floor] * bool(self.floor_prior) + [1 - self.ceiling] * bool(self.lapse_prior))

    def log_prior(self, logits: Array) -> tuple[Array, Array]:
        """Return the log density of ``(logits, draws)`` under their Beta `priors`, and its gradient."""
        alpha, beta = np.reshape(self.priors, (-1, 2)).T
        slopes = alpha[:, None] - (alpha + beta)[:, None] * expit(logits)
        return alpha @ log_expit(logits) + beta @ log_expit(-logits), slopes

    def limits(self, logits: Array) -> Array:
        """Return the floor and the ceiling, ``(2, ...)``, for ``(learned, ...)`` logits."""
        floor, ceiling = (np.full(logits.shape[1:], each) for each in (self.floor, self.ceiling))
        if self.floor_prior:
            floor = np.minimum(expit(logits[0]), (1 if self.lapse_prior else ceiling) * (1 - 2 * _LEAST_GAP))
        if self.lapse_prior:
            ceiling = np.maximum(expit(-logits[-1]), floor + _LEAST_GAP * (1 - floor))
        return np.array([floor, ceiling])

    def at(self, logits: Array) -> "Recording":
        """Return the recording with other logits."""
        floor, ceiling = self.limits(logits).tolist()
        return replace(self, floor=floor, ceiling=ceiling)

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
        total = matching_concentration(q, not_q, gap**2 * np.exp(2 * log_miss) * spread, least=1e-6)
        return np.maximum(
            np.column_stack([not_q, q] if self.positive else [q, not_q]) * total[:, None], 1e-300
        )
