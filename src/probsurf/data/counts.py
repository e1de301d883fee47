"""Outcomes. Labels, successes and tables all become a table of counts here, at the door."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import column_or_1d

from probsurf.data.checks import Array, as_array, as_floats, per_row, require, show
from probsurf.data.labels import distinct, positions

MAX_CLASSES = 1000
NO_OUTCOME = "This estimator requires y to be passed, but the target y is None."
NO_TRIALS = "There is nothing to fit: every row has zero trials or a weight of zero."
MAX_UNDECLARED = 20  # more whole-number labels than this are probably counts
_CODE_GAP = 3  # a code for a missing answer skips at least this many numbers
_MOST_MISSING = 0.25  # of the rows
_FRACTIONS = "counts must be whole numbers, not proportions. Give fractional counts through sample_weight."


@dataclass(frozen=True)
class Outcome:
    """A count for each row and class. `counted` says that they came as counts, not as labels.

    `replicate` marks the rows that had several trials before any weights, if that was asked and there are some.
    """

    counts: Array
    classes: Array
    counted: bool
    replicate: Array | None = None


def row_totals(counts: Array) -> Array:
    """Return the sum of each row. A product with ones is ten times faster than summing a short axis."""
    return counts @ np.ones(counts.shape[1])


def compact(counts: Array) -> Array:
    """Return counts in the smallest type that holds them exactly, for storage."""
    small = counts.astype(np.min_scalar_type(int(min(counts.max(initial=0), 1e18))))
    return small if np.array_equal(small, counts) else counts


def _whole_counts(values: Any, argument: str, columns: Any = None) -> Array:
    counts = np.asarray(values)
    if counts.dtype.kind not in "iu":
        counts = as_floats(counts, argument)
    require(counts >= 0, counts, argument, "a count cannot be negative.", columns)
    require(counts <= 1e15, counts, argument, "counts above 1e15 are not supported.", columns)
    if counts.dtype.kind != "f":
        return counts
    rounded = np.rint(counts)
    if not np.array_equal(rounded, counts):  # a proportion times its trials may be off in the last digit
        require(np.abs(counts - rounded) <= 1e-12 * counts, counts, argument, _FRACTIONS, columns)
    return rounded


def count_table(successes: Any, trials: Any) -> Array:
    """Return the two-class table of counts: failures, then successes.

    This is how counts pass through scikit-learn's cross-validation, which knows nothing of trials.

    Examples
    --------
    >>> count_table([3, 0], [10, 4])
    array([[7, 3],
           [4, 0]])
    """
    return _binomial_counts(successes, trials, "successes").astype(np.int64)


def _binomial_counts(successes: Any, trials: Any, argument: str) -> Array:
    successes = _whole_counts(_flat(successes, argument), argument)
    if successes.ndim != 1:
        raise ValueError(f"With trials, {argument} must be one column of successes, not {successes.shape}.")
    trials = per_row(_whole_counts(_flat(trials, "trials"), "trials"), "trials", len(successes))
    require(successes <= trials, successes, argument, "there cannot be more successes than trials.")
    counts = np.empty((len(trials), 2))
    np.subtract(trials, successes, out=counts[:, 0])
    counts[:, 1] = successes
    return counts


def _flat(values: Any, argument: str) -> Array:
    array = as_array(values, argument)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def read_outcome(
    y: Any, trials: Any, sample_weight: Any, classes: Any, n_rows: int, *, replicates: bool = False
) -> Outcome:
    """Check and convert the outcome arguments of ``fit``. `classes` is None unless they are declared."""
    if y is None:
        raise ValueError(NO_OUTCOME)
    values = as_array(y, "y")
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise ValueError(
            f"y must have an entry for each of the {n_rows} rows of X, but has shape {values.shape}."
        )
    if values.dtype.kind == "U" and isinstance(y, list | tuple):
        distinct(np.array(y, dtype=object).ravel(), "y")  # NumPy has turned any NaN among the text into "nan"
    classes = None if classes is None else _declared(classes)
    if trials is not None:
        outcome = _named(_binomial_counts(values, trials, "y"), classes, None)
    elif values.ndim == 2 and values.shape[1] != 1:
        names = nw.from_native(y, eager_only=True).columns if nw.dependencies.is_into_dataframe(y) else None
        outcome = _named(_whole_counts(values, "y", names).astype(float, order="C"), classes, names)
    else:
        outcome = _from_labels(values if values.ndim == 1 else column_or_1d(values, warn=True), classes)
    if replicates and outcome.counted and (several := row_totals(outcome.counts) > 1).any():
        outcome = replace(outcome, replicate=several)
    if sample_weight is not None:
        outcome.counts[:] *= per_row(sample_weight, "sample_weight", n_rows)[:, None]
    return outcome


def _declared(classes: Any) -> Array:
    array = np.array(
        classes.tolist() if isinstance(classes, np.ndarray) and classes.dtype.kind == "T" else classes
    )
    if array.ndim != 1 or len(array) < 2 or len(distinct(array, "classes")) != len(array):
        raise ValueError(f"classes must list two or more different labels, not {classes!r}.")
    _check_class_count(len(array))
    return array


def _check_class_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(f"There are {n_classes:,} classes, and the limit is {MAX_CLASSES:,}.")


def _named(counts: Array, classes: Array | None, names: list[Any] | None) -> Outcome:
    """Give a table's columns their classes. A frame's columns are matched by name where they can be."""
    _check_class_count(counts.shape[1])
    if classes is None:
        return Outcome(counts, np.arange(counts.shape[1]) if names is None else np.array(names), True)
    if len(classes) != counts.shape[1]:
        raise ValueError(
            f"The outcome has counts of {counts.shape[1]} classes, but there are {len(classes)}."
        )
    if names is not None and set(names) == set(classes.tolist()):
        counts = counts[:, [names.index(label) for label in classes.tolist()]]
    elif names is not None and any(isinstance(name, str) and name in classes.tolist() for name in names):
        raise ValueError(
            f"y has the columns {names}, which match only some of the classes {classes.tolist()}."
        )
    return Outcome(counts, classes, True)


def _from_labels(labels: Array, classes: Array | None) -> Outcome:
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported, in y.")
    found = distinct(labels, "y")
    if classes is None:
        classes = infer_classes(labels, found)
    position = positions(labels, classes)
    problem = (
        f"it is not among the classes {classes.tolist()}. If it is a label, list it in classes. "
        "If y holds counts of successes, give trials."
    )
    require(position >= 0, labels, "y", problem)
    return Outcome(np.eye(len(classes)).take(position, axis=0), classes, False)


def missing_codes(counts: Mapping[Any, float]) -> list[Any]:
    """Return the labels that look like codes for a missing answer, such as a few 9 or -99 among 0 and 1.

    They are rare, and lie well apart from a run of whole numbers that starts at 0 or 1.
    """
    if not all(isinstance(label, int | float) for label in counts):
        return []
    start, total = 0 if 0 in counts else 1, sum(counts.values())
    stop = next(label for label in count(start) if label not in counts)
    codes = sorted(label for label in counts if not start <= label < stop)
    if stop - start < 2 or not all(label < 0 or label >= stop + _CODE_GAP for label in codes):
        return []
    most = _MOST_MISSING
    if -1 in codes:  # it is often a real class
        most /= 4
    elif all(abs(code) >= 99 for code in codes):  # these hardly ever are
        most = 1
    return codes if sum(counts[code] for code in codes) < most * total else []


def infer_classes(labels: Array, seen: list[Any]) -> Array:
    """Return the classes of `labels`, whose sorted distinct values are `seen`."""
    found = np.array(seen)
    if found.dtype.kind == "f":
        numbers = labels.astype(float)
        require(numbers == np.floor(numbers), numbers, "y", f"labels cannot be continuous, and {_FRACTIONS}")
    if found.dtype.kind in "biuf" and set(found.tolist()) <= {0, 1}:
        return np.array([0, 1], dtype=found.dtype)
    if found.dtype.kind in "iuf" and len(found) > MAX_UNDECLARED:
        raise ValueError(
            f"y has {len(found)} different whole numbers. Are they counts of successes? Then give trials. "
            "If they are labels, list them in classes. Counts with no number of trials are outside probsurf."
        )
    if len(found) < 2:
        raise ValueError(f"y has only one class ({show(found[0])}). Name the others with classes=[...].")
    _check_class_count(len(found))
    return found
