"""Cross-validated checks of any of the estimators.

Examples
--------
>>> from probsurf import BetaKernelProcess, CalibratedKernelProcess
>>> x = np.linspace(0, 1, 60)
>>> y = np.random.default_rng(0).binomial(20, x)
>>> checks = compare([CalibratedKernelProcess(), BetaKernelProcess()], x[:, None], y, trials=20)
>>> bool(checks["CalibratedKernelProcess"].coverage > 0.9)
True
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probsurf.checking.selection import assign_folds, log_loss_sum
from probsurf.data.checks import Array, generator, probability, whole
from probsurf.estimators.base import Estimator
from probsurf.runtime.progress import progress


@dataclass(frozen=True)
class Check:
    """How a model did on locations that it had not seen.

    Attributes
    ----------
    log_loss, brier : float
        Means over trials. With two classes the Brier score is the positive class's, else the classes' sum.
    baseline_log_loss : float
        The log loss of predicting the overall proportions everywhere.
    coverage : float
        The share of held-out counts inside their predictive interval at `level`. Counts are whole numbers, so
        with few trials a good model covers more than `level`. NaN if weights have made counts fractional.
    reliability : dict of arrays
        ``predicted`` and ``observed`` proportions, and ``trials``, in bins of the prediction that hold about
        equally many trials. With more than two classes, all the classes share the bins.
    """

    log_loss: float
    baseline_log_loss: float
    brier: float
    coverage: float
    level: float
    reliability: dict[str, Array]


class Comparison(dict[str, Check]):
    """Several models' `Check` by name, on the same folds. It prints as a table."""

    def __repr__(self) -> str:
        checks = list(self.values())
        rows = [["", *self]]
        rows += [["log loss", *(f"{c.log_loss:.5g}" for c in checks)]]
        rows += [["  with no surface", *(f"{c.baseline_log_loss:.5g}" for c in checks)]]
        rows += [["Brier score", *(f"{c.brier:.5g}" for c in checks)]]
        rows += [
            [f"counts inside {100 * checks[0].level:g}% intervals", *(f"{c.coverage:.1%}" for c in checks)]
        ]
        tables = [
            list(zip(c.reliability["predicted"], c.reliability["observed"], strict=True)) for c in checks
        ]
        for k in range(max(map(len, tables))):
            cells = (f"{table[k][0]:.3g} / {table[k][1]:.3g}" if k < len(table) else "" for table in tables)
            rows.append(["" if k else "predicted / observed", *cells])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
        )


def _reliability(p: Array, counts: Array, trials: Array, n_bins: int) -> dict[str, Array]:
    p, counts, trials = (a.ravel() for a in np.broadcast_arrays(p, counts, trials))
    edges = np.quantile(p, np.arange(1, n_bins) / n_bins, weights=trials, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, p), return_inverse=True)[1]
    totals = np.bincount(bins, trials)
    return {
        "predicted": np.bincount(bins, trials * p) / totals,
        "observed": np.bincount(bins, counts) / totals,
        "trials": totals,
    }


def check_model(
    model: Estimator,
    *,
    n_splits: int = 5,
    blocks: int | None = None,
    level: float = 0.95,
    n_bins: int = 10,
    random_state: Any = 0,
) -> Check:
    """Cross-validate a fitted model on its own training data, retuning in each fold. See `cross_validate`."""
    if not model.training_.data.in_memory:
        raise ValueError("Cross-validation needs the rows in memory, but this model was fitted on a cluster.")
    data, categories = model.training_.rows, model.training_.inputs.categories
    level, n_bins = probability(level, "level", closed=False), whole(n_bins, "n_bins")
    folds = assign_folds(data.x, n_splits, blocks, categories, random_state)
    view = replace(model.view(), positive=None)
    is_whole = (data.counts == np.floor(data.counts)).all()
    p, overall, inside = np.empty((3, *data.counts.shape))
    with progress("Cross-validating", n_splits) as advance:
        for test in (folds == fold for fold in range(n_splits)):
            posterior = model.refitted(data.take(~test)).posterior_at(data.x[test], view)
            totals = data.counts[~test].sum(axis=0) + 0.5
            p[test], overall[test], inside[test] = posterior.mean, totals / totals.sum(), np.nan
            if is_whole:
                lower, upper = posterior.predictive(data.trials[test]).interval(level)
                inside[test] = (lower <= data.counts[test]) & (data.counts[test] <= upper)
            advance()
    scored: Any = [model.view_of().positive] if p.shape[1] == 2 else slice(None)
    trials, total = data.trials[:, None], data.trials.sum()
    brier = (data.counts * (1 - p) ** 2 + (trials - data.counts) * p**2)[:, scored].sum() / total
    log_loss, baseline = (log_loss_sum(data.counts, each) / total for each in (p, overall))
    reliability = _reliability(p[:, scored], data.counts[:, scored], trials, n_bins)
    return Check(log_loss, baseline, float(brier), float(inside[:, scored].mean()), level, reliability)


def cross_validate(
    estimator: Estimator, X: Any, y: Any, trials: Any = None, sample_weight: Any = None, **options: Any
) -> Check:
    """Return an estimator's `Check`. The data are as for ``fit``, and a location is never split between folds.

    Parameters
    ----------
    n_splits : int, default 5
    blocks : int, optional
        Cut each numeric input into this many strips, and hold out whole blocks. That tests prediction away from
        the data.
    level : float, default 0.95
    n_bins : int, default 10
    random_state : int, default 0
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"This takes one of probsurf's estimators, not a {type(estimator).__name__}. For a pipeline, use "
            "scikit-learn's cross_val_score with count_scorer and LocationKFold."
        )
    return check_model(estimator.with_data(X, y, trials, sample_weight), **options)


def compare(
    estimators: Mapping[str, Estimator] | Sequence[Estimator],
    X: Any,
    y: Any,
    trials: Any = None,
    sample_weight: Any = None,
    **options: Any,
) -> Comparison:
    """Return `cross_validate` of several estimators, on the same folds. A list is named by class."""
    if not isinstance(estimators, Mapping):
        names = [type(estimator).__name__ for estimator in estimators]
        names = [name if names.count(name) == 1 else f"{name} {k}" for k, name in enumerate(names)]
        estimators = dict(zip(names, estimators, strict=True))
    if not isinstance(seed := options.get("random_state", 0), int):
        options["random_state"] = generator(seed).integers(2**31)
    return Comparison(
        {name: cross_validate(e, X, y, trials, sample_weight, **options) for name, e in estimators.items()}
    )
