"""A scorer and a splitter, for scikit-learn's model selection on counts and repeated locations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.model_selection import BaseCrossValidator

from probsurf.data.boxes import bulk_box, extremes
from probsurf.data.checks import Array, generator, whole
from probsurf.data.counts import read_outcome
from probsurf.data.curve import group_equal_rows
from probsurf.data.inputs import Inputs, Table
from probsurf.data.labels import coded
from probsurf.data.places import place_columns
from probsurf.data.reductions import one_of_each
from probsurf.data.space import Part, read_inputs
from probsurf.estimators.base import Estimator


def log_loss_sum(counts: Array, p: Array) -> float:
    """Return the negative log likelihood of all the trials, with probabilities no lower than 1e-12."""
    return float(-xlogy(counts, np.maximum(p, 1e-12)).sum())


def _recorded_chances(estimator: Any, model: Any, X: Any) -> Array:
    """Return the chance that a trial is recorded as each class. `model` is `estimator`, or its last step."""
    if not isinstance(model, Estimator) or model.describes_the_records:
        return estimator.predict_proba(X)
    if model is not estimator and len(estimator) > 1:
        X = estimator[:-1].transform(X)
    return model.posterior_at(model.encode(X), replace(model.view(), positive=None)).predictive(1).mean


def count_scorer(estimator: Any, X: Any, y: Any) -> float:
    """Return the mean log likelihood per trial of labels or a table of counts. Higher is better.

    A table's columns are in the order of ``classes_``, as for ``fit``. With an imperfect test, `y` is its results.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from probsurf import BetaKernelProcess, count_table
    >>> X, y = np.arange(10)[:, None], count_table(np.arange(10), 9)
    >>> scores = cross_val_score(BetaKernelProcess(), X, y, scoring=count_scorer, cv=LocationKFold(5))
    >>> bool(scores.mean() > np.log(0.5))
    True
    """
    model = estimator[-1] if hasattr(estimator, "steps") else estimator
    p, labels = _recorded_chances(estimator, model, X), np.asarray(y)
    if labels.size == len(p) and isinstance(model, Estimator):
        model.refuse_bare_successes(labels.ravel())
    counts = read_outcome(y, None, None, estimator.classes_, len(p)).counts
    return -log_loss_sum(counts, p) / counts.sum()


def _units(x: Array, inputs: Inputs, parts: Sequence[Part], n_splits: int, blocks: int | None) -> Array:
    """Return values that are equal for the rows that stay together: those of one place, or of one block."""
    place = place_columns(parts, inputs.names)
    if place and len(one_of_each(np.ascontiguousarray(x[:, place]))) < n_splits:
        place = []  # a few sites are more like groups, within which the other inputs vary
    if blocks is None:
        return np.ascontiguousarray(x[:, place]) if place else x
    numeric = place or [j for j in range(x.shape[1]) if j not in inputs.categories] or list(inputs.categories)
    box = bulk_box(x := np.ascontiguousarray(x[:, numeric]))
    width = np.where(box[:, 1] > box[:, 0], box[:, 1] - box[:, 0], 1)
    return np.clip(np.floor((x - box[:, 0]) / width * whole(blocks, "blocks", least=2)), 0, blocks - 1)


def assign_folds(
    x: Array,
    inputs: Inputs,
    parts: Sequence[Part],
    n_splits: int,
    blocks: int | None,
    groups: Any,
    random_state: Any,
) -> Array:
    """Return each encoded row's fold. The rows of one place share one, or those of one block or one group."""
    whole(n_splits, "n_splits", least=2)
    if groups is None:
        kind = "locations" if blocks is None else "blocks with data"
        units = _units(x, inputs, parts, n_splits, blocks)
    elif blocks is None:
        kind, units = "groups", coded(groups, "groups", len(x))[1][:, None].astype(float)
    else:
        raise ValueError("Give blocks or groups, not both.")
    order, starts = group_equal_rows(units, extremes(units))
    if len(starts) < n_splits:
        raise ValueError(f"There are {len(starts)} {kind}, too few for {n_splits} folds.")
    folds = np.empty(len(x), int)
    folds[order] = np.repeat(
        generator(random_state).permutation(len(starts)) % n_splits, np.diff(starts, append=len(x))
    )
    return folds


class LocationKFold(BaseCrossValidator):
    """K-fold cross-validation that keeps the rows of one place together.

    A place is a sphere or a plane of `space`, or columns named as coordinates are. Without one, equal rows stay
    together. If ``split`` is given `groups`, those do.

    Parameters
    ----------
    n_splits : int
    blocks : int, optional
        Cut the coordinates, or else each numeric input, into this many strips, and keep each block together.
        That tests prediction away from the data.
    space : dict, optional
        The estimator's, so that two spellings of a place, such as hours 0 and 24, stay together.
    random_state : int, Generator or None

    Examples
    --------
    >>> [test.tolist() for _, test in LocationKFold(2).split([[0], [1], [0], [1]])]
    [[0, 2], [1, 3]]
    """

    def __init__(
        self, n_splits: int = 5, *, blocks: int | None = None, space: Any = None, random_state: Any = 0
    ) -> None:
        self.n_splits = n_splits
        self.blocks = blocks
        self.space = space
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.n_splits

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Array]:
        inputs, parts, x = read_inputs(X if isinstance(X, Table) else Table.read(X), self.space)
        folds = assign_folds(x, inputs, parts, self.n_splits, self.blocks, groups, self.random_state)
        return (np.flatnonzero(folds == fold) for fold in range(self.n_splits))
