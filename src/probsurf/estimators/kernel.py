"""What the published and the calibrated kernel processes share."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.counts import read_outcome
from probsurf.data.curve import group_equal_rows
from probsurf.data.inputs import Table, empty_like, is_lazy
from probsurf.data.locations import locate
from probsurf.data.replicates import join_masks
from probsurf.data.space import first_columns, read_parts, wrap
from probsurf.estimators.classes import check_successes
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.settings import check_kept
from probsurf.estimators.training import Training
from probsurf.posterior import BetaPosterior, DrawBlock, View
from probsurf.posterior.joint import ScoreField, joint_draws
from probsurf.sums import Placement


class KernelEstimator(DecidingEstimator):
    """An estimator built on the kernel sums, whose posterior has Beta margins."""

    __metadata_request__partial_fit: ClassVar = {"trials": True}

    algorithm: str
    space: Any
    device: str
    _fits_on_cluster = True

    @abstractmethod
    def _update(self, before: Self) -> None:
        """Fit to ``self._training`` without retuning, from the model as it was `before`."""

    @abstractmethod
    def _score_field(self) -> ScoreField:
        """Return the normal scores that tie the points of a joint draw together."""

    def _score_points(self, x: Array) -> Array:
        """Return encoded inputs in the coordinates of the scores."""
        return self._training.space.embed(x)

    def _surfaces(self, x: Array, n_draws: int, rng: np.random.Generator, view: View) -> Iterator[DrawBlock]:
        order, starts = group_equal_rows(x, extremes(x))  # so that the same point twice gets the same value
        distinct = x[order[starts]]
        points = self._score_points(distinct)
        posterior = self._posterior(distinct, view)
        assert isinstance(posterior, BetaPosterior)
        return joint_draws(posterior, points, self._score_field(), n_draws, rng, order, starts)

    def _placement(self) -> Placement:
        return Placement(self.algorithm, self.device)

    def _read_on_cluster(self, X: Any, y: Any, trials: Any, sample_weight: Any, classes: Any) -> Training:
        if not self._fits_on_cluster:
            return super()._read_on_cluster(X, y, trials, sample_weight, classes)  # which refuses
        from probsurf.cluster.blocks import with_types_restored
        from probsurf.cluster.ingest import ingest

        untyped = replace(Table.read(empty_like(X), allow_empty=True), text=frozenset())
        X = with_types_restored(X, first_columns(read_parts(self.space, untyped), "category"))
        table = self._read_table(empty_like(X), reset=True, allow_empty=True)
        parts = read_parts(self.space, table)
        inputs, space, data, outcome = ingest(
            X, y, trials, sample_weight, classes, table, parts, self._bounds(), self._keeps_replicates
        )
        self._set_classes(outcome.classes)
        name = getattr(y, "name", None) if table.names else None
        return Training(inputs, space, data, outcome.counted, table.backend, name and str(name))

    def _lazy_blocks(self, blocks: list[Any]) -> list[Any]:
        """Return a delayed posterior for each delayed block of X."""
        from probsurf.cluster.lazy import posteriors

        return posteriors(self.posterior, blocks)

    def posterior(self, X: Any) -> Any:
        """Return the posterior of the probability at each row of X. For a Dask input it is lazy."""
        if not is_lazy(X):
            return super().posterior(X)
        from probsurf.cluster.blocks import with_types_restored
        from probsurf.cluster.lazy import LazyPosterior

        X = with_types_restored(X, self.training_.inputs.categories)
        self._read_table(empty_like(X), allow_empty=True)
        return LazyPosterior(X, self._lazy_blocks, self.posterior_at(self.bounds_[None, :, 0], self.view()))

    def partial_fit(
        self, X: Any, y: Any, trials: Any = None, sample_weight: Any = None, classes: Any = None
    ) -> Self:
        """Add data. The first call is `fit`, except that it may have no trials at all.

        The length scales stay as they are.

        Examples
        --------
        >>> from probsurf import BetaKernelProcess
        >>> model = BetaKernelProcess(lengthscale=1, prior="noninformative")
        >>> model.partial_fit([[0]], [0], trials=0).posterior([[0]]).mean
        array([0.5])
        >>> model.partial_fit([[0]], [2], trials=8).posterior([[0]]).mean
        array([0.3])
        """
        return self._added(X, y, trials, sample_weight, classes, None)

    def _added(self, X: Any, y: Any, trials: Any, sample_weight: Any, classes: Any, exposure: Any) -> Self:
        with self._changing():
            if not self.__sklearn_is_fitted__():
                self._begin(
                    X, y, trials, sample_weight, self.classes if classes is None else classes, exposure, True
                )
                self._fit()
                return self
            if classes is not None and set(np.asarray(classes).tolist()) != set(self.classes_.tolist()):
                raise ValueError(
                    f"classes is {classes!r}, but the model already has {self.classes_.tolist()}."
                )
            check_kept(self._settings, self.get_params(deep=False))
            check_successes(self.classes_, self._positive, trials)
            before = copy(self)
            self._set_training(self._extended_training(X, y, trials, sample_weight, exposure))
            self._update(before)
        return self

    def _extended_training(self, X: Any, y: Any, trials: Any, sample_weight: Any, exposure: Any) -> Training:
        """Return the training data with more rows."""
        old = self._training
        if not old.data.in_memory:
            raise ValueError("partial_fit needs the earlier rows in memory, but they were on a cluster.")
        table = self._read_table(X, allow_empty=True)
        inputs, parts = old.inputs.extended(table), old.space.parts
        x = np.concatenate([old.rows.x, wrap(inputs.encode(table), parts, inputs.names)])
        outcome = read_outcome(
            y, trials, sample_weight, self.classes_, len(table), replicates=self._keeps_replicates
        )
        counts = np.concatenate([old.rows.counts, outcome.counts])
        replicate = join_masks([old.rows.replicate, outcome.replicate], [len(old.rows), len(table)])
        exposure = self._read_exposure(exposure, len(table))
        if exposure is not None or old.rows.exposure is not None:
            exposure = np.append(old.rows.exposures, np.ones(len(table)) if exposure is None else exposure)
        space, data = locate(x, counts, parts, self._bounds(), replicate, exposure)
        return replace(old, inputs=inputs, space=space, data=data, counted=old.counted or outcome.counted)
