"""Dask arrays and data frames as lists of delayed blocks of rows."""

from collections.abc import Callable, Collection
from typing import Any

import dask
import dask.array as da
import numpy as np

from probsurf.data.inputs import is_lazy

_FAN_IN = 4  # results that one task combines, and so holds in memory at once
_HEAD = 1000  # rows that are enough to tell a column's form
_DATE, _DECIMAL = r"\d{4}-\d\d-\d\d( \d\d:\d\d:[\d.]+)?", r"-?(0|[1-9]\d*)(\.\d+)?(E[-+]\d+)?"


def row_blocks(values: Any) -> list[Any]:
    """Return a collection's delayed blocks, each with whole rows."""
    if isinstance(values, da.Array):
        return list(
            (values.rechunk({1: -1}) if values.ndim == 2 and values.numblocks[1] > 1 else values)
            .to_delayed()
            .ravel()
        )
    # The optimiser would fuse a file's partitions by how many columns are read, and so put X and y out of step.
    return list(values.to_delayed(optimize_graph=False))


def _are_decimals(cells: Any) -> bool:
    """Say whether text has the form of decimals, some with a point. 1.1 beside 1.10 are codes."""
    has_form = cells.str.fullmatch(_DECIMAL).all() and cells.str.contains(".", regex=False).any()
    return bool(has_form and cells.astype(float).nunique() == cells.nunique())


def _text_at_source(X: Any) -> set[Any]:
    """Return the columns that were text already in the pandas frames and Parquet files that X comes from."""
    from dask.dataframe.dask_expr.io import FromPandas, ReadParquet
    from pandas import DataFrame
    from pandas.api.types import infer_dtype

    text, other = set(), set()
    for node in X.expr.walk():
        if isinstance(node, FromPandas):
            columns = DataFrame(node.frame.iloc[:]).items()
            are_text = {name: infer_dtype(cells) == "string" for name, cells in columns}
        elif isinstance(node, ReadParquet):
            are_text = {name: dtype == "string" for name, dtype in DataFrame(node._meta).dtypes.items()}
        else:
            continue
        text |= {name for name in are_text if are_text[name]}
        other |= {name for name in are_text if not are_text[name]}
    return text - other


def with_types_restored(X: Any, categories: Collection[int]) -> Any:
    """Return a data frame whose dates and decimals are no longer text, unless they are among the `categories`.

    Dask turns every column of Python objects into text. Unless its source shows that a column was text all along,
    dates and decimals are known by their exact form, in the first rows.
    """
    if isinstance(X, da.Array):
        return X
    text = [name for j, name in enumerate(X.columns) if X.dtypes.iloc[j] == "string" and j not in categories]
    known = _text_at_source(X) if text else set()
    text = [name for name in text if name not in known]
    heads = (block[text].head(_HEAD).compute() for block in row_blocks(X) if text)
    for name, cells in next((head for head in heads if len(head)), {}).items():
        if (cells := cells.dropna()).str.fullmatch(_DATE).all() and len(cells):
            X = X.assign(**{name: X[name].astype("datetime64[us]")})
        elif _are_decimals(cells):
            X = X.assign(**{name: X[name].astype(float)})
    return X


def lengths(X: Any) -> tuple[float, ...]:
    """Return the rows in each block, NaN where that is not known yet."""
    return X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * X.npartitions


def aligned_blocks(values: Any, X: Any, argument: str) -> list[Any]:
    """Return the blocks of another argument that go with those of X. A number or None goes with them all."""
    sizes = lengths(X)
    if not is_lazy(values) and np.ndim(values) == 0:
        return [values] * len(sizes)
    if not is_lazy(values):
        values = da.from_array(np.asarray(values))
    if isinstance(values, da.Array) and not np.isnan(values.shape[0]):
        if np.isnan(sizes).any():
            sizes = dask.compute(*map(dask.delayed(len), row_blocks(X)))
        if values.shape[0] != sum(sizes):
            raise ValueError(f"{argument} has {values.shape[0]:,} rows, but X has {sum(sizes):,}.")
        values = values.rechunk({0: tuple(sizes)})
    if len(found := row_blocks(values)) != len(sizes):
        raise ValueError(
            f"{argument} has {len(found)} partitions, but X has {len(sizes)}. Take both from one collection."
        )
    return found


def shared(value: Any) -> Any:
    """Return a value as one task, so that it travels to each worker once and not with every task."""
    return (
        dask.delayed(value, traverse=False, pure=False)
        if not callable(value)
        else dask.delayed([value], traverse=False, pure=False)[0]
    )


def combined(tasks: list[Any], combine: Callable[[list[Any]], Any]) -> Any:
    """Return one task that combines neighbouring results, a few at a time and always in the same order."""
    while len(tasks) > 1:
        tasks = [
            dask.delayed(combine, pure=False)(tasks[at : at + _FAN_IN])
            for at in range(0, len(tasks), _FAN_IN)
        ]
    return tasks[0]
