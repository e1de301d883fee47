"""The likelihood of one row's counts, given its log odds: a beta-binomial, which at no dispersion is the binomial."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import expit

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Prior
from probsurf.latent.rows import Rows
from probsurf.posterior.recording import Recording
from probsurf.posterior.special import expit_in_place
from probsurf.runtime import lanes
from probsurf.runtime.jit import inlined, subroutine

BINOMIAL = 1e16  # the concentration of a Beta distribution that is a single value to rounding
_LARGEST_LOG_ODDS = 200.0  # so that no product of probabilities underflows
# The prior expects dispersion to add 7% to the variance of a typical row's count, give or take a factor of 12.
_USUAL_INFLATION, _INFLATION_SD = 0.07, 2.5
_SMALLEST_USUAL_CLUSTER = 15.0  # so that pairs and triples do not suggest a large correlation
_ODDS_RATE = 2.0  # of an exponential tail in ρ / (1 − ρ): clusters that are all or none are rare
_LOGIT_RANGE = (-35.0, 5.0)  # from no dispersion, to rounding, to 0.99


@inlined
def _stirling_error(x: Any) -> Any:
    inverse = 1.0 / x
    return inverse * (1 / 12 - inverse * inverse * (1 / 360))


@subroutine
def _log_rising(a: Any, k: Any) -> Any:
    """Return log Γ(a + k) − log Γ(a), by Stirling's series three steps up, where it is good to 3e-6."""
    low, b = a + 3.0, a + k
    steps = lanes.log(b * (b + 1.0) * (b + 2.0) / (a * (a + 1.0) * (a + 2.0)))
    series = (low - 0.5) * lanes.log1p(k / low) + k * (lanes.log(low + k) - 1.0)
    return series + _stirling_error(low + k) - _stirling_error(low) - steps


@subroutine
def log_density(f: Any, successes: Any, failures: Any, concentration: Any, is_binomial: bool) -> Any:
    """Return the log probability of the counts at the log odds f, plus `log_normaliser`, on vector lanes."""
    odds = lanes.exp(lanes.minimum(lanes.maximum(f, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS))
    if is_binomial:
        shared = lanes.log1p(lanes.minimum(odds, 1.0 / odds))
        return -(successes * (shared + lanes.maximum(-f, 0.0)) + failures * (shared + lanes.maximum(f, 0.0)))
    beta = concentration / (1.0 + odds)
    return _log_rising(beta * odds, successes) + _log_rising(beta, failures)


@subroutine
def recorded_log_odds(f: Any, exposure: Any, floor: float, ceiling: float) -> Any:
    """Return the log odds of `Recording.chance`, on vector lanes."""
    odds = lanes.exp(lanes.minimum(lanes.maximum(f, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS))
    hazard = lanes.minimum(exposure * lanes.log1p(odds), _LARGEST_LOG_ODDS)
    miss = lanes.exp(-hazard)
    hit = lanes.maximum(1.0 - miss, hazard / (1.0 + hazard))  # the second is a bound that outlasts rounding
    return lanes.log((floor + (ceiling - floor) * hit) / (1.0 - ceiling + (ceiling - floor) * miss))


@subroutine
def log_likelihood(f: Any, row: tuple[Any, ...], concentration: Any, is_binomial: bool) -> Any:
    """Return `log_density` for a row's successes, failures, exposure, floor, ceiling and `is_direct`."""
    y, rest, exposure, floor, ceiling, is_direct = row
    recorded = f if is_direct else recorded_log_odds(f, exposure, floor, ceiling)
    return log_density(recorded, y, rest, concentration, is_binomial)


@subroutine
def log_normaliser(trials: Any, concentration: Any, is_binomial: bool) -> Any:
    """Return the part of `log_density` that does not depend on the log odds. Both omit the binomial coefficient."""
    return trials * 0.0 if is_binomial else _log_rising(concentration, trials)


def concentration_of(trials: Array, cluster: Array, dispersion: Array | float) -> Array:
    """Return α + β of the Beta distribution that gives a row of several clusters its design effect."""
    excess = np.maximum(np.minimum(cluster, trials) - 1, 0) * dispersion
    return np.where(excess > 0, np.minimum((trials - 1) / np.maximum(excess, 1e-100) - 1, BINOMIAL), BINOMIAL)


@dataclass(frozen=True)
class Likelihood:
    """Counts whose trials have the correlation `dispersion` within one cluster.

    `parameters` holds its logit, or nothing if it is `held` at a value. `usual_cluster` is a typical cluster's trials.
    """

    parameters: Array
    usual_cluster: float = 1.0
    held: float = 0.0
    recording: Recording = field(default_factory=Recording)

    @classmethod
    def dispersed(cls, usual_cluster: float) -> "Likelihood":
        """Return a likelihood whose dispersion is to be learned."""
        blank = cls(np.zeros(1), max(usual_cluster, _SMALLEST_USUAL_CLUSTER))
        return replace(blank, parameters=np.array([blank.priors[0].mean]))

    @classmethod
    def of(cls, rows: Rows, held: float | None) -> "Likelihood":
        """Return a likelihood whose dispersion is `held`, or else is learned if any cluster could show it."""
        if held is not None or rows.cluster.max() <= 1:
            return cls(np.empty(0), held=held or 0.0)
        return cls.dispersed(float(np.median(rows.cluster[rows.cluster > 1])))

    @property
    def priors(self) -> list[Prior]:
        """The parameters' priors."""
        row = Prior(
            np.log(_USUAL_INFLATION / self.usual_cluster), _INFLATION_SD, *_LOGIT_RANGE, 1, _ODDS_RATE
        )
        return [row] * len(self.parameters)

    @property
    def dispersion(self) -> float:
        """The correlation between two trials of one cluster."""
        return float(expit(self.parameters).sum()) + self.held

    def is_direct(self, rows: Rows) -> bool:
        """Say whether the rows' trials record the probability itself."""
        return self.recording.is_perfect and not np.ndim(rows.exposure)

    def score(self, rows: Rows, log_odds: Array) -> tuple[Array, Array]:
        """Return each row's quasi-likelihood's slope in its log odds, and that slope's variance."""
        if self.is_direct(rows):
            q = expit_in_place(log_odds + np.zeros(len(rows)))
            slope, gain = q * (1 - q), 1 / self.design_effect(rows.cluster)
        else:
            q, slope = self.recording.chance(log_odds, rows.exposure)
            gain = slope / (q * (1 - q) * self.design_effect(rows.cluster))
        return gain * (rows.successes - rows.trials * q), gain * rows.trials * slope

    def design_effect(self, cluster: Array) -> Array:
        """Return 1 + (m − 1) ρ: how many trials, in clusters of m, are worth one independent trial."""
        return 1 + np.maximum(cluster - 1, 0) * self.dispersion
