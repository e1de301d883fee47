"""Averages, effects and contrasts: what every estimator can say of several points together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from probsurf.data.checks import Array, generator, one_of, whole, with_numpy_times
from probsurf.data.samples import sample
from probsurf.data.space import column_position
from probsurf.decisions import averages, contrasts, effects
from probsurf.decisions.estimates import Estimates, check_size
from probsurf.estimators.base import Estimator
from probsurf.posterior import View
from probsurf.runtime.threads import use_threads

_STEPS = 25  # along a numeric input, enough to draw its effect
_SAMPLED = 20_000  # places, from which an effect's rows are picked


class ComparingEstimator(Estimator):
    """An estimator that averages and compares its joint draws."""

    def _generator(self, random_state: Any) -> np.random.Generator:
        return generator(getattr(self, "random_state", None) if random_state is None else random_state)

    def average_at(
        self, x: Array, labels: Array, shares: sparse.csr_array, view: View, n_draws: int, random_state: Any
    ) -> averages.Average:
        """Return `average` at encoded inputs, given each one's share of each group."""
        n_classes = len(view.classes) if view.positive is None else 1
        check_size(len(labels), whole(n_draws, "n_draws", 2) * n_classes, "groups")
        if not (counted := shares.data > 0).all():
            x, shares = x[counted], shares[counted]
        with use_threads(self.n_jobs):
            surfaces = self._surfaces(x, n_draws, self._generator(random_state), view)
            return averages.average(self.posterior_at(x, view), labels, shares, surfaces, n_draws)

    def average(
        self,
        X: Any,
        weights: Any = None,
        groups: Any = None,
        random_state: Any = None,
        *,
        n_draws: int = 2000,
    ) -> averages.Average:
        """Return the posterior of the mean probability over the rows of X, for each group.

        Parameters
        ----------
        X : array or data frame
            Points that cover the regions, such as the cells of a map.
        weights : array of shape (n,), optional
            Such as each cell's population.
        groups : array of shape (n,), optional
            Such as each cell's district.

        Examples
        --------
        >>> from probsurf import BetaKernelProcess
        >>> model = BetaKernelProcess(lengthscale=1, prior="noninformative").fit([[0], [50]], [0, 8], trials=8)
        >>> model.average([[0], [50], [50]], weights=[3, 1, 1], groups=["north", "north", "south"]).mean
        array([0.3, 0.9])
        """
        x = self.encode(X)
        return self.average_at(
            x, *averages.read_groups(weights, groups, len(x)), self.view(X), n_draws, random_state
        )

    def effect(
        self, column: Any, values: Any = None, *, n_draws: int = 1000, random_state: Any = None
    ) -> Estimates:
        """Return the probability averaged over the training data, with one input set to each of some values.

        Each row counts by its trials. By default the values are a category's levels, or even steps over the range.

        Examples
        --------
        >>> from probsurf import BetaKernelProcess
        >>> model = BetaKernelProcess(lengthscale=1, prior="noninformative")
        >>> model = model.fit([[0, 0], [0, 50], [50, 0], [50, 50]], [0, 2, 6, 8], trials=8)
        >>> model.effect(0, [0, 50]).mean
        array([0.2, 0.8])
        """
        inputs = self.training_.inputs
        j = column_position(column, inputs.names, len(inputs.names), "effect")
        if values is not None:
            if np.ndim(values) > 1 or not np.size(values):
                raise ValueError(f"values must be a list of values of {inputs.names[j]!r}, not {values!r}.")
            encoded = inputs.encode_column(j, with_numpy_times(np.ravel(values)), "values")
        elif j in inputs.categories:
            encoded = np.arange(float(len(inputs.categories[j])))
        else:
            low, high = self._training.space.extent[j]
            encoded = np.unique(self._training.space.steps(j, low, high, _STEPS))
        return self.effect_at(j, encoded, self.view(), n_draws, random_state)

    def effect_at(
        self,
        j: int,
        values: Array,
        view: View,
        n_draws: int,
        random_state: Any = None,
        held: Mapping[int, float] | None = None,
    ) -> Estimates:
        """Return `effect` with the j-th input set to encoded values, and any others `held` at theirs."""
        inputs = self.training_.inputs
        some = sample(self._training.data, _SAMPLED, by_trials=True, pooled=True)
        if not len(some.locations):
            raise ValueError("The model has no data to average over.")
        x = some.locations.x.copy()
        for k, value in {**(held or {}), j: 0}.items():
            x[:, k] = value
        x, shares = effects.representative_rows(x, some.locations.trials / some.chance, effects.MEAN_ROWS)

        def settings(rows: Array, weights: Array) -> tuple[Array, sparse.csr_array]:
            points, position = np.tile(rows, (len(values), 1)), np.arange(len(values)).repeat(len(rows))
            points[:, j] = values[position]
            by_value = averages.shares_of(np.tile(weights, len(values)), position, len(values))
            return self._training.wrap(points), by_value

        names = inputs.decode_column(j, values)
        points, by_value = settings(*effects.representative_rows(x, shares, effects.DRAWN_ROWS))
        drawn = self.average_at(points, names, by_value, view, n_draws, random_state)
        mean, draws, extrapolated = drawn.mean, drawn.draws, drawn.extrapolated_share
        if len(x) > effects.DRAWN_ROWS:
            points, by_value = settings(x, shares)
            posterior = self.posterior_at(points, view)
            mean, extrapolated = by_value.T @ posterior.mean, by_value.T @ posterior.extrapolated
            draws = effects.recentred(draws, drawn.mean, mean)
        return Estimates(view, inputs.names[j], names, mean, draws, extrapolated)

    def contrast(
        self,
        X: Any,
        baseline: Any,
        kind: str = "difference",
        weights: Any = None,
        groups: Any = None,
        *,
        n_draws: int = 2000,
        random_state: Any = None,
    ) -> Estimates:
        """Return the probability at each row of X against that at the same row of `baseline`, from paired draws.

        Parameters
        ----------
        X, baseline : arrays or data frames
            Such as the same places after and before. `baseline` may be one row for all.
        kind : {"difference", "ratio", "odds_ratio"}
            The result's `mean` compares the two sides' posterior means.
        weights, groups : arrays of shape (n,), optional
            With either, both sides are first averaged as in `average`.

        Examples
        --------
        >>> from probsurf import BetaKernelProcess
        >>> model = BetaKernelProcess(lengthscale=1, prior="noninformative").fit([[0], [50]], [2, 7], trials=8)
        >>> change = model.contrast([[50]], [[0]], random_state=0)
        >>> change.mean, change.exceedance(0) > 0.95
        (array([0.5]), array([ True]))
        """
        x, base = self.encode(X), self.encode(baseline)
        if len(base) not in (1, len(x)):
            raise ValueError(
                f"baseline must have one row, or one for each of X's {len(x):,}, not {len(base):,}."
            )
        return self.contrast_at(
            x, base, self.view(X), kind, weights, groups, n_draws=n_draws, random_state=random_state
        )

    def contrast_at(
        self,
        x: Array,
        base: Array,
        view: View,
        kind: str = "difference",
        weights: Any = None,
        groups: Any = None,
        *,
        n_draws: int,
        random_state: Any = None,
    ) -> Estimates:
        """Return `contrast` at encoded inputs."""
        one_of(kind, "kind", contrasts.KINDS)
        is_by_row = weights is None and groups is None
        labels, shares = averages.read_groups(weights, np.arange(len(x)) if is_by_row else groups, len(x))
        points, shares = (
            np.vstack([x, np.broadcast_to(base, x.shape)]),
            sparse.block_diag([shares] * 2, "csr"),
        )
        both = self.average_at(points, np.tile(labels, 2), shares, view, n_draws, random_state)
        return contrasts.compared(both, kind, "row" if is_by_row else "group", labels)
