"""The kernel update: alpha(x) = alpha_0(x) + c(x) · Σ_i k_i Y_i."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import NEXT_TO_NO_DATA, Data, Locations
from probsurf.data.metric import Metric
from probsurf.data.reductions import total
from probsurf.data.samples import Sample, scramble
from probsurf.process import shepard
from probsurf.process.priors import Adaptive, Prior
from probsurf.sums import FINE, KernelSums, Own, Placement, Tolerance
from probsurf.sums.kernels import AnyKernel

Columns = Callable[[Locations], Array]
Sums = Callable[[Array, Metric], Array]  # from points to ``(1, columns, points)``


def _counts(part: Locations) -> Array:
    return part.counts


def _counts_and_ones(part: Locations) -> Array:
    return np.column_stack([part.counts, np.ones(len(part))])


def _proportions(part: Locations) -> Array:
    return part.counts / part.trials[:, None]


@dataclass(frozen=True)
class Process:
    """A kernel process, short of its length scales. `unit` is the metric of the unit box.

    With `stand_ins` for the sums that it `needs`, it predicts without the rows.
    """

    data: Data
    kernel: AnyKernel
    prior: Prior
    use_shepard: bool
    unit: Metric
    placement: Placement
    stand_ins: Mapping[str, Sums] | None = field(default=None, kw_only=True)

    def _sums_of(self, columns: Columns, floor: float) -> KernelSums:
        return self.placement.sums(self.data, columns, self.kernel, len(self.data.totals), floor)

    def needs(self) -> dict[str, KernelSums]:
        """Return the sums that a prediction takes, by name."""
        adaptive = {"proportion_sums": self.proportion_sums} if isinstance(self.prior, Adaptive) else {}
        return {"count_sums": self.count_sums} | adaptive

    def _largest_weight(self, points: Array, metric: Metric) -> Array:
        return shepard.largest_weight(self.data, points, np.full(len(points), -1), metric, self.kernel, False)

    @cached_property
    def interpolated_trials(self) -> shepard.InterpolatedTrials:
        """Shepard's m_S."""
        return shepard.InterpolatedTrials(self.data, self.unit, self.placement.device)

    @property
    def _floor(self) -> float:
        """The prior's total, less whatever Shepard's factor could magnify an error by."""
        if not self.use_shepard or not len(self.data):
            return self.prior.floor
        return self.prior.floor * self.interpolated_trials.least / self.interpolated_trials.most

    @cached_property
    def count_sums(self) -> KernelSums:
        """The sums of the counts, and last the sum of the weights."""
        return self._sums_of(_counts_and_ones, self._floor)

    @cached_property
    def proportion_sums(self) -> KernelSums:
        """The sums that the adaptive prior needs. Their floor allows for how much it magnifies an error."""
        assert isinstance(self.prior, Adaptive)
        return self._sums_of(_proportions, self.prior.floor / self.prior.greatest_gain)

    def alpha(self, x: Array, points: Array, metric: Metric) -> tuple[Array, Array]:
        """Return the Dirichlet's parameters ``(points, classes)``, and which points are extrapolated."""
        named = self.stand_ins or self.needs()
        sums = named["count_sums"](points, metric)
        counts, weight = sums[:, :-1], sums[0, -1]
        if self.use_shepard:
            counts = shepard.rescale(
                counts, self._largest_weight(points, metric), self.interpolated_trials.at(points)
            )
        if isinstance(self.prior, Adaptive):
            counts += self.prior.from_sums(named["proportion_sums"](points, metric))
        else:
            counts += self.prior.at(x)
        return counts[0].T, weight < NEXT_TO_NO_DATA


@dataclass(frozen=True)
class HeldOut:
    """The update at the scored locations. The first axis holds a value, then its derivatives.

    `alpha` is ``(1 + groups, classes, locations)``. Where it includes the location's own counts, the trial
    being scored must be taken out of it, and `trial` says how much of alpha that is. `support` is Σ k_i m_i.
    """

    alpha: Array
    trial: Array
    support: Array


def _cells(points: Array, unit: Metric) -> Array:
    """Return a hash of each point's combination of levels."""
    return scramble(points[:, unit.n_numeric :].astype(np.int64))


def _is_alone(points: Array, data: Data, unit: Metric) -> Array:
    """Say which of some locations share their combination of levels with no other."""
    if not unit.n_categories:
        return np.zeros(len(points), bool)
    cells, cell_of = np.unique(_cells(points, unit), return_inverse=True)

    def sizes(part: Locations) -> Array:
        found = np.sort(_cells(part.points, unit))
        return np.searchsorted(found, cells, side="right") - np.searchsorted(found, cells)

    return data.reduce(sizes, total)[cell_of] == 1


class LeaveOneOut:
    """The update at sampled locations, each left out of every sum.

    A location that is alone in its combination of levels leaves out one trial at a time instead. Without any of
    its trials, the combination would have no data, and no loss could show whether it differs from the others.
    """

    def __init__(self, process: Process, sample: Sample) -> None:
        locations = sample.locations
        self._process, self._index, self._points = process, sample.index, locations.points
        self._sums = process._sums_of(_counts, process._floor)
        self._own = Own(sample.index, locations.counts)
        self._own_proportions = Own(sample.index, _proportions(locations))
        self._alone = np.flatnonzero(
            _is_alone(self._points, process.data, process.unit) & (locations.trials > 1)
        )
        self._kept = locations.counts[self._alone].T
        # Weights can make a trial count for less than 1.
        self._trial = self._kept.min(axis=0, where=self._kept > 0, initial=1)
        if not isinstance(process.prior, Adaptive):
            self._prior_counts = process.prior.without(locations)
        if process.use_shepard:
            self._trials = process.interpolated_trials.at(self._points, sample)
            self._trials[self._alone] = locations.trials[self._alone]

    def __call__(self, metric: Metric, slopes: bool = False, tolerance: Tolerance = FINE) -> HeldOut:
        """Return the update, with its derivatives in the log length scales if `slopes`."""
        process, points, alone = self._process, self._points, self._alone
        counts = self._sums(points, metric, own=self._own, slopes=slopes, tolerance=tolerance)
        support, trial = counts[0].sum(axis=0), np.zeros((len(counts), len(points)))
        counts[0][:, alone] += self._kept
        trial[0, alone] = self._trial
        if process.use_shepard:
            largest = shepard.largest_weight(
                process.data, points, self._index, metric, process.kernel, slopes
            )
            largest[0, alone], largest[1:, alone] = 1, 0
            # The trial is rescaled with the rest, as a class of its own beside the remainder.
            parts = np.stack([trial, counts.sum(axis=1) - trial], axis=1)
            trial = shepard.rescale(parts, largest, self._trials)[:, 0]
            counts = shepard.rescale(counts, largest, self._trials)
        if isinstance(process.prior, Adaptive):
            sums = process.proportion_sums(
                points, metric, own=self._own_proportions, slopes=slopes, tolerance=tolerance
            )
            counts += process.prior.from_sums(sums)
        else:
            counts[0] += self._prior_counts
        return HeldOut(counts, trial, support)
