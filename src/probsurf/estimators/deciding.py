"""What every estimator builds on its joint draws."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from probsurf.data.boxes import read_bounds
from probsurf.data.checks import Array, generator, one_of, per_row, positive, probability, whole
from probsurf.data.samples import sample
from probsurf.decisions import suggestions
from probsurf.decisions.boundaries import Boundary, decision_curves
from probsurf.decisions.crossings import Crossing, search_grid
from probsurf.decisions.safety import Safety
from probsurf.estimators.comparing import ComparingEstimator
from probsurf.posterior import View
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks, use_threads

MAX_DRAWN = 1 << 31  # values that `sample_surfaces` returns: sixteen gigabytes
_DRAWN_AT_ONCE = 1.2e7  # values: about 100 MB
_MOST_TESTED = 3000  # places, against which safety is judged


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

    def _each_draw(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[Array]:
        """Yield joint draws one by one, with only a few in memory."""
        n_values = len(x) * (len(self.classes_) if view.positive is None else 1)
        for some in blocks(n_draws, _DRAWN_AT_ONCE / n_values) if n_draws else ():
            yield from self._draws(x, some.stop - some.start, rng, view)

    def sample_surfaces(self, X: Any, n_draws: int = 1, random_state: Any = None) -> Array:
        """Return joint draws of the whole surface, ``(n_draws, n[, q])``.

        Each point's draws follow `posterior`, and points are correlated as far as they share data. One seed
        gives the same surfaces whatever X is, so a large map can be drawn in parts.
        """
        return self._draws(self.encode(X), n_draws, generator(random_state), self.view(X))

    def monotone_columns(self) -> dict[int, int]:
        """Return the columns along which the positive class's probability only rises, as 1, or only falls, as −1."""
        self.check_fitted()
        return {}

    def _searched_column(self, held: Mapping[int, float]) -> int:
        inputs = self._training.inputs
        free = [j for j in range(len(inputs.names)) if j not in held]
        if not set(free) - set(inputs.categories):
            raise ValueError("crossing searches along a numeric input, so one must not be held at a value.")
        if len(free) != 1 or free[0] in inputs.categories:
            raise ValueError(
                "crossing searches along one numeric input, and at must hold all the others. "
                f"These are not held: {[inputs.names[j] for j in free]}."
            )
        return free[0]

    def crossing(
        self,
        level: float = 0.5,
        at: Mapping[Any, Any] | None = None,
        relative: bool = False,
        *,
        window: Any = None,
        label: Any = None,
        n_draws: int = 4000,
        random_state: Any = None,
    ) -> Crossing:
        """Return where the curve along one input first crosses `level`, such as a median effective dose.

        Parameters
        ----------
        at : dict, optional
            A value for each of the other inputs.
        relative : bool
            Whether `level` is a share of the way from the floor to the ceiling, as for a corrected ED50.
        window : (low, high), optional
            The range searched. By default it is `bounds_`, but a monotone curve with no `bounds` is followed for three
            times that range beyond it.
        label : optional
            The class meant, where there are more than two.

        Examples
        --------
        >>> from probsurf import CalibratedKernelProcess
        >>> model = CalibratedKernelProcess().fit([[1], [2], [3], [4], [5]], [2, 20, 50, 80, 98], trials=100)
        >>> found = model.crossing(0.5)
        >>> round(found.estimate, 1), found.never
        (3.0, 0.0)
        """
        level, training = probability(level, "level", closed=False), self.training_
        held, space = training.held(at), training.space
        is_monotone = (j := self._searched_column(held)) in self.monotone_columns()
        if window is not None:
            (window,) = read_bounds(window, 1, "window")
            if space.least_of(j) and window[0] < 0:
                raise ValueError(
                    f"window starts at {window[0]:g}, but an input on the log scale cannot be negative."
                )
        elif not np.diff(space.extent[j]):
            raise ValueError("crossing needs a window, because the data have only one value of an input.")
        tested = training.data.map(lambda part: part.x[:: len(part) // 100 + 1, j])[0]
        grid = search_grid(space, j, window, tested, goes_on=is_monotone and self.bounds is None)
        x = training.wrap(
            np.column_stack(
                [np.full(len(grid), held[k]) if k in held else grid for k in range(len(space.box))]
            )
        )
        view = replace(self.view_of(label), relative=bool(relative))
        # Crossings are compared draw by draw, so with no seed they must still get the same draws.
        own = getattr(self, "random_state", None)
        seed = int(
            generator(
                (own if isinstance(own, int) else 0) if random_state is None else random_state
            ).integers(2**63)
        )
        draws = self._draws(x, n_draws, generator(seed), view)
        unit = "date" if j in training.inputs.times else "log" if space.least_of(j) else "number"
        mean = None if is_monotone else self.posterior_at(x, view).mean
        return Crossing.of(level, grid, mean, draws, (training.data, seed, n_draws), unit)

    def boundary(
        self, n_draws: int = 100, *, window: Any = None, resolution: int = 150, random_state: Any = None
    ) -> Boundary:
        """Return the decision curves over two inputs, of the posterior mean and of joint draws.

        `window` is a low and a high for each input, by default `bounds_`.
        """
        space, n = self.training_.space, whole(resolution, "resolution", 2, 5000)
        if self.n_features_in_ != 2 or self._training.inputs.categories:
            raise ValueError("boundary needs a model with two numeric inputs.")
        if window is None and not np.diff(space.extent).all():
            raise ValueError("boundary needs a window, because the data have only one value of an input.")
        box = space.extent if window is None else read_bounds(window, 2, "window")
        across, up = (space.steps(j, low, high, n) for j, (low, high) in enumerate(box))
        x = self._training.wrap(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2))
        view = self.view_of() if len(self.classes_) == 2 else self.view()
        drawn = self._each_draw(x, whole(n_draws, "n_draws", 0), self._generator(random_state), view)
        surfaces = chain([self.posterior_at(x, view).mean], drawn)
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
            Allow only candidates where P(probability > t) is at most `risk`, with no unsafe value on the way from the
            nearest safe one that was tested. Along each plain numeric input, they must also be within half the tested
            range beyond it, or be the next value beyond it. That next value is also allowed if its tested neighbour
            would be safe at three times the odds. For a trial in patients, use `DoseEscalation`.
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
            if not allowed.any():
                raise ValueError(
                    f"No candidate is within safety={safety!r}: by these data, none is safe to try."
                )
            kind = "candidates" if safety is None else f"candidates within safety={safety!r}"
            raise ValueError(f"n is {n}, but there are {allowed.sum()} {kind}.")
        if goal in ("maximum", "minimum"):
            each = self._each_draw(x, n, rng, self.view_of(label))
            return suggestions.thompson(each if goal == "maximum" else map(np.negative, each), allowed)
        every_class = goal == "uncertainty" and label is None and len(self.classes_) > 2
        view = self.view() if every_class else self.view_of(label)
        level = self.threshold if level is None else level
        target = probability(level, "level", closed=False) if goal == "level" else None
        rng, rows = self._generator(random_state), np.arange(len(x))
        if len(x) > (most := suggestions.most_weighed(len(self.classes_) if every_class else 1, n)):
            doubts = [
                suggestions.doubt(self.posterior_at(x[part], view), target)
                for part in blocks(len(x), 10 * most)
            ]
            rows, weights = suggestions.shortlist(np.concatenate(doubts), allowed, weights, most // 2, rng)
        draws = np.atleast_3d(self._draws(x[rows], suggestions.N_DRAWS, rng, view))
        return rows[
            suggestions.most_informative(draws, allowed[rows], n, positive(trials, "trials"), target, weights)
        ]

    def _safe(self, x: Array, safety: Any, label: Any) -> Array:
        if safety is None:
            return np.ones(len(x), bool)
        if np.shape(safety) != (2,):
            raise ValueError(f"safety must be a pair (t, risk), not {safety!r}.")
        t, risk = (probability(value, "Each value of safety") for value in safety)
        falling = tuple(j for j, sign in self.monotone_columns().items() if sign < 0)
        rule = Safety(
            t, risk, self._training.space, partial(self.posterior_at, view=self.view_of(label)), falling
        )
        return rule.allowed(x, sample(self._training.data, _MOST_TESTED, pooled=True).locations.x)
