"""The search for length scales: scan one shared scale, refine it, then try one for each input."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from probsurf.data.boxes import bulk_box
from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.process.losses import Criterion, Score
from probsurf.runtime.progress import progress
from probsurf.sums import COARSE, FINE
from probsurf.sums.kernels import GAUSSIAN, MATERN32, MATERN52, AnyKernel, Kernel

_LEAST_SUPPORTED = 0.1  # the scan ends once fewer of the locations have a neighbour
_WELL_SUPPORTED = 0.9
_MOST_STEPS = 60
_FEW_LEVELS = 8  # at a scale of 1, a Gaussian kernel leaves a level a quarter of the weight among this many


@dataclass(frozen=True)
class _Trial:
    log_scales: Array
    score: Score


def longest_scales(points: Array, unit: Metric, kernel: AnyKernel) -> Array:
    """Return each group's longest length scale: about twice the data's extent, and 0 where that is 0.

    The Matérn kernels' long tails would reach as far at one and a half times.
    """
    box = bulk_box(points)
    extents = box[:, 1] - box[:, 0]
    extents[unit.n_numeric :] = 1
    long_tailed = isinstance(kernel, Kernel) and kernel.code in (MATERN32, MATERN52)
    return np.maximum.reduceat(extents, unit.starts) * (1.5 if long_tailed else 2)


def _category_starts(n_levels: Array, kernel: AnyKernel) -> list[Array]:
    """Return the categories' log length scales at which to scan the shared one.

    At a scale of 1, many other levels swamp a level's own rows, and the loss is too flat to descend. So
    there is a second start, at which all the other levels together weigh as much as one.
    """
    reach = (kernel if isinstance(kernel, Kernel) else Kernel(GAUSSIAN)).reach
    apart = np.array([-np.log(reach(1 / n)) if n > _FEW_LEVELS else 0.0 for n in n_levels])
    return [np.zeros(len(apart)), apart][: 1 + apart.any()]


def tune(
    criterion: Criterion, unit: Metric, kernel: AnyKernel, isotropic: bool | str, *, roughly: bool = False
) -> tuple[Metric, float]:
    """Return the metric with the lowest loss, and that loss. Categories always have length scales of their own."""
    tied, longest = unit.tied(), longest_scales(criterion.locations.points, unit, kernel)
    n_shared = len(unit.ends) - len(tied.ends) + 1
    shared_longest = longest[:n_shared].max() or 0.2  # one place says nothing of how far its data reach
    tied_top = np.log(np.r_[shared_longest, longest[n_shared:]])
    with progress("Tuning") as advance:
        search = _Search(criterion, advance, roughly or criterion.is_large)
        # With no numeric input, the first category takes the place of the shared scale.
        n_levels = criterion.locations.points[:, max(unit.n_numeric, 1) :].max(axis=0) + 1
        shared = search.shared(tied, tied_top, _category_starts(n_levels, kernel))
        log_scales, loss = unit.untie(shared.log_scales), shared.score.loss
        varying = np.count_nonzero(longest[:n_shared])
        if isotropic == "auto" or not isotropic:
            top = np.log(np.where(longest > 0, longest, shared_longest))
            separate = search.refine(unit, log_scales, top, roughly=bool(isotropic)) if varying > 1 else None
            # By chance alone the squared gain is about χ²/4, so this is Akaike's rule, with a little extra.
            if separate and (not isotropic or separate.score.gain_over(shared.score) > np.sqrt(varying / 2)):
                log_scales, loss = separate.log_scales, separate.score.loss
    return unit.scaled(np.exp(log_scales)), loss


class _Search:
    """What the stages of one search share."""

    def __init__(self, criterion: Criterion, advance: Callable[[], None], roughly: bool) -> None:
        self.criterion, self.advance, self.roughly = criterion, advance, roughly
        self.bottom, self.curvature, self.noise = 0.0, 1.0, np.inf

    def _try(self, metric: Metric, log_scales: Array, slopes: bool) -> _Trial:
        self.advance()
        tolerance = FINE if slopes and not self.roughly else COARSE
        score = self.criterion(metric.scaled(np.exp(log_scales)), slopes, tolerance)
        self.noise = min(self.noise, self.criterion.noise(score))
        return _Trial(np.array(log_scales), score)

    def _scan(self, metric: Metric, top: float, categories: Array, step: float) -> list[_Trial]:
        """Score ever shorter shared scales, until the locations have lost their neighbours."""
        trials: list[_Trial] = []
        for k in range(_MOST_STEPS):
            trials.append(self._try(metric, np.r_[top - k * step, categories], False))
            last, best = trials[-1].score, min(trials, key=lambda trial: trial.score.loss).score
            hopeless = self.criterion.is_large and best.gain_over(last) > 10 and trials[-2].score is not best
            if last.supported < _LEAST_SUPPORTED or hopeless:
                break
        return trials

    def _dips(self, scores: list[Score]) -> list[int]:
        """Return the scan's local minima, lowest first."""
        losses = np.array([np.inf, *(score.loss for score in scores), np.inf])
        margin = 1e-12 * losses[1]  # rounding must not pick among equal losses
        dips = np.flatnonzero((losses[1:-1] < losses[:-2] - margin) & (losses[1:-1] <= losses[2:] + margin))
        dips = dips[np.argsort(losses[dips + 1], kind="stable")]
        if not self.criterion.prior_is_fitted:
            return list(dips)
        # With few neighbours the fit is the prior alone. A prior centred on the data ties with any fit to
        # a flat surface, so there a dip must win clearly.
        rival = next((dip for dip in dips if scores[dip].supported > _WELL_SUPPORTED), 0)
        clear = [
            d
            for d in dips
            if scores[d].supported > _WELL_SUPPORTED or self.criterion.is_far_better(scores[d], scores[rival])
        ]
        return list(map(int, clear)) or [0]

    def shared(self, metric: Metric, top: Array, category_starts: list[Array]) -> _Trial:
        """Return the best shared length scale: the lowest of the best scan's dips, each refined."""
        step = np.log(1.6 if len(self.criterion.locations) < 500 else 2)
        scans = [self._scan(metric, top[0], categories, step) for categories in category_starts]
        trials = min(scans, key=lambda scan: min(trial.score.loss for trial in scan))
        found: list[tuple[_Trial, float, float]] = []
        for dip in self._dips([trial.score for trial in trials])[:3]:
            before, here, after = (
                trials[k].score.loss for k in np.clip([dip - 1, dip, dip + 1], 0, len(trials) - 1)
            )
            bend = max(abs(before - 2 * here + after), 1e-9 * here, 1e-300)
            if all(here - bend / 2 < trial.score.loss for trial, _, _ in found):
                start = trials[dip].log_scales.copy()
                self.bottom, self.curvature = start[0] - 2 * step, bend / step**2
                start[0] += step * np.clip((after - before) / (2 * bend), -0.5, 0.5)  # the parabola's vertex
                found.append((self.refine(metric, start, top), self.bottom, self.curvature))
        best, self.bottom, self.curvature = min(found, key=lambda entry: entry[0].score.loss)
        return best

    def refine(self, metric: Metric, start: Array, top: Array, *, roughly: bool = False) -> _Trial:
        """Descend from `start` with analytic gradients."""
        trials: list[_Trial] = []
        # The loss is scaled to a curvature near 1, so that the first step is about Newton's.
        curvature = self.curvature / np.sqrt(len(start))

        def objective(log_scales: Array) -> tuple[float, Array]:
            trials.append(self._try(metric, log_scales, True))
            score = trials[-1].score
            return (score.loss - trials[0].score.loss) / curvature, score.gradient / curvature

        bottom = np.minimum(self.bottom - (0 if len(start) == 1 else 4), top)
        bottom[len(top) - metric.n_categories :] = np.log(0.05)
        options = {"gtol": 1e-5 if len(start) == 1 else 1e-4, "ftol": 1e-9, "maxfun": 40 + 3 * len(start)}
        if roughly or self.roughly:  # stop once the gains are well inside the noise
            options |= {"gtol": 0.5 * self.noise / curvature, "ftol": 0.1 * self.noise / curvature}
        bounds = np.column_stack([bottom, top])
        minimize(
            objective,
            np.clip(start, bottom, top),
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options=options,
        )
        return min(trials, key=lambda trial: trial.score.loss)
