"""Reading Dask collections for a fit: check each block, then bring equal locations together by one shuffle.

The shuffle cuts the Z-shaped curve through the box into stretches. So each partition covers a small region,
and the lattice that it sends back is small too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd

from probsurf.cluster.blocks import aligned_blocks, combined, row_blocks, shared
from probsurf.cluster.data import ClusterData
from probsurf.data.boxes import bulk_box, enclosing, extremes, outlier_fences
from probsurf.data.checks import Array, RowError
from probsurf.data.counts import NO_OUTCOME, NO_TRIALS, Outcome, infer_classes, read_outcome
from probsurf.data.curve import morton_keys
from probsurf.data.inputs import Inputs, Table, is_lazy
from probsurf.data.labels import distinct
from probsurf.data.replicates import Rows, merge_people, place_starts, with_trials
from probsurf.data.samples import scramble
from probsurf.data.space import Part, Space, across_date_line, learn_inputs, wrap

_SAMPLE_SIZE = 20_000  # distinct locations, from which the box and the stretches are judged
_PARTITION_VALUES = 4_000_000  # at most, on average: 32 MB
_FEW_PLACES = 100  # so few are not worth spreading over the workers


def _in_partition(k: int, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except RowError as error:
        raise RowError(f"Partition {k} of {error.argument}", *error.args[1:]) from None


def _over(function: Callable[..., Any], *blocks: list[Any]) -> list[Any]:
    once = shared(function)
    return [
        dask.delayed(_in_partition, pure=False)(k, once, *each)
        for k, each in enumerate(zip(*blocks, strict=True))
    ]


def _learn_inputs(X: Any, table: Table, parts: tuple[Part, ...]) -> Inputs:
    inputs = learn_inputs(table, parts)
    if not inputs.categories:
        return inputs
    seen = dask.compute(
        *_over(lambda block: inputs.extended(Table.read(block, allow_empty=True)).categories, row_blocks(X))
    )
    return replace(
        inputs,
        categories={j: tuple(sorted(set().union(*(each[j] for each in seen)))) for j in inputs.categories},
    )


def seen_labels(blocks: list[Any]) -> list[Any]:
    """Return the sorted labels in delayed blocks."""

    def in_block(block: Any) -> list[Any]:
        return distinct(np.asarray(block).ravel(), "y")[:10_000]  # far more than any model may have

    return sorted(set().union(*dask.compute(*_over(in_block, blocks))))


@dataclass(frozen=True)
class _Sample:
    """The number of rows, and the distinct locations with the lowest hashes, which no partitioning changes."""

    n_rows: int
    x: Array

    @classmethod
    def of(cls, n_rows: int, x: Array) -> "_Sample":
        hashes, size = scramble((x + 0.0).view(np.int64)), 4 * _SAMPLE_SIZE
        while True:  # a cut by a threshold is far cheaper than a sort of every row
            rows = np.flatnonzero(hashes < size / max(len(x), 1))
            first = np.unique(hashes[rows], return_index=True)[1]
            if len(first) >= _SAMPLE_SIZE or len(rows) == len(x):
                return cls(n_rows, x[rows[first[:_SAMPLE_SIZE]]])
            size *= 8

    @classmethod
    def joined(cls, samples: list["_Sample"]) -> "_Sample":
        return cls.of(sum(each.n_rows for each in samples), np.concatenate([each.x for each in samples]))


def _shuffled(rows: list[Any], sample: _Sample, n_classes: int, replicates: bool) -> list[Any]:
    """Return delayed `Rows`, in which no place is in two."""
    d, box = sample.x.shape[1], bulk_box(sample.x)
    n_partitions = max(
        len(rows) if len(sample.x) > _FEW_PLACES else 1,
        -(-sample.n_rows * (d + n_classes) // _PARTITION_VALUES),
    )
    keys = np.sort(morton_keys(sample.x, box))
    cuts = np.unique(keys[len(keys) * np.arange(1, n_partitions) // n_partitions])
    names = [f"v{k}" for k in range(d + n_classes)]

    def addressed(block: Rows) -> pd.DataFrame:
        # Merged before the shuffle too, lest one busy place swamp its partition.
        (x, counts, replicate), _ = merge_people(*block, box)
        stretch = np.searchsorted(cuts, morton_keys(x, box), side="right").astype(np.int32)
        columns = dict(zip(names, [*x.T, *counts.T], strict=True)) | {"stretch": stretch}
        if replicates:
            columns["replicate"] = np.zeros(len(x), bool) if replicate is None else replicate
        return pd.DataFrame(columns)

    def merged(frame: pd.DataFrame) -> Rows:
        x, counts = (np.ascontiguousarray(frame[each].to_numpy()) for each in (names[:d], names[d:]))
        return merge_people(x, counts, frame["replicate"].to_numpy() if replicates else None, box)[0]

    frames = dd.from_delayed(
        _over(addressed, rows),
        meta=addressed((np.empty((0, d)), np.empty((0, n_classes)), None)),
        verify_meta=False,
    )
    return _over(merged, frames.set_index("stretch", divisions=list(range(len(cuts) + 2))).to_delayed())


def ingest(
    X: Any,
    y: Any,
    trials: Any,
    sample_weight: Any,
    classes: Any,
    table: Table,
    parts: tuple[Part, ...],
    bounds: Array | None,
    replicates: bool,
) -> tuple[Inputs, Space, ClusterData, Outcome]:
    """Check and partition the arguments of ``fit``, on the workers. `table` is X with no rows.

    With `replicates`, rows of several trials are not merged.
    """
    if y is None:
        raise ValueError(NO_OUTCOME)
    inputs = _learn_inputs(X, table, parts)
    blocks = [
        aligned_blocks(values, X, name)
        for name, values in (("y", y), ("trials", trials), ("sample_weight", sample_weight))
    ]
    no_y = (
        y._meta
        if hasattr(y, "columns") and is_lazy(y)
        else np.empty((0, *np.shape(y)[1:]) if y.ndim == 2 else 0)
    )
    if classes is None and trials is None and np.shape(no_y)[1:] in ((), (1,)):
        seen = seen_labels(blocks[0])
        classes = infer_classes(np.array(seen), seen)
    outcome = read_outcome(no_y, None if trials is None else 0, None, classes, 0)

    def checked(block: Any, y: Any, trials: Any, weights: Any, *, replicates: bool = replicates) -> Rows:
        x = wrap(inputs.encode(Table.read(block, allow_empty=True)), parts, inputs.names)
        read = read_outcome(y, trials, weights, outcome.classes, len(x), replicates=replicates)
        return with_trials(x, read.counts, read.replicate)

    def sampled(*block: Any) -> _Sample:
        x = checked(*block, replicates=False)[0]  # which rows are replicates does not matter yet
        return _Sample.of(len(x), x)

    blocks = [row_blocks(X), *blocks]
    rows = _over(checked, *blocks)
    sample = combined(_over(sampled, *blocks), _Sample.joined).compute()
    if not sample.n_rows:
        raise ValueError(NO_TRIALS)
    partitions = dask.persist(*_shuffled(rows, sample, len(outcome.classes), replicates and outcome.counted))
    fences = outlier_fences(sample.x)

    def measured(block: Rows) -> tuple[int, int, Array, Array]:
        x, counts, replicate = block
        totals = np.einsum("ij->j", counts)  # several times faster than a sum, with so few columns
        return len(x), len(x if replicate is None else place_starts(x)), totals, extremes(x, fences)

    sizes, places, totals, boxes = zip(*dask.compute(*_over(measured, list(partitions))), strict=True)
    space = Space.around(
        parts, sample.x, across_date_line(enclosing(boxes), sample.x, parts) if bounds is None else bounds
    )
    filled = [partition for partition, size in zip(partitions, sizes, strict=True) if size]
    offsets = np.cumsum([0, *filter(None, sizes)]).tolist()
    return inputs, space, ClusterData(filled, offsets, sum(places), np.sum(totals, axis=0), space), outcome
