"""Leave-one-out losses, with their gradients in the log length scales."""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import NEXT_TO_NO_DATA
from probsurf.data.metric import Metric
from probsurf.data.samples import sample
from probsurf.process.priors import Empirical
from probsurf.process.update import LeaveOneOut, Process
from probsurf.sums import EXACT, FINE, Tolerance
from probsurf.sums.kernels import Kernel

EXACT_LOCATIONS = 10_000  # up to here every location is scored; beyond, a sample, against all the others
_CLIP = 1e-10
_CLEAR_ERRORS, _CLEAR_LOG_RATIO = 3, 10  # a gain beyond chance: in standard errors, and in log likelihood


def brier(p: Array, observed: Array, trial: Array | float) -> tuple[Array, Array, Array]:
    """Return each location's squared error, and its derivatives in p and in `trial`.

    Classes run down the first axis. Each trial is scored against p with `trial` taken off its own class.
    """
    residual, unmatched = p - observed, 1 - (observed * p).sum(axis=0)
    share = 0.5 if len(p) == 2 else 1.0
    error = (residual * residual).sum(axis=0) + trial * (2 * unmatched + trial)
    return share * error, 2 * share * (residual - trial * observed), 2 * share * (unmatched + trial)


def cross_entropy(p: Array, observed: Array, trial: Array | float) -> tuple[Array, Array, Array]:
    """Return each location's cross-entropy, and its derivatives, as `brier` does."""
    p = p - trial
    clipped = np.minimum(np.maximum(p, _CLIP), 1 - _CLIP)
    slope = -observed / clipped * (clipped == p)
    return -(observed * np.log(clipped)).sum(axis=0), slope, -slope.sum(axis=0)


LOSSES = {"deviance": cross_entropy, "brier": brier, "log_loss": cross_entropy}


@dataclass(frozen=True)
class Score:
    """A loss, each location's weighted term of it, its gradient, and the share of locations with neighbours."""

    loss: float
    terms: Array
    gradient: Array
    supported: float

    def gain_over(self, other: "Score") -> float:
        """Return how much lower this loss is, in standard errors of the paired difference."""
        difference = other.terms - self.terms
        return (other.loss - self.loss) / max(float(difference.std() * np.sqrt(len(difference))), 1e-300)


def _sample_size(process: Process) -> int:
    """Return how many locations to score: many where a grid or a tree makes each one cheap."""
    n, metric = len(process.data), process.unit
    if n <= EXACT_LOCATIONS:
        return n
    if isinstance(process.kernel, Kernel) and not process.use_shepard and not metric.n_categories:
        if len(metric.inverse) <= 2:
            return 1 << 16
        if len(metric.inverse) == 3:
            return int(np.clip(n / 8, 6000, 1 << 14))
    return int(max(EXACT_LOCATIONS**2 / n, 2048))


class Criterion:
    """One loss of one process, as a function of its metric."""

    def __init__(self, process: Process, loss: str) -> None:
        scored = sample(process.data, _sample_size(process), by_trials=loss == "deviance")
        self.locations, self.is_large = scored.locations, len(process.data) > EXACT_LOCATIONS
        self.prior_is_fitted = isinstance(process.prior, Empirical)
        trials = self.locations.trials
        weights = (trials if loss == "deviance" else 1) / scored.chance
        self._weights, self._loss = weights / weights.sum(), LOSSES[loss]
        self._observed = np.ascontiguousarray(self.locations.counts.T / trials)
        self._saturated = float(self._loss(self._observed, self._observed, 0.0)[0] @ self._weights)
        self._trials = trials.sum() if loss == "deviance" else 0  # times the deviance, a log likelihood
        self._least_support = NEXT_TO_NO_DATA * np.median(trials)
        self._left_out = LeaveOneOut(process, scored)

    def noise(self, score: Score) -> float:
        """Return 2 (loss − saturated loss) / locations: Akaike's penalty for one parameter, in units of the loss."""
        return 2 * max(score.loss - self._saturated, 0) / len(self.locations)

    def is_far_better(self, score: Score, other: Score) -> bool:
        """Say whether a loss is lower by more than chance: between locations, or else between trials."""
        if score.gain_over(other) > _CLEAR_ERRORS:
            return True
        gain = other.loss - score.loss
        return self._trials * gain > _CLEAR_LOG_RATIO and gain > 2 * self.noise(score)

    def loss(self, metric: Metric, factor: float) -> float:
        """Return the loss with the length scales multiplied by `factor`: to rounding, unless it is sampled."""
        return self(metric.scaled(metric.scales * factor), tolerance=FINE if self.is_large else EXACT).loss

    def __call__(self, metric: Metric, slopes: bool = False, tolerance: Tolerance = FINE) -> Score:
        """Return the score; its gradient is empty unless `slopes`."""
        held_out = self._left_out(metric, slopes, tolerance)
        alpha, total = held_out.alpha, held_out.alpha[0].sum(axis=0) - held_out.trial[0]
        p, trial = alpha[0] / total, held_out.trial[0] / total
        terms, by_p, by_trial = self._loss(p, self._observed, trial)
        terms *= self._weights
        gradient = np.empty(0)
        if slopes:  # a count raises its own class's p, and through the total lowers every class's
            by_total, scale = -(by_p * p).sum(axis=0) - by_trial * trial, self._weights / total
            gradient = alpha[1:].reshape(len(alpha) - 1, -1) @ ((by_p + by_total) * scale).ravel()
            gradient += held_out.trial[1:] @ ((by_trial - by_total) * scale)
        supported = np.count_nonzero(held_out.support > self._least_support) / len(total)
        return Score(float(terms.sum()), terms, gradient, supported)
