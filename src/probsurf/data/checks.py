"""Checks of arguments. Each error names the argument and the value, and for an array the row."""

import math
from collections.abc import Collection
from datetime import UTC, date, datetime, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
NOT_FINITE = "missing and infinite values cannot be used."


class RowError(ValueError):
    """A bad value in one row of an argument. The parts are kept, so that a caller can name a file's line."""

    def __init__(self, argument: str, row: int, column: Any, value: Any, problem: str) -> None:
        super().__init__(argument, row, column, value, problem)
        self.argument, self.row, self.column, self.value, self.problem = argument, row, column, value, problem

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column!r}"
        return f"{self.argument} has {show(self.value)} in row {self.row}{column}: {self.problem}"


def show(value: Any) -> str:
    """Return a value as a message should print it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else f"{value:.15g}"
    return repr(value)


def require(good: Array, values: Array, argument: str, problem: str, columns: Any = None) -> None:
    """Raise a `RowError` for the first of `values` that is not `good`."""
    if good.all():
        return
    where = tuple(int(i) for i in np.unravel_index(np.argmin(good), good.shape))
    column = None if len(where) < 2 else where[1] if columns is None else columns[where[1]]
    raise RowError(argument, where[0] if where else 0, column, values[where], problem)


def as_array(values: Any, argument: str) -> Array:
    """Return a plain array. Converting a masked one would uncover what its mask hides, so that is refused."""
    array = np.asarray(values)
    if np.ma.is_masked(values):
        require(~np.ma.getmaskarray(values), array, argument, "it is masked, and " + NOT_FINITE)
    return array


def _as_numpy_time(value: Any) -> Any:
    if isinstance(value, timedelta):
        return np.timedelta64(value, "us")
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    return np.datetime64("NaT" if value is None or value != value else value, "us")


def with_numpy_times(array: Array) -> Array:
    """Return an array in which Python's dates or durations, if that is what it holds, are NumPy's."""
    first = (
        next((value for value in array.flat if value is not None), None) if array.dtype == object else None
    )
    if not isinstance(first, date | timedelta):
        return array
    return np.array([_as_numpy_time(value) for value in array.flat]).reshape(array.shape)


def as_floats(values: Any, argument: str) -> Array:
    """Return finite numbers as an array of floats. Durations count in seconds, and times in those since 1970."""
    array = with_numpy_times(as_array(values, argument))
    if array.dtype.kind in "Mm":
        require(~np.isnat(array), array, argument, NOT_FINITE)
        origin = np.datetime64(0, "s") if array.dtype.kind == "M" else np.timedelta64(0, "s")
        return np.asarray((array - origin) / np.timedelta64(1, "s"))
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in {argument}.")
    try:
        numbers = array.astype(float, copy=False)
        if array.dtype.kind in "OUT" and any(
            isinstance(value, str) and "_" in value for value in array.ravel().tolist()
        ):
            raise ValueError  # Python would read the code 1_12 as 112
    except (TypeError, ValueError):
        require(np.vectorize(_is_number, otypes=[bool])(array), array, argument, "it must be a number.")
        raise
    if array.dtype.kind not in "biu":
        require(np.isfinite(numbers), numbers, argument, NOT_FINITE)
    return numbers


def _is_number(value: Any) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return "_" not in str(value)


def per_row(values: Any, argument: str, n_rows: int) -> Array:
    """Return a number, or one for each row, as `n_rows` floats that are not negative."""
    array = as_floats(values, argument)
    if array.shape not in ((), (n_rows,)):
        raise ValueError(f"{argument} must be a number or one for each of {n_rows} rows, not {array.shape}.")
    array = np.broadcast_to(array, (n_rows,))
    require(array >= 0, array, argument, "it cannot be negative.")
    return array


def one_of(value: Any, argument: str, choices: Collection[Any], other: str = "") -> Any:
    """Return `value` if it is among `choices`. `other` words any further choice, for the message."""
    if isinstance(value, str | bool | np.bool_) and value in choices:
        return value
    listed = ", ".join(map(repr, choices)) + (f", or {other}" if other else "")
    raise ValueError(f"{argument} must be one of {listed}; not {value!r}.")


def probability(value: Any, argument: str, *, closed: bool = True) -> float:
    """Return a number between 0 and 1, which may be 0 or 1 if `closed`."""
    if isinstance(value, Real) and (0 <= float(value) <= 1 if closed else 0 < float(value) < 1):
        return float(value)
    raise ValueError(
        f"{argument} must be a number {'' if closed else 'strictly '}between 0 and 1, not {value!r}."
    )


def tails(level: Any) -> tuple[float, float]:
    """Return the probabilities at the ends of the equal-tailed interval of a `level`."""
    tail = (1 - probability(level, "level", closed=False)) / 2
    return tail, 1 - tail


def positive(value: Any, argument: str) -> float:
    """Return a finite number above 0."""
    if isinstance(value, Real) and 0 < float(value) < math.inf:
        return float(value)
    raise ValueError(f"{argument} must be a positive number, not {value!r}.")


def whole(value: Any, argument: str, least: int = 1, most: float = math.inf) -> int:
    """Return a whole number from `least` to `most`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    span = f"of at least {least}" if most == math.inf else f"from {least} to {int(most):,}"
    raise ValueError(f"{argument} must be a whole number {span}, not {value!r}.")


def generator(random_state: Any) -> np.random.Generator:
    """Return a generator for a seed, a generator, a ``RandomState`` or None."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise ValueError(f"random_state must be None, a seed or a generator, not {random_state!r}.") from None
