"""Prior counts alpha_0(x). Arrays of counts are ``(classes, points)``, or broadcast to that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from probsurf.data.checks import Array, as_floats, one_of, positive, require
from probsurf.data.locations import Locations

NAMES = ("empirical", "noninformative", "fixed", "adaptive")
DEFAULT_STRENGTH = 2.0  # of the fixed and the adaptive prior: the total of a uniform Beta
# The adaptive prior's floors: on the total weight that scales it, on the one that divides its sums, and on a count.
_LEAST_SCALE, _LEAST_DIVISOR, _LEAST_COUNT = 1e-3, 1e-6, 0.01


@dataclass(frozen=True)
class Fixed:
    """The same counts everywhere."""

    counts: Array

    @property
    def floor(self) -> float:
        """The least total of the prior counts."""
        return float(self.counts.sum())

    def at(self, x: Array) -> Array:
        """Return the prior counts at encoded inputs."""
        return self.counts[:, None]

    def without(self, locations: Locations) -> Array:
        """Return the prior counts at each location, had it not been observed."""
        return self.at(locations.x)


@dataclass(frozen=True)
class Empirical(Fixed):
    """Counts centred on the overall proportions. `ignorance` is the pull towards the noninformative prior."""

    totals: Array
    ignorance: float

    @classmethod
    def of(cls, strength: float, totals: Array, ignorance: float) -> "Empirical":
        """Return the prior whose counts add up to `strength`."""
        return cls(strength * _centre(totals, ignorance), totals, ignorance)

    def without(self, locations: Locations) -> Array:
        """Return the prior counts at each location, had it not been observed."""
        return self.floor * _centre(self.totals[:, None] - locations.counts.T, self.ignorance)


@dataclass(frozen=True)
class Given:
    """A user's function of the inputs. `present` turns encoded inputs into what the model was fitted to."""

    function: Callable[[Any], Any]
    present: Callable[[Array], Any]
    n_classes: int
    floor = 1e-6  # not known; so small a value leaves the error bound to the data's counts

    def at(self, x: Array) -> Array:
        """Return the prior counts at encoded inputs."""
        counts = as_floats(self.function(self.present(x)), "The prior's result")
        if counts.shape not in ((self.n_classes,), (len(x), self.n_classes)):
            raise ValueError(
                f"prior must return a count for each row and class, {(len(x), self.n_classes)}, with columns in "
                f"the order of classes_; it returned shape {counts.shape}."
            )
        require(counts > 0, counts, "The prior's result", "prior counts must be positive.")
        return np.atleast_2d(counts).T

    def without(self, locations: Locations) -> Array:
        """Return the prior counts at each location: they do not depend on the data."""
        return self.at(locations.x)


@dataclass(frozen=True)
class Adaptive:
    """Counts that follow the kernel-weighted proportions. This uses the data twice."""

    strength: float
    floor = 2 * _LEAST_COUNT

    @property
    def greatest_gain(self) -> float:
        """The most by which `from_sums` magnifies an error in the sums."""
        return round(_LEAST_SCALE / _LEAST_DIVISOR) * self.strength

    def from_sums(self, sums: Array) -> Array:
        """Turn sums of the observed proportions, and their derivatives, into prior counts and theirs."""
        weight = sums.sum(axis=1, keepdims=True)
        scale, divisor = np.maximum(weight[0], _LEAST_SCALE), np.maximum(weight[0], _LEAST_DIVISOR)
        counts = sums * (self.strength * scale / divisor)
        log_slope = (weight[0] > _LEAST_SCALE) / scale - (weight[0] > _LEAST_DIVISOR) / divisor
        counts[1:] += counts[0] * weight[1:] * log_slope
        counts[1:] *= counts[0] > _LEAST_COUNT
        np.maximum(counts[0], _LEAST_COUNT, out=counts[0])
        return counts


Prior = Fixed | Given | Adaptive


def smoothed_proportions(totals: Array) -> Array:
    """Return (Y_s + ½) / (m + q/2), with classes along the first axis."""
    return (totals + 0.5) / (totals.sum(axis=0) + len(totals) / 2)


def _centre(totals: Array, ignorance: float) -> Array:
    return ignorance / len(totals) + (1 - ignorance) * smoothed_proportions(np.maximum(totals, 0))


def empirical(totals: Array, n_locations: int, correlation: float) -> Empirical:
    """Return the empirical prior, given the `correlation` ρ between two trials at one place.

    A Dirichlet of strength r has correlation 1 / (r + 1). The strength is half of the r that matches ρ, which
    leaves room for places more unusual than a Dirichlet expects. Two more sources of variance join ρ: the
    pull w of the mean towards equal shares, and a quarter of the chance e of an event, so that no prior is
    worth more than two events. An event is a trial outside the commonest class.
    """
    n_trials = totals.sum()
    # Laplace's two imaginary places. Pairs of events show how real places vary, and so displace them.
    ignorance = float(2 / (2 + n_locations * (1 + n_trials - totals.max()) ** 2))
    event_chance = 1 - _centre(totals, ignorance).max()
    matched = (1 - correlation) / (2 * (correlation + ignorance + event_chance / 4))
    # So few events spread the prior over the orders of magnitude that the trials can resolve, ln N of them.
    # With none, a Beta's interval would collapse onto 0; with more, rare events would be ruled in unseen.
    least_events = 1 / np.log(np.e + n_trials)
    return Empirical.of(matched + least_events / event_chance, totals, ignorance)


def read_mean(prior_mean: Any, n_classes: int, positive_class: int) -> Array:
    """Check `prior_mean`: one probability for each class, or for two classes the positive one's."""
    mean = as_floats(prior_mean, "prior_mean")
    if mean.ndim == 0 and n_classes == 2:
        mean = np.array([1 - mean, mean] if positive_class else [mean, 1 - mean])
    if mean.shape != (n_classes,) or (mean <= 0).any() or abs(mean.sum() - 1) > 1e-6:
        raise ValueError(
            f"prior_mean must be {n_classes} positive numbers that sum to 1 or, with two classes, one number "
            f"strictly between 0 and 1; not {prior_mean!r}."
        )
    return mean


def check_arguments(prior: Any, prior_mean: Any, prior_strength: Any) -> None:
    """Refuse a mean or a strength that the prior would ignore."""
    if not callable(prior):
        one_of(prior, "prior", NAMES, "a function")
    if prior_mean is not None and prior != "fixed":
        raise ValueError(f"prior_mean applies to prior='fixed' only, but prior is {prior!r}.")
    if prior_strength is not None:
        positive(prior_strength, "prior_strength")
        if prior not in ("fixed", "adaptive"):
            raise ValueError(
                f"prior_strength applies to prior='fixed' or 'adaptive', but prior is {prior!r}."
            )
