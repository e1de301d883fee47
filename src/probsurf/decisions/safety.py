"""Which candidates may be tried, where a success is a harm."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from probsurf.data.checks import Array
from probsurf.data.space import Space, first_columns
from probsurf.posterior import Posterior
from probsurf.runtime.threads import blocks

# How much one step up is taken to multiply the odds, where the model cannot say: as from 10% to 25%.
_STEP_ODDS = 3.0
_SURE = 0.9  # more than any usual prior gives
_MARGIN = 0.5  # of the tested range: how far beyond it the model's word is taken that a point is safe
_MOST_BARRIERS = 300  # unsafe candidates that are looked for on the way to the others, beside the tested ones
_PAIRS_AT_ONCE = 1 << 21


def within_one_step(values: Array, low: float, high: float, margin: float) -> Array:
    """Say which values are no leap from a tested range: within a share `margin` of it, or the nearest beyond an end.

    No model can vouch for a dose far past those tested, however few events there were.
    """
    below = min(low - margin * (high - low), values[values < low].max(initial=-np.inf))
    above = max(high + margin * (high - low), values[values > high].min(initial=np.inf))
    return (values >= below) & (values <= above)


def passes_over(starts: Array, ends: Array, barriers: Array) -> Array:
    """Say for each row whether the box from its start to its end holds a barrier, other than the end itself."""
    found = np.zeros(len(ends), bool)
    for rows in blocks(len(ends), _PAIRS_AT_ONCE / (barriers.size + 1)):
        low, high = (each(starts[rows], ends[rows])[:, None] for each in (np.minimum, np.maximum))
        is_inside = ((barriers >= low) & (barriers <= high)).all(axis=2)
        found[rows] = (is_inside & (barriers != ends[rows, None]).any(axis=2)).any(axis=1)
    return found


@dataclass(frozen=True)
class Safety:
    """A point is safe where P(probability > `t`) is at most `risk`. `falling` columns are safest at their high end."""

    t: float
    risk: float
    space: Space
    posterior_at: Callable[[Array], Posterior]
    falling: tuple[int, ...]

    def allowed(self, x: Array, tested: Array) -> Array:
        """Say which encoded candidates may be tried, given the inputs that have been."""
        posterior, parts = self.posterior_at(x), self.space.parts
        chance = posterior.exceedance(self.t)
        is_safe, lines = chance <= self.risk, first_columns(parts, "line") + first_columns(parts, "log")
        if not len(tested) or not lines:
            return is_safe
        known = self.posterior_at(tested)
        was_safe = known.exceedance(self.t) <= self.risk
        points, at_tested = self.space.embed(x), self.space.embed(tested)
        starts, has_room = x.copy(), np.zeros(len(x), bool)
        if was_safe.any():
            nearest = np.flatnonzero(was_safe)[KDTree(at_tested[was_safe]).query(points)[1]]
            starts[:, lines] = tested[nearest][:, lines]
            lower_limit = self.t / (self.t + _STEP_ODDS * (1 - self.t))
            groups = first_columns(parts, "category")
            has_room = (known.exceedance(lower_limit) <= self.risk)[nearest]
            has_room &= (tested[nearest][:, groups] == x[:, groups]).all(axis=1)
        else:
            starts[:, lines] = [np.inf if j in self.falling else -np.inf for j in lines]
        # Beyond the data the prior alone would bar every step. So one is taken unless the model is sure of harm,
        # which from one tested point it cannot be.
        is_near, is_next, is_new = np.ones(len(x), bool), np.ones(len(x), bool), np.zeros(len(x), bool)
        for k in self.space.coordinates("line") + self.space.coordinates("log"):
            low, high = at_tested[:, k].min(), at_tested[:, k].max()
            is_near &= within_one_step(points[:, k], low, high, _MARGIN)
            is_next &= within_one_step(points[:, k], low, high, 0)
            is_new |= (points[:, k] < low) | (points[:, k] > high)
        allowed = is_near & (
            is_safe | (is_next & is_new & has_room & ((chance < _SURE) | (len(tested) == 1)))
        )
        unsafe = x[~is_safe & ~allowed]
        barriers = np.vstack([tested[~was_safe], unsafe[:: len(unsafe) // _MOST_BARRIERS + 1]])
        allowed[allowed] = ~passes_over(starts[allowed], x[allowed], barriers)
        return allowed
