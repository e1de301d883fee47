"""Priors of hyperparameters, on a log or logit scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array

_EASING = 10.0  # a log odds that is 0 or 1 to any survey


class Prior(NamedTuple):
    """A normal prior for a parameter θ, times a tail, and the range in which the arithmetic is sound.

    The tail, (1 + e^θ / 10)^(−10 · rate), is exp(−rate · e^θ) until e^θ nears 10. Then it eases, so that data with
    sharp edges can overrule it. `power` is k where θ multiplies a variance by exp(kθ), and otherwise 0.
    """

    mean: float
    sd: float
    low: float
    high: float
    power: float = 0.0
    rate: float = 0.0


def amplitude(usual: float, sd: float, rate: float = 0.0) -> Prior:
    """Return the prior of the log of a term's standard deviation, which lies from 1e-4 to 150 in log odds."""
    return Prior(np.log(usual), sd, -9.0, 5.0, 2.0, rate)


@dataclass(frozen=True)
class Hyperprior:
    """Independent `Prior`s, as an array for each field."""

    mean: Array
    sd: Array
    low: Array
    high: Array
    power: Array
    rate: Array

    @classmethod
    def of(cls, priors: Sequence[Prior]) -> "Hyperprior":
        """Return the joint prior."""
        return cls(*np.reshape(priors, (-1, len(Prior._fields))).T)

    def log_density(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Return each parameter's log density, less that of its normal's peak, and its slope and curvature."""
        z, ratio, order = (
            (parameters - self.mean) / self.sd,
            np.exp(parameters) / _EASING,
            self.rate * _EASING,
        )
        pull = order * ratio / (1 + ratio)
        return -z * z / 2 - order * np.log1p(ratio), -z / self.sd - pull, self.sd**-2 + pull / (1 + ratio)
