"""Inputs. Arrays and data frames become a table of floats here, at the door."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from probsurf.data.checks import NOT_FINITE, Array, RowError, as_array, as_floats, require, with_numpy_times
from probsurf.data.labels import distinct, positions

UNSEEN = -1  # the code of a category that the data did not have


def is_lazy(values: Any) -> bool:
    """Say whether `values` is a Dask collection, without importing Dask. xarray's only wrap one, if that."""
    return hasattr(values, "__dask_graph__") and not hasattr(values, "coords")


def empty_like(X: Any) -> Any:
    """Return the columns of a Dask array or data frame, with no rows."""
    if X.ndim != 2:
        raise ValueError(f"X must be a 2D array or a data frame, but has {X.ndim} dimensions.")
    return X._meta if hasattr(X, "columns") else np.empty((0, X.shape[1]), X.dtype)


@dataclass(frozen=True)
class Table:
    """The columns of X as they came. `names` and `backend` are None unless it was a data frame."""

    columns: list[Array]
    names: list[Any] | None = None
    backend: str | None = None
    text: frozenset[int] = frozenset()

    @classmethod
    def read(cls, X: Any, *, allow_empty: bool = False) -> "Table":
        """Split an array, a list of rows or a data frame into columns."""
        if nw.dependencies.is_polars_lazyframe(X):
            raise ValueError("X is a LazyFrame. Call its collect() first.")
        if not nw.dependencies.is_into_dataframe(X):
            X = as_array(X, "X") if np.ma.isMaskedArray(X) else X
            if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fM"):
                least = 0 if allow_empty else 1
                X = np.array(X, dtype=object) if _has_text(X) else X
                X = check_array(
                    X, dtype=None, ensure_all_finite=False, ensure_min_samples=least, input_name="X"
                )
            return cls(list(map(with_numpy_times, X.T)))
        frame = nw.from_native(X, eager_only=True)
        if not frame.columns or not (len(frame) or allow_empty):
            raise ValueError(f"X is empty: its shape is {frame.shape}.")
        series = list(frame.iter_columns())
        text = frozenset(j for j, s in enumerate(series) if s.dtype in (nw.String, nw.Categorical, nw.Enum))
        return cls([_to_array(s) for s in series], frame.columns, frame.implementation.value, text)

    def __len__(self) -> int:
        return len(self.columns[0])

    def named(self) -> Iterator[tuple[int, Any, Array]]:
        """Yield each column's position, its name for messages, and its values."""
        for j, column in enumerate(self.columns):
            yield j, j if self.names is None else self.names[j], column


def _has_text(X: Any) -> bool:
    """Say whether a list of rows mixes in text, so that NumPy would turn its numbers into text too."""
    return isinstance(X, list) and bool(X) and isinstance(X[0], list | tuple) and str in map(type, X[0])


def _to_array(series: nw.Series[Any]) -> Array:
    if series.dtype == nw.Date:  # with no rows, nothing else would show that they are dates
        series = series.cast(nw.Datetime("us"))
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return with_numpy_times(series.to_numpy())


@dataclass(frozen=True)
class Inputs:
    """What each column of X is: a number, a time (held as seconds since 1970) or a category (a code)."""

    names: tuple[str, ...]
    categories: dict[int, tuple[Any, ...]] = field(default_factory=dict)
    times: tuple[int, ...] = ()

    @classmethod
    def learn(cls, table: Table, categorical: Collection[int]) -> "Inputs":
        """Describe a table whose columns at the positions `categorical` are categories."""
        names = tuple(name if isinstance(name, str) else f"x{j}" for j, name, _ in table.named())
        times = tuple(
            j for j, _, column in table.named() if column.dtype.kind == "M" and j not in categorical
        )
        return cls(names, dict.fromkeys(categorical, ()), times).extended(table)

    def extended(self, table: Table) -> "Inputs":
        """Return these inputs with the table's new categories added. Old categories keep their codes."""
        categories = dict(self.categories)
        for j, name, column in table.named():
            if j in categories:
                found = [_plain(label) for label in distinct(_as_labels(column, name), "X", name)]
                categories[j] = tuple(dict.fromkeys([*categories[j], *found]))
        return replace(self, categories=categories)

    def encode(self, table: Table) -> Array:
        """Return the table as finite floats."""
        x = np.empty((len(table), len(self.names)))
        for j, name, column in table.named():
            try:
                x[:, j] = self._encode_column(j, column)
            except RowError as error:
                raise RowError("X", error.row, name, error.value, error.problem) from None
        return x

    def encode_value(self, j: int, value: Any, argument: str) -> float:
        """Return one value of column j as a float. Text will do for any kind of column."""
        try:
            if j in self.categories:
                return list(map(str, self.categories[j])).index(str(value))
            # NumPy would take 20260314 for a year.
            if j not in self.times or re.match(r"\d{4}-\d\d", str(value)):
                return float(
                    as_floats(np.array(value, "datetime64[us]" if j in self.times else None), argument)
                )
        except ValueError:
            pass
        kind = "a date, such as 2026-03-14" if j in self.times else "a number"
        if j in self.categories:
            kind = f"one of {', '.join(map(repr, self.categories[j][:12]))}{', …' * (len(self.categories[j]) > 12)}"
        raise ValueError(f"{argument} gives {self.names[j]!r} the value {value!r}, but it must be {kind}.")

    def _encode_column(self, j: int, column: Array) -> Array:
        if j in self.categories:
            column = _as_labels(column)
            found, known = distinct(column, "X"), self.categories[j]
            if found and known and isinstance(found[0], str) != isinstance(known[0], str):
                raise RowError("X", 0, None, column[0], f"the model's categories are like {known[0]!r}.")
            return positions(column, known)
        if column.dtype.kind == "M" and j not in self.times:
            raise RowError("X", 0, None, str(column[0]), "the model was fitted to numbers here, not times.")
        if column.dtype == object:
            for row, value in enumerate(column):
                if isinstance(value, dict | list | set):
                    raise TypeError(
                        f"X has {value!r} in row {row}: an argument must be a string or a number."
                    )
        return as_floats(column, "X")

    def encode_column(self, j: int, column: Array, argument: str) -> Array:
        """Return values of column j as floats. A category must be one that the data had, and a date may be text."""
        if j in self.times and column.dtype.kind == "U":
            return np.array([self.encode_value(j, str(value), argument) for value in column])
        try:
            values = self._encode_column(j, column)
        except RowError as error:
            raise RowError(argument, error.row, None, error.value, error.problem) from None
        require(
            (values != UNSEEN) | (j not in self.categories), column, argument, "the data have no such level."
        )
        return values

    def decode_column(self, j: int, values: Array) -> Array:
        """Return encoded values of column j, with categories and times as users know them."""
        if j in self.categories:
            return np.array(self.categories[j])[values.astype(int)]
        return np.rint(values * 1e6).astype(np.int64).astype("datetime64[us]") if j in self.times else values

    def decode(self, x: Array) -> dict[str, Array]:
        """Return encoded rows as named columns."""
        return {name: self.decode_column(j, x[:, j]) for j, name in enumerate(self.names)}

    def unseen(self, x: Array) -> Array:
        """Say which encoded rows have a category that the data did not have."""
        return np.asarray((x[:, list(self.categories)] == UNSEEN).any(axis=1))


def _as_labels(column: Array, name: Any = None) -> Array:
    if column.dtype == object and len(column) and not isinstance(column[0], str | Real | np.generic):
        distinct(column, "X", name)  # refuses a missing one
        return column.astype(str)  # a model file can hold the text of objects such as pandas' intervals
    if column.dtype.kind != "M":
        return column
    require(~np.isnat(column), column, "X", NOT_FINITE)
    return np.datetime_as_string(column, unit="auto")


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label
