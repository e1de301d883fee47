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
_MOST_STEPS, _MOST_MINIMA = 60, 3  # of a scan, and of its local minima that are refined
_PAST_THE_BEST = 10  # standard errors of the loss above its lowest, at which a scan of large data ends
_LEAST_CATEGORY_SCALE = 0.05  # the levels then share next to nothing
_SEPARATE_RANGE = 4  # natural logs by which one input's scale may fall below the least shared one
_FEW_LEVELS = 8  # at a scale of 1, a Gaussian kernel leaves a level a quarter of the weight among this many


@dataclass(frozen=True)
class _Evaluation:
    log_scales: Array
    score: Score


@dataclass(frozen=True)
class _Basin:
    """What a scan shows around a local minimum: the least log scale worth trying, and the loss's curvature."""

    bottom: float
    curvature: float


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
    criterion: Criterion, unit: Metric, kernel: AnyKernel, isotropic: bool | str
) -> tuple[Metric, float]:
    """Return the metric with the lowest loss, and that loss. Categories always have length scales of their own."""
    tied, longest = unit.tied(), longest_scales(criterion.locations.points, unit, kernel)
    n_shared = len(unit.ends) - len(tied.ends) + 1
    shared_longest = longest[:n_shared].max() or 0.2  # one place says nothing of how far its data reach
    tied_top = np.log(np.r_[shared_longest, longest[n_shared:]])
    with progress("Tuning") as advance:
        search = _Search(criterion, advance)
        # With no numeric input, the first category takes the place of the shared scale.
        n_levels = criterion.locations.points[:, max(unit.n_numeric, 1) :].max(axis=0) + 1
        shared, basin = search.shared(tied, tied_top, _category_starts(n_levels, kernel))
        log_scales, loss = unit.untie(shared.log_scales), shared.score.loss
        varying = np.count_nonzero(longest[:n_shared])
        if varying > 1 and (isotropic == "auto" or not isotropic):
            top = np.log(np.where(longest > 0, longest, shared_longest))
            separate = search.refine(unit, log_scales, top, basin, roughly=bool(isotropic))
            # By chance alone the squared gain is about χ²/4, so this is Akaike's rule, with a little extra.
            if not isotropic or separate.score.gain_over(shared.score) > np.sqrt(varying / 2):
                log_scales, loss = separate.log_scales, separate.score.loss
    return unit.scaled(np.exp(log_scales)), loss


class _Search:
    """The stages of one search. `noise` is the least `Criterion.noise` of any score so far."""

    def __init__(self, criterion: Criterion, advance: Callable[[], None]) -> None:
        self.criterion, self.advance, self.noise = criterion, advance, np.inf

    def _try(self, metric: Metric, log_scales: Array, slopes: bool) -> _Evaluation:
        self.advance()
        tolerance = FINE if slopes and not self.criterion.is_large else COARSE
        score = self.criterion(metric.scaled(np.exp(log_scales)), slopes, tolerance)
        self.noise = min(self.noise, self.criterion.noise(score))
        return _Evaluation(np.array(log_scales), score)

    def _scan(self, metric: Metric, top: float, categories: Array, step: float) -> list[_Evaluation]:
        """Score ever shorter shared scales, until the locations have lost their neighbours."""
        tried: list[_Evaluation] = []
        for k in range(_MOST_STEPS):
            tried.append(self._try(metric, np.r_[top - k * step, categories], False))
            last, best = tried[-1].score, min(tried, key=lambda each: each.score.loss).score
            is_past_best = best.gain_over(last) > _PAST_THE_BEST and tried[-2].score is not best
            if last.supported < _LEAST_SUPPORTED or (self.criterion.is_large and is_past_best):
                break
        return tried

    def _minima(self, scores: list[Score]) -> list[int]:
        """Return the scan's local minima, lowest first."""
        losses = np.array([np.inf, *(score.loss for score in scores), np.inf])
        margin = 1e-12 * losses[1]  # rounding must not pick among equal losses
        minima = np.flatnonzero((losses[1:-1] < losses[:-2] - margin) & (losses[1:-1] <= losses[2:] + margin))
        minima = minima[np.argsort(losses[minima + 1], kind="stable")]
        if not self.criterion.prior_is_fitted:
            return list(minima)
        # With few neighbours the fit is the prior alone. A prior centred on the data ties with any fit to
        # a flat surface, so there a minimum must win clearly.
        rival = next((at for at in minima if scores[at].supported > _WELL_SUPPORTED), 0)
        clear = [
            d
            for d in minima
            if scores[d].supported > _WELL_SUPPORTED or self.criterion.is_far_better(scores[d], scores[rival])
        ]
        return list(map(int, clear)) or [0]

    def shared(self, metric: Metric, top: Array, category_starts: list[Array]) -> tuple[_Evaluation, _Basin]:
        """Return the best shared length scale: the lowest of the best scan's local minima, each refined."""
        step = np.log(1.6 if len(self.criterion.locations) < 500 else 2)
        scans = [self._scan(metric, top[0], categories, step) for categories in category_starts]
        tried = min(scans, key=lambda scan: min(each.score.loss for each in scan))
        found: list[tuple[_Evaluation, _Basin]] = []
        for at in self._minima([each.score for each in tried])[:_MOST_MINIMA]:
            before, here, after = (
                tried[k].score.loss for k in np.clip([at - 1, at, at + 1], 0, len(tried) - 1)
            )
            second_difference = max(abs(before - 2 * here + after), 1e-9 * here, 1e-300)
            if all(here - second_difference / 2 < each.score.loss for each, _ in found):
                start = tried[at].log_scales.copy()
                basin = _Basin(start[0] - 2 * step, second_difference / step**2)
                vertex = (after - before) / (2 * second_difference)  # of the parabola, in steps
                start[0] += step * np.clip(vertex, -0.5, 0.5)
                found.append((self.refine(metric, start, top, basin), basin))
        return min(found, key=lambda entry: entry[0].score.loss)

    def refine(
        self, metric: Metric, start: Array, top: Array, basin: _Basin, *, roughly: bool = False
    ) -> _Evaluation:
        """Descend from `start` with analytic gradients."""
        tried: list[_Evaluation] = []
        # The loss is scaled to a curvature near 1, so that the first step is about Newton's.
        curvature = basin.curvature / np.sqrt(len(start))

        def objective(log_scales: Array) -> tuple[float, Array]:
            tried.append(self._try(metric, log_scales, True))
            score = tried[-1].score
            return (score.loss - tried[0].score.loss) / curvature, score.gradient / curvature

        bottom = np.minimum(basin.bottom - (0 if len(start) == 1 else _SEPARATE_RANGE), top)
        bottom[len(top) - metric.n_categories :] = np.log(_LEAST_CATEGORY_SCALE)
        options = {"gtol": 1e-5 if len(start) == 1 else 1e-4, "ftol": 1e-9, "maxfun": 40 + 3 * len(start)}
        if roughly or self.criterion.is_large:  # stop once the gains are well inside the noise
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
        return min(tried, key=lambda each: each.score.loss)
