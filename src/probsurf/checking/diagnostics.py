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

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from probsurf.checking import scores
from probsurf.checking.selection import assign_folds, log_loss_sum
from probsurf.data.checks import Array, generator, probability, whole
from probsurf.data.labels import coded
from probsurf.data.locations import Locations, locate
from probsurf.estimators.base import Estimator
from probsurf.latent.regression import true_log_odds
from probsurf.latent.rows import Rows
from probsurf.posterior.recording import Recording
from probsurf.process.priors import smoothed_proportions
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
        equally many trials. With more than two classes, all the classes share the bins. ``lower`` and ``upper``
        bound the observed proportion at `level`.
    auc : float
        The area under the ROC curve, over trials. With more than two classes, the mean of each against the rest.
    held_out : dict of arrays
        For each row: its inputs, ``fold``, ``trials``, ``count``, and from the other folds the ``expected`` count and
        the `Posterior`'s columns.
    """

    log_loss: float
    baseline_log_loss: float
    brier: float
    coverage: float
    level: float
    reliability: dict[str, Array]
    auc: float
    held_out: dict[str, Array] = field(repr=False)


class Comparison(dict[str, Check]):
    """Several models' `Check` by name, on the same folds. It prints as a table."""

    def __repr__(self) -> str:
        checks = list(self.values())
        rows = [["", *self]]
        rows += [["log loss", *(f"{c.log_loss:.5g}" for c in checks)]]
        rows += [["  with no surface", *(f"{c.baseline_log_loss:.5g}" for c in checks)]]
        rows += [["Brier score", *(f"{c.brier:.5g}" for c in checks)]]
        rows += [["AUC", *(f"{c.auc:.4f}" for c in checks)]]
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


def _baseline(known: Locations, new: Locations, model: Estimator) -> Array:
    """Return each class's chance at new rows if the probability were the same everywhere, pools' sizes allowed for."""
    if known.exposure is None:
        return np.tile(smoothed_proportions(known.totals), (len(new), 1))
    pools = Recording(positive=model.view_of().positive or 0)
    log_odds = true_log_odds(Rows(known.points, known.counts, known.trials, exposure=known.exposure), pools)
    second = pools.chance(log_odds, new.exposures)[0]
    return np.column_stack([1 - second, second])


class _Scored(NamedTuple):
    """Held-out rows, merged as a fit merges them. Arrays are ``(rows, classes)``."""

    counts: Array
    predicted: Array
    baseline: Array
    is_covered: Array  # NaN where the counts are fractional


def _scored(fitted: Estimator, known: Locations, new: Locations, level: float) -> _Scored | None:
    """Return the predictions of a model that was fitted to the `known` rows, or None if the `new` have no trials."""
    merged = locate(new.x, new.counts, fitted.training_.space.parts, None, new.replicate, new.exposure)[1]
    if not len(merged):
        return None
    posterior = fitted.posterior_at(merged.x, replace(fitted.view(), positive=None))
    is_covered = np.full(merged.counts.shape, np.nan)
    if (merged.counts == np.floor(merged.counts)).all():
        lower, upper = posterior.predictive(merged.trials, merged.exposure).interval(level)
        is_covered[:] = (lower <= merged.counts) & (merged.counts <= upper)
    predicted = posterior.predictive(1, merged.exposure).mean
    return _Scored(merged.counts, predicted, _baseline(known, merged, fitted), is_covered)


def _held_out(
    model: Estimator, rows: Locations, folds: Array, level: float
) -> Iterator[tuple[Array, dict[str, Array], _Scored | None]]:
    """Yield each fold's rows, their columns of `Check.held_out`, and what is scored."""
    view = model.view()
    with progress("Cross-validating", folds.max() + 1) as advance:
        for test in (folds == fold for fold in range(folds.max() + 1)):
            known, new = rows.take(~test), rows.take(test)
            if not known.trials.any():
                raise ValueError("All the trials are in one fold, so nothing is left to predict it from.")
            fitted = model.refitted(known)
            posterior = fitted.posterior_at(new.x, view)
            expected = (posterior.predictive(1, new.exposure).mean.T * new.trials).T
            columns = view.name_columns({"expected": expected}) | posterior.columns(level)
            yield np.flatnonzero(test), columns, _scored(fitted, known, new, level)
            advance()


def _check(
    model: Estimator,
    rows: Locations,
    *,
    n_splits: int = 5,
    blocks: int | None = None,
    groups: Any = None,
    folds: Any = None,
    level: float = 0.95,
    n_bins: int = 10,
    random_state: Any = 0,
) -> Check:
    inputs, view = model.training_.inputs, model.view()
    level, n_bins = probability(level, "level", closed=False), whole(n_bins, "n_bins")
    if folds is None:
        folds = codes = assign_folds(
            rows.x, inputs, model.training_.space.parts, n_splits, blocks, groups, random_state
        )
    elif blocks is None and groups is None:
        codes = coded(folds, "folds", len(rows))[1]
    else:
        raise ValueError("With folds of your own, blocks and groups do not apply.")
    tests, columns, by_fold = zip(*_held_out(model, rows, codes, level), strict=True)
    order = np.argsort(np.concatenate(tests))
    results = {"fold": np.asarray(folds), "trials": rows.trials} | view.name_columns(
        {"count": view.select(rows.counts)}
    )
    results |= {name: np.concatenate([each[name] for each in columns])[order] for name in columns[0]}
    own = {name + "_input" * (name in results): values for name, values in inputs.decode(rows.x).items()}
    counts, p, overall, inside = map(np.concatenate, zip(*filter(None, by_fold), strict=True))
    scored: Any = [model.view_of().positive] if p.shape[1] == 2 else slice(None)
    trials = counts.sum(axis=1, keepdims=True)
    return Check(
        log_loss=log_loss_sum(counts, p) / trials.sum(),
        baseline_log_loss=log_loss_sum(counts, overall) / trials.sum(),
        brier=float((counts * (1 - p) ** 2 + (trials - counts) * p**2)[:, scored].sum() / trials.sum()),
        coverage=float(inside[:, scored].mean()),
        level=level,
        reliability=scores.reliability(p[:, scored], counts[:, scored], trials, n_bins, level),
        auc=scores.auc(p[:, scored], counts[:, scored], trials[:, 0]),
        held_out=own | results,
    )


def _in_memory(model: Estimator) -> Estimator:
    if not model.training_.data.in_memory:
        raise ValueError("Cross-validation needs the rows in memory, but this model was fitted on a cluster.")
    return model


def check_model(model: Estimator, **options: Any) -> Check:
    """Cross-validate a fitted model on its own training data, retuning in each fold. See `cross_validate`."""
    if options.get("groups") is not None or options.get("folds") is not None:
        raise ValueError(
            "A fitted model has merged and sorted its rows, so groups and folds need cross_validate."
        )
    return _check(model, _in_memory(model).training_.rows, **options)


def cross_validate(
    estimator: Estimator,
    X: Any,
    y: Any,
    trials: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
    **options: Any,
) -> Check:
    """Return an estimator's `Check`. The data are as for ``fit``, and a place is never split between folds.

    A place is a sphere or a plane, or a pair of columns named as coordinates are. Without one, it is all the inputs.

    Parameters
    ----------
    n_splits : int, default 5
    blocks : int, optional
        Cut each coordinate of a place into this many strips, and hold out whole blocks. That tests prediction away
        from the data.
    groups : array of shape (n,), optional
        Keep these together instead, such as households or clusters.
    folds : array of shape (n,), optional
        Each row's fold, if you have your own.
    level : float, default 0.95
    n_bins : int, default 10
    random_state : int, default 0
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            f"This takes one of probsurf's estimators, not a {type(estimator).__name__}. For a pipeline, use "
            "scikit-learn's cross_val_score with count_scorer and LocationKFold."
        )
    model = _in_memory(estimator.with_data(X, y, trials, sample_weight, exposure))
    return _check(model, model.as_rows(X, y, trials, sample_weight, exposure), **options)


def compare(
    estimators: Mapping[str, Estimator] | Sequence[Estimator],
    X: Any,
    y: Any,
    trials: Any = None,
    sample_weight: Any = None,
    exposure: Any = None,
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
        {
            name: cross_validate(e, X, y, trials, sample_weight, exposure, **options)
            for name, e in estimators.items()
        }
    )
