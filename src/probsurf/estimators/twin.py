"""The Twin models: the published approximation for large data."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from probsurf.data.checks import Array, generator, positive, whole
from probsurf.data.fields import checked_array, expect
from probsurf.data.locations import Locations
from probsurf.estimators.published import PublishedProcess
from probsurf.estimators.training import Training
from probsurf.process.twin import TwinProcess, covering_radius, default_sizes, euclidean
from probsurf.process.twinning import twin
from probsurf.process.update import Process


class TwinProcessEstimator(PublishedProcess):
    """The one implementation behind both Twin estimators."""

    _subset_x: Array | None  # the global subset's encoded inputs; None until they are given or chosen
    _fits_on_cluster = False

    def __init__(
        self,
        *,
        global_subset: Any = None,
        n_neighbors: int | None = None,
        local_radius: float | None = None,
        random_state: Any = None,
        kernel: Any = "gaussian",
        lengthscale: Any = None,
        isotropic: bool | str = "auto",
        bounds: Any = None,
        prior: Any = "empirical",
        prior_mean: Any = None,
        prior_strength: float | None = None,
        ess: str = "none",
        loss: str = "deviance",
        threshold: float = 0.5,
        classes: Any = None,
        pos_label: Any = None,
        space: Any = None,
        algorithm: str = "auto",
        device: str = "cpu",
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            kernel=kernel,
            lengthscale=lengthscale,
            isotropic=isotropic,
            bounds=bounds,
            prior=prior,
            prior_mean=prior_mean,
            prior_strength=prior_strength,
            ess=ess,
            loss=loss,
            threshold=threshold,
            classes=classes,
            pos_label=pos_label,
            space=space,
            algorithm=algorithm,
            device=device,
            n_jobs=n_jobs,
        )
        self.global_subset = global_subset
        self.n_neighbors = n_neighbors
        self.local_radius = local_radius
        self.random_state = random_state

    def _begin(
        self,
        X: Any,
        y: Any,
        trials: Any,
        sample_weight: Any,
        classes: Any,
        exposure: Any,
        allow_empty: bool = False,
    ) -> None:
        super()._begin(X, y, trials, sample_weight, classes, exposure, allow_empty)
        if np.ndim(self.global_subset):
            x, rows = self.encode(X), np.asarray(self.global_subset)
            are_indices = rows.ndim == 1 and rows.dtype.kind in "iu" and len(rows)
            if not (are_indices and 0 <= rows.min() <= rows.max() < len(x)):
                raise ValueError(f"global_subset must be a size, or row indices from 0 to {len(x) - 1}.")
            self._subset_x = x[rows]

    def _set_training(self, training: Training) -> None:
        super()._set_training(training)
        if not np.ndim(self.global_subset):
            self._subset_x = None  # new data, so it is chosen again

    def _choose_subset(self, data: Locations, points: Array, size: int) -> Array:
        if self._subset_x is not None:
            distance, rows = KDTree(data.x, balanced_tree=False).query(self._subset_x)
            if distance.min() > 0:
                raise ValueError("None of the rows in global_subset has any trials.")
            return np.unique(rows[distance == 0])
        if self.global_subset is not None:
            size = min(whole(self.global_subset, "global_subset"), len(data))
        start = None if self.random_state is None else int(generator(self.random_state).integers(len(data)))
        proportions = data.counts / data.trials[:, None]
        return twin(
            np.column_stack([points, proportions[:, 1:] if len(self.classes_) == 2 else proportions]),
            size,
            start,
        )

    def _set_process(self, process: Process) -> None:
        data, sizes = self._training.rows, self._training.category_sizes
        points = euclidean(data.points, process.unit, sizes)
        size, n_neighbors = default_sizes(len(data), self.n_features_in_)
        subset = self._choose_subset(data, points, size) if len(data) else np.arange(0)
        if self.n_neighbors is not None:
            n_neighbors = whole(self.n_neighbors, "n_neighbors", least=0)
        if self.local_radius is not None:
            self.local_radius_ = positive(self.local_radius, "local_radius")
        else:
            self.local_radius_ = covering_radius(points, subset) if len(data) else 0.0
        self.n_neighbors_ = min(n_neighbors, len(data) - len(subset))
        self._scored = replace(process, data=data.take(subset))
        self._subset_x = data.x[subset] if len(data) else None
        others = data.take(np.delete(np.arange(len(data)), subset))
        shared = {field.name: getattr(self._scored, field.name) for field in fields(Process)}
        self._process = TwinProcess(
            **shared,
            others=others,
            n_neighbors=self.n_neighbors_,
            radius=self.local_radius_,
            category_sizes=sizes,
        )

    def _facts(self) -> dict[str, Any]:
        own = {"global_subset": len(self._scored.data), "neighbours": self.n_neighbors_}
        return super()._facts() | own | {"local_radius": self.local_radius_}

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"subset": self._subset_x}

    def _restore(self, state: dict[str, Any]) -> None:
        self._subset_x = state["subset"]
        if self._subset_x is not None:
            checked_array(self._subset_x, "subset", (None, self.n_features_in_))
            distance, _ = KDTree(self._training.rows.x, balanced_tree=False).query(self._subset_x)
            expect(len(distance) and distance.max() == 0, "subset", "must hold some of the training rows")
        super()._restore(state)


class TwinBetaKernelProcess(TwinProcessEstimator):
    """The published approximation to `BetaKernelProcess`, which is itself faster and more accurate.

    Each prediction uses a small global subset and the nearest other locations, and discards the rest. The
    length scale is tuned on the subset alone. Other parameters are those of `BetaKernelProcess`.

    Parameters
    ----------
    global_subset : int or array of row indices, optional
        By default min(n − 1, 50d, max(√n, 10d)) locations, chosen by data twinning.
    n_neighbors : int, optional
        By default max(25, 3d).
    local_radius : float, optional
        The range of the neighbours' Wendland kernel, in the unit box. By default the largest distance from
        a location to the subset. Fitted: `local_radius_`.
    random_state : int or Generator, optional
        Picks where twinning starts. By default it starts from the location farthest from the mean.

    Examples
    --------
    >>> X = np.linspace(0, 1, 400)[:, None]
    >>> TwinBetaKernelProcess().fit(X, X[:, 0] > 0.5).predict([[0.1], [0.9]])
    array([False,  True])
    """

    _binary_only = True


class TwinDirichletKernelProcess(TwinProcessEstimator):
    """The published approximation to `DirichletKernelProcess`. It takes what `TwinBetaKernelProcess` takes.

    Examples
    --------
    >>> X = np.linspace(0, 2.99, 400)[:, None]
    >>> TwinDirichletKernelProcess().fit(X, X[:, 0].astype(int)).predict([[0.5], [1.5], [2.5]])
    array([0, 1, 2])
    """

    _describes_every_class = True
