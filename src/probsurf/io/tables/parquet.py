"""Opening Parquet files, whole or a piece at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from probsurf.data.checks import Array
from probsurf.io.tables.source import Piece, Source
from probsurf.io.tables.sql import Workspace, file_literal

PARQUET = (".parquet", ".pq")
_ROWS_IN_A_PIECE = 2_000_000  # at least, where row groups allow: about 100 MB of a worker's memory


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, ValueError, OSError) as error:
        raise ValueError(
            f"{path} is damaged, or is not a Parquet file: {str(error).splitlines()[0]}"
        ) from None


def pieces(path: Path) -> Iterator[Piece]:
    """Yield a file's rows in pieces of whole row groups."""
    from pyarrow import parquet

    with _blaming(path):
        metadata, start, stop = parquet.read_metadata(path), 0, 0
    for group in range(metadata.num_row_groups):
        stop += metadata.row_group(group).num_rows
        if stop > start and (stop - start >= _ROWS_IN_A_PIECE or stop == metadata.num_rows):
            yield Piece(path, range(start, stop))
            start = stop


def open_parquet(path: Path, work: Workspace, rows: range | None = None) -> Source:
    """Return a file's table, or some of its `rows`."""
    from pyarrow import parquet

    # DuckDB renames a column that differs from another in case alone, and takes Arrow's durations for integers.
    table = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    with _blaming(path):
        with parquet.ParquetFile(path) as file:
            schema, n_rows = file.schema_arrow, file.metadata.num_rows
        types = list(map(str, work.db.sql(f"FROM {table}").types))
    cells = [f"epoch(c{j}) AS c{j}" if kind == "INTERVAL" else f"c{j}" for j, kind in enumerate(types)]
    query = f"SELECT {', '.join(cells)} FROM {table} AS file({', '.join(f'c{j}' for j in range(len(types)))})"
    if rows is not None:
        query += f" WHERE file_row_number BETWEEN {rows[0]} AND {rows[-1]}"
    return Source(
        str(path),
        schema.names,
        query,
        lines_before=rows.start if rows else 0,
        unit="row",
        typed=frozenset(j for j, kind in enumerate(types) if kind != "VARCHAR"),
        fields=dict(enumerate(schema)),
        pieces=(Piece(path, range(n_rows) if rows is None else rows),),
    )


def _batches(piece: Piece) -> Iterator[Any]:
    from pyarrow import parquet

    with _blaming(piece.path), parquet.ParquetFile(piece.path) as file:
        start = 0
        for group in range(file.num_row_groups):
            if start in piece.rows:
                yield from file.iter_batches(row_groups=[group], use_threads=False)
            start += file.metadata.row_group(group).num_rows


def _take(table: Any, rows: Array) -> Any:
    import pyarrow

    if np.array_equal(rows, np.arange(len(table))):
        return table
    try:
        return table.take(rows)
    except pyarrow.ArrowNotImplementedError:  # Arrow can only slice a string view
        runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
        return (
            pyarrow.concat_tables(table.slice(run[0], len(run)) for run in runs) if len(rows) else table[:0]
        )


def exact_columns(source: Source, columns: Sequence[int], rows: Array) -> Iterator[Any]:
    """Yield Arrow tables of some columns, named c0, c1 and so on, at the given `rows` in their order.

    They do not pass through DuckDB, which rounds wide decimals, renames a struct's fields, and drops zones and units.
    """
    import pyarrow

    if (np.diff(rows) < 0).any():
        ascending, places = np.unique(rows, return_inverse=True)
        yield _take(pyarrow.concat_tables(exact_columns(source, columns, ascending)), places)
        return
    start = 0
    for piece in source.pieces:
        for batch in _batches(piece):
            # Several files may hold their columns in different orders. One file may repeat a name.
            names = batch.schema.names
            found = [j if names == source.header else names.index(source.header[j]) for j in columns]
            table = pyarrow.table([batch.column(k) for k in found], [f"c{j}" for j in columns])
            low, high = np.searchsorted(rows, [start, start + len(batch)])
            yield _take(table, rows[low:high] - start)
            start += len(batch)


def _can_join(sources: Sequence[Source], name: str, db: duckdb.DuckDBPyConnection) -> bool:
    """Say whether one type holds a column's values in every file: the same type, or numbers that it keeps exact."""
    columns = [(source, source.header.index(name)) for source in sources]
    filled = [(source, j, kind) for source, j in columns if (kind := str(source.fields[j].type)) != "null"]
    kinds = {kind.removeprefix("large_") for _, _, kind in filled}
    if len(kinds) < 2 or all(kind.startswith(("int", "decimal128")) for kind in kinds):
        return True
    return all(kind.startswith(("int", "double")) for kind in kinds) and not any(
        db.sql(f"SELECT 1 FROM ({source.query}) WHERE abs(c{j}) > {2**53} LIMIT 1").fetchall()
        for source, j, kind in filled
        if kind == "int64"
    )


def concatenated(sources: Sequence[Source], db: duckdb.DuckDBPyConnection) -> Source:
    """Return several files' tables as one, with columns matched by name."""
    first, queries = sources[0], []
    for source in sources:
        if odd := sorted(set(source.header) ^ set(first.header)):
            raise ValueError(
                f"{first.name} and {source.name} differ in the columns {odd}. Write to a folder instead."
            )
        cells = (f"c{source.header.index(name)} AS c{k}" for k, name in enumerate(first.header))
        queries.append(f"SELECT {', '.join(cells)} FROM ({source.query})")
    for name in first.header:
        if not _can_join(sources, name, db):
            raise ValueError(
                f"The files have different types for the column {name!r}. Write to a folder instead."
            )
    while len(queries) > 1:  # in pairs, or thousands of files would nest too deeply
        queries = [f"({') UNION ALL ('.join(queries[k : k + 2])})" for k in range(0, len(queries), 2)]
    is_alike = [
        len({each.fields[each.header.index(name)].type for each in sources}) == 1 for name in first.header
    ]
    return replace(
        first,
        query=queries[0],
        fields={j: own for j, own in first.fields.items() if is_alike[j]},
        pieces=tuple(piece for source in sources for piece in source.pieces),
    )
