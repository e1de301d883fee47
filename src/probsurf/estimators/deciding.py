"""What every estimator builds on its joint draws."""

from typing import Any

import numpy as np

from probsurf.data.boxes import enclosing, extremes, read_bounds
from probsurf.data.checks import Array, generator, one_of, per_row, positive, probability, whole
from probsurf.data.space import first_columns
from probsurf.decisions import suggestions
from probsurf.decisions.boundaries import Boundary, decision_curves
from probsurf.decisions.crossings import Crossing
from probsurf.estimators.comparing import ComparingEstimator
from probsurf.posterior import View
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import use_threads

MAX_DRAWN = 1 << 31  # values that `sample_surfaces` returns: sixteen gigabytes


class DecidingEstimator(ComparingEstimator):
    """An estimator with joint draws, and the decisions that need them."""

    def _draws(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Array:
        shape = (whole(n_draws, "n_draws"), len(x), *([len(self.classes_)] if view.positive is None else []))
        if np.prod(shape, dtype=float) > MAX_DRAWN:
            raise ValueError(
                f"n_draws asks for an array of shape {shape}, over the limit of {MAX_DRAWN:,} values."
            )
        out = np.empty(shape)
        with use_threads(self.n_jobs), progress("Drawing") as advance:
            for draws, rows, values in self._surfaces(x, n_draws, rng, view):
                out[draws, rows] = values
                advance()
        return out

    def sample_surfaces(self, X: Any, n_draws: int = 1, random_state: Any = None) -> Array:
        """Return joint draws of the whole surface, ``(n_draws, n[, q])``.

        Each point's draws follow `posterior`, and points are correlated as far as they share data. One seed
        gives the same surfaces whatever X is, so a large map can be drawn in parts.
        """
        return self._draws(self.encode(X), n_draws, generator(random_state), self.view(X))

    def _window(self, window: Any, n_inputs: int, method: str) -> Array:
        self.check_fitted()
        if self.n_features_in_ != n_inputs or self._training.inputs.categories:
            raise ValueError(
                f"{method} needs a model with {('one numeric input', 'two numeric inputs')[n_inputs - 1]}."
            )
        if window is None and not np.diff(self._training.space.extent).all():
            raise ValueError(f"{method} needs a window, because the data have only one value of an input.")
        return self._training.space.extent if window is None else read_bounds(window, n_inputs, "window")

    def crossing(
        self,
        level: float = 0.5,
        *,
        window: Any = None,
        label: Any = None,
        n_draws: int = 4000,
        random_state: Any = None,
    ) -> Crossing:
        """Return where the curve over one input first crosses `level`, such as a median effective dose.

        `window` is the low and high end of the search, by default `bounds_`. With more than two classes,
        `label` names one.

        Examples
        --------
        >>> from probsurf import CalibratedKernelProcess
        >>> model = CalibratedKernelProcess().fit([[1], [2], [3], [4], [5]], [2, 20, 50, 80, 98], trials=100)
        >>> found = model.crossing(0.5)
        >>> round(found.estimate, 1), found.never
        (3.0, 0.0)
        """
        level = probability(level, "level", closed=False)
        (ends,) = self._window(window, 1, "crossing")
        # The tested inputs join an even grid, which alone would miss the low end of a geometric series of doses.
        tested = np.unique(self._training.data.map(lambda part: part.x[:: len(part) // 100 + 1, 0])[0])
        grid = np.union1d(np.linspace(ends[0], ends[1], 400), tested[(tested > ends[0]) & (tested < ends[1])])
        x, view = self._training.wrap(grid[:, None].copy()), self.view_of(label)
        draws = self._draws(x, n_draws, self._generator(random_state), view)
        return Crossing.of(level, grid, self.posterior_at(x, view).mean, draws)

    def boundary(
        self, n_draws: int = 100, *, window: Any = None, resolution: int = 150, random_state: Any = None
    ) -> Boundary:
        """Return the decision curves over two inputs, of the posterior mean and of joint draws.

        `window` is a low and a high for each input, by default `bounds_`.
        """
        low, high = self._window(window, 2, "boundary").T
        across, up = np.linspace(low, high, whole(resolution, "resolution", 2, 5000)).T
        x = self._training.wrap(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
        view = self.view_of() if len(self.classes_) == 2 else self.view()
        surfaces = [self.posterior_at(x, view).mean]
        if whole(n_draws, "n_draws", 0):
            surfaces += list(self._draws(x, n_draws, self._generator(random_state), view))
        mean, *draws = (
            decision_curves(across, up, p.reshape(len(up), len(across), *p.shape[1:]), self.threshold)
            for p in surfaces
        )
        return Boundary(mean, draws)

    def suggest(
        self,
        candidates: Any,
        goal: str = "uncertainty",
        *,
        n: int = 1,
        level: float | None = None,
        trials: float = 1,
        safety: tuple[float, float] | None = None,
        label: Any = None,
        weights: Any = None,
        random_state: Any = None,
    ) -> Array:
        """Return the positions of `n` different rows of `candidates` at which to observe next.

        Parameters
        ----------
        goal : {"uncertainty", "level", "maximum", "minimum"}
            Cut the variance over all the candidates; find where the probability crosses `level`; or find its
            extreme, by Thompson sampling.
        level : float, optional
            By default `threshold`.
        trials : float
            How many trials each suggested point will get.
        safety : (t, risk), optional
            Allow only candidates where P(probability > t) is at most `risk`. Along each plain numeric input, they
            must also be within half the tested range beyond it, or be the next value beyond it.
        label : optional
            The class meant, where there are more than two.
        weights : array of shape (n,), optional
            How much each candidate's uncertainty matters, such as its population. For "uncertainty" and "level".

        Examples
        --------
        >>> from probsurf import BetaKernelProcess
        >>> model = BetaKernelProcess(lengthscale=1).fit([[1], [2]], [0, 1], trials=20)
        >>> model.suggest([[1], [9]]), model.suggest([[1], [9]], safety=(0.3, 0.01))
        (array([1]), array([0]))
        """
        x, rng = self.encode(candidates), generator(random_state)
        if one_of(goal, "goal", suggestions.GOALS) != "level" and level is not None:
            raise ValueError(f"level applies to goal='level' only, but goal is {goal!r}.")
        if weights is not None and goal in ("maximum", "minimum"):
            raise ValueError(f"weights apply to goal='uncertainty' or 'level', but goal is {goal!r}.")
        if not (weights := per_row(1 if weights is None else weights, "weights", len(x))).any():
            raise ValueError("weights are all zero, so no candidate matters.")
        allowed = self._safe(x, safety, label)
        if whole(n, "n") > allowed.sum():
            kind = "candidates" if safety is None else f"candidates within safety={safety!r}"
            raise ValueError(f"n is {n}, but there are {allowed.sum()} {kind}.")
        if goal in ("maximum", "minimum"):
            draws = self._draws(x, n, rng, self.view_of(label))
            return suggestions.thompson(draws if goal == "maximum" else -draws, allowed)
        every_class = goal == "uncertainty" and label is None and len(self.classes_) > 2
        view = self.view() if every_class else self.view_of(label)
        level = self.threshold if level is None else level
        draws = np.atleast_3d(self._draws(x, suggestions.N_DRAWS, self._generator(random_state), view))
        target = probability(level, "level", closed=False) if goal == "level" else None
        return suggestions.most_informative(draws, allowed, n, positive(trials, "trials"), target, weights)

    def _safe(self, x: Array, safety: Any, label: Any) -> Array:
        if safety is None:
            return np.ones(len(x), bool)
        if np.shape(safety) != (2,):
            raise ValueError(f"safety must be a pair (t, risk), not {safety!r}.")
        t, risk = (probability(value, "Each value of safety") for value in safety)
        allowed = self.posterior_at(x, self.view_of(label)).exceedance(t) <= risk
        if len(data := self._training.data):
            tested = enclosing(data.map(lambda part: extremes(part.x)))
            for j in first_columns(self._training.space.parts, "line"):
                allowed &= suggestions.within_one_step(x[:, j], *tested[j])
        return allowed
