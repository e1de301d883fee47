"""Dose escalation: which dose the next cohort gets, and which is chosen at the end."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.special import betaincc, expit, log_expit, logit, ndtri

from probsurf.data.checks import Array, as_floats, generator, probability, require, tails, whole
from probsurf.posterior.base import data_frame

MAX_DOSES, MAX_SIMULATED_COHORTS = 40, 10**8
_N_CURVES = 8192  # from the prior; the posterior weights them
# The prior. Each step up adds about this to the log odds, and so doubles the odds.
_USUAL_RISE = 0.75
_DRUG_SD, _STEP_SD = 0.4, 0.4  # of the log of that rise: between drugs, and between one drug's steps
_JUMP_SHARE, _JUMP_MEAN = 0.04, 2.5  # so many of the steps rise by an exponential amount more, with this mean
# The target lies evenly among the doses, plus a logistic error of this scale in steps, so that all of them may be too
# low or too high.
_ERROR_SCALE = 0.8
# A cohort gets the dose with the highest P(best) · P(no overdose)^a / (treated + c)^b, for these a, b and c. The
# divisor shares patients among the doses that are in doubt, which tells them apart sooner.
_SAFETY_POWER, _TREATED_POWER, _TREATED_OFFSET = 1.3, 1.5, 3
# The highest dose tried is not chosen if its own patients make it this likely to pass the target.
_TO_PASS_OVER = 0.975
# A dose is closed, with all above it, once its own patients make it this likely to pass the target. Closing the lowest
# ends the trial, and is a matter of safety. Above that the model holds back anyway, and a false alarm is costly.
_TO_STOP, _TO_CLOSE, _LEAST_TO_CLOSE = 0.95, 0.99, 3
# Whatever the model says, the dose does not rise while its share of toxicities is over the first multiple of the
# target, and falls once it reaches the second.
_ROOM_TO_RISE, _CAUSE_TO_FALL = 0.8, 1.2


@dataclass(frozen=True)
class _Prior:
    """Log odds, ``(doses, curves)``, in the order of the curves' best doses. Each dose's begin at one of `starts`."""

    log_odds: Array
    starts: Array
    log_chances: Array  # of a toxicity at each dose, and then of none


@lru_cache(16)
def _prior(n_doses: int, target: float) -> _Prior:
    from scipy.stats.qmc import Sobol  # it takes half a second to import

    place, error, drug, *steps = Sobol(n_doses + 4, seed=0).random(_N_CURVES).T
    rises = _USUAL_RISE * np.exp(_DRUG_SD * ndtri(drug) + _STEP_SD * ndtri(steps))
    rises += _JUMP_MEAN * np.maximum(-np.log((1 - np.array(steps)) / _JUMP_SHARE), 0)
    # The log odds at the doses and a step beyond each end, short of a constant.
    levels = np.cumsum(np.vstack([np.zeros(_N_CURVES), rises]), axis=0)
    place = 0.5 + place * n_doses + _ERROR_SCALE * logit(error)
    each = np.clip(place, 0, n_doses).astype(int), np.arange(_N_CURVES)
    share = place - each[0]
    log_odds = levels[1:-1] - (levels[each] + share * rises[each]) + logit(target)
    best = np.abs(expit(log_odds) - target).argmin(axis=0)
    log_odds = np.ascontiguousarray(log_odds[:, np.argsort(best, kind="stable")], np.float32)
    return _Prior(
        log_odds,
        np.searchsorted(np.sort(best), np.arange(n_doses)),
        log_expit(np.vstack([log_odds, -log_odds])),
    )


def _weights(target: float, toxic: Sequence[int], treated: Sequence[int]) -> Array:
    """Return the likelihood of each of the prior's curves, over the greatest."""
    counts = np.array([*toxic, *(n - k for k, n in zip(toxic, treated, strict=True))], np.float32)
    logs = counts @ _prior(len(toxic), target).log_chances
    return np.asarray(np.exp(logs - logs.max()))


@lru_cache(1 << 15)  # simulated trials keep coming to the same counts
def _masses(target: float, toxic: tuple[int, ...], treated: tuple[int, ...]) -> tuple[float, ...]:
    """Return how likely each dose is to be the best, short of a factor."""
    return tuple(
        np.add.reduceat(_weights(target, toxic, treated), _prior(len(toxic), target).starts).tolist()
    )


@lru_cache(4096)
def _is_too_toxic(toxic: int, treated: int, target: float, cutoff: float) -> bool:
    return treated >= _LEAST_TO_CLOSE and bool(betaincc(1 + toxic, 1 + treated - toxic, target) > cutoff)


@dataclass(frozen=True)
class OperatingCharacteristics:
    """Means over simulated trials. Arrays have a value for each dose, and a row for each true curve if those are rows.

    Attributes
    ----------
    doses, truth : ndarray
        What was simulated.
    selected : ndarray
        The share of the trials that chose each dose.
    treated, toxic : ndarray
        The patients at each dose, and those of them who had a toxicity.
    stopped : float or ndarray
        The share of the trials that chose no dose.
    """

    doses: Array
    truth: Array
    selected: Array
    treated: Array
    toxic: Array
    stopped: Any

    def columns(self) -> dict[str, Array]:
        """Return a table with a row for each true curve and dose. ``scenario`` numbers the curves from 1."""
        curve, position = np.indices(np.atleast_2d(self.truth).shape).reshape(2, -1)
        return {
            "scenario": curve + 1,
            "dose": self.doses[position],
            "truth": self.truth.ravel(),
            "selected": self.selected.ravel(),
            "treated": self.treated.ravel(),
            "toxic": self.toxic.ravel(),
            "stopped": np.ravel(self.stopped)[curve],
        }

    def to_frame(self) -> Any:
        """Return `columns` as a data frame."""
        return data_frame(self.columns())


class DoseEscalation:
    """A phase I design, which seeks the dose whose chance of toxicity is nearest to `target`.

    It skips no dose, does not go up after a cohort whose share of toxicities passed the target, and closes any dose
    that is clearly too toxic. It supports a trial's statistician, and is not a validated medical device.

    Parameters
    ----------
    doses : array of shape (n,)
        In ascending order. Only that order matters, and methods take and return positions in it, from 0.
    target : float
        The acceptable chance of a toxicity.

    Examples
    --------
    >>> trial = DoseEscalation([10, 20, 40, 80], target=0.3)
    >>> trial.observe(0, toxic=0, treated=3).next()
    1
    >>> trial.observe(1, toxic=3, treated=3).next()
    0
    """

    def __init__(self, doses: Any, target: float = 0.3) -> None:
        self.doses = as_floats(doses, "doses").copy()
        self.target = probability(target, "target", closed=False)
        if self.doses.ndim != 1 or not 0 < len(self.doses) <= MAX_DOSES:
            raise ValueError(
                f"doses must be a list of 1 to {MAX_DOSES} numbers, but has the shape {self.doses.shape}."
            )
        is_rising = np.diff(self.doses, prepend=-np.inf) > 0
        require(is_rising, self.doses, "doses", "each must be above the one before.")
        self._restart()

    def _restart(self) -> None:
        self.toxic, self.treated = [0] * len(self.doses), [0] * len(self.doses)
        self._highest_next, self._n_open = 0, len(self.doses)

    def observe(self, position: int, toxic: int, treated: int) -> "DoseEscalation":
        """Add a cohort: its dose's position, and how many of those treated had a toxicity."""
        position, treated = whole(position, "position", 0, len(self.doses) - 1), whole(treated, "treated")
        self._add(position, whole(toxic, "toxic", 0, treated), treated)
        return self

    def _add(self, position: int, toxic: int, treated: int) -> None:
        self.toxic[position] += toxic
        self.treated[position] += treated
        share = self.toxic[position] / self.treated[position] / self.target
        may_rise = share <= _ROOM_TO_RISE and toxic <= self.target * treated
        self._highest_next = max(position + may_rise - (share >= _CAUSE_TO_FALL), 0)
        cutoff = _TO_CLOSE if position else _TO_STOP
        if _is_too_toxic(self.toxic[position], self.treated[position], self.target, cutoff):
            self._n_open = min(self._n_open, position)

    def _masses(self) -> list[float]:
        return list(_masses(self.target, tuple(self.toxic), tuple(self.treated)))

    def next(self) -> int | None:
        """Return the position of the next cohort's dose, or None to stop because even the lowest is too toxic."""
        if not self._n_open:
            return None
        masses, highest = self._masses(), min(self._highest_next, self._n_open - 1)
        at_least = list(accumulate(reversed(masses)))[::-1]
        masses[highest] = at_least[highest]
        return max(
            range(highest + 1),
            key=lambda k: (
                masses[k]
                * (at_least[k] / at_least[0]) ** _SAFETY_POWER
                / (self.treated[k] + _TREATED_OFFSET) ** _TREATED_POWER
            ),
        )

    def select(self) -> int | None:
        """Return the position of the open, tried dose that is likeliest to be the best, or None if there is none."""
        masses, tried = self._masses(), [k for k in range(self._n_open) if self.treated[k]]
        if len(tried) > 1 and _is_too_toxic(
            self.toxic[k := tried[-1]], self.treated[k], self.target, _TO_PASS_OVER
        ):
            tried.pop()
        if tried:  # where the best dose is beyond those, the nearest of them is the best choice
            masses[tried[0]] += sum(masses[: tried[0]])
            masses[tried[-1]] += sum(masses[tried[-1] + 1 :])
        return max(tried, key=masses.__getitem__, default=None)

    def columns(self, level: float = 0.95) -> dict[str, Array]:
        """Return each dose's counts and estimated toxicity, the chance that it is ``best``, and if it is ``open``."""
        weights = _weights(self.target, self.toxic, self.treated).astype(float)
        p = expit(_prior(len(self.doses), self.target).log_odds.astype(float))
        lower, upper = np.quantile(p, tails(level), axis=1, weights=weights, method="inverted_cdf")
        return {
            "dose": self.doses,
            "treated": np.array(self.treated),
            "toxic": np.array(self.toxic),
            "mean": p @ weights / weights.sum(),
            "lower": lower,
            "upper": upper,
            "best": np.array(masses := self._masses()) / sum(masses),
            "open": np.arange(len(self.doses)) < self._n_open,
        }

    def to_frame(self, level: float = 0.95) -> Any:
        """Return `columns` as a data frame."""
        return data_frame(self.columns(level))

    def describe(self, level: float = 0.95) -> str:
        """Return each dose's results, and what to do next, in plain words."""
        lines = [
            f"Dose {dose:g}: {toxic} of {treated} toxic; chance {mean:.0%} ({100 * level:g}%: {low:.0%} to {high:.0%})"
            + "; closed as too toxic" * (not is_open)
            for dose, treated, toxic, mean, low, high, _, is_open in zip(
                *self.columns(level).values(), strict=True
            )
        ]
        if (position := self.next()) is None:
            lines.append(
                f"Stop the trial. The lowest dose, {self.doses[0]:g}, is very likely more toxic than the target of "
                f"{100 * self.target:g}%. No dose can be recommended."
            )
        else:
            lines.append(f"Next dose: {self.doses[position]:g}.")
        if (chosen := self.select()) is not None:
            lines.append(f"If the trial ended now, the dose chosen would be {self.doses[chosen]:g}.")
        return "\n".join(lines)

    def simulate(
        self,
        truth: Any,
        cohorts: int = 10,
        cohort_size: int = 3,
        *,
        n_trials: int = 2000,
        random_state: Any = 0,
    ) -> OperatingCharacteristics:
        """Run trials from the lowest dose, with no regard to what has been observed.

        `truth` is each dose's true chance of toxicity, or several rows of those.

        Examples
        --------
        >>> found = DoseEscalation([10, 20, 40, 80], target=0.3).simulate([0.05, 0.12, 0.3, 0.55], n_trials=200)
        >>> int(found.selected.argmax())
        2
        """
        curves, rng = as_floats(truth, "truth"), generator(random_state)
        if curves.ndim not in (1, 2) or curves.shape[-1] != len(self.doses):
            raise ValueError(
                f"truth needs a chance for each of the {len(self.doses)} doses, but has the shape {curves.shape}."
            )
        require((curves >= 0) & (curves <= 1), curves, "truth", "a chance is from 0 to 1.")
        cohorts, size = whole(cohorts, "cohorts"), whole(cohort_size, "cohort_size")
        n_trials = whole(n_trials, "n_trials")
        if (work := cohorts * n_trials * len(np.atleast_2d(curves))) > MAX_SIMULATED_COHORTS:
            raise ValueError(
                f"That is {work:,} cohorts, and the limit is {MAX_SIMULATED_COHORTS:,}. Lower n_trials."
            )
        trial = DoseEscalation(self.doses, self.target)
        totals = np.zeros((len(np.atleast_2d(curves)), 3, len(self.doses)))
        for chances, own in zip(np.atleast_2d(curves).tolist(), totals, strict=True):
            for _ in range(n_trials):
                trial._restart()
                for _ in range(cohorts):
                    if (position := trial.next()) is None:
                        break
                    trial._add(position, rng.binomial(size, chances[position]), size)
                own[1:] += trial.treated, trial.toxic
                if (position := trial.select()) is not None:
                    own[0, position] += 1
        selected, treated, toxic = np.moveaxis(totals / n_trials, 1, 0).reshape(3, *curves.shape)
        stopped = np.round(1 - selected.sum(axis=-1), 12) + 0.0  # neither a rounding error nor −0
        return OperatingCharacteristics(self.doses, curves.copy(), selected, treated, toxic, stopped)
