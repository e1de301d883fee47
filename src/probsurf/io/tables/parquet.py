"""Opening Parquet files, whole or a piece at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from probsurf.io.tables.source import Source
from probsurf.io.tables.sql import Workspace, file_literal

PARQUET = (".parquet", ".pq")
_ROWS_IN_A_PIECE = 2_000_000  # at least, where row groups allow: about 100 MB of a worker's memory


@dataclass(frozen=True)
class Piece:
    """Some consecutive rows of a file."""

    path: Path
    rows: range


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
    import pyarrow
    from pyarrow import parquet

    # DuckDB renames a column that differs from another in case alone, and takes Arrow's durations for integers.
    table = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    with _blaming(path):
        schema, types = parquet.read_schema(path), list(map(str, work.db.sql(f"FROM {table}").types))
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
        durations={j: kind.unit for j, kind in enumerate(schema.types) if pyarrow.types.is_duration(kind)},
    )


def concatenated(sources: Sequence[Source]) -> Source:
    """Return several files' tables as one, with columns matched by name. A column's type is wide enough for all."""
    first, queries = sources[0], []
    for source in sources:
        if sorted(source.header) != sorted(first.header):
            odd = sorted(set(source.header) ^ set(first.header))
            raise ValueError(
                f"{first.name} and {source.name} differ in the columns {odd}. Write to a folder instead."
            )
    orders = [[source.header.index(name) for name in first.header] for source in sources]
    units = [[each.durations.get(j) for j in order] for each, order in zip(sources, orders, strict=True)]
    is_alike = [len(set(column)) == 1 for column in zip(*units, strict=True)]
    for source, order in zip(sources, orders, strict=True):
        cells = [f"{f'c{j}' if is_alike[k] else source.cell(j)} AS c{k}" for k, j in enumerate(order)]
        queries.append(f"SELECT {', '.join(cells)} FROM ({source.query})")
    while len(queries) > 1:  # in pairs, or thousands of files would nest too deeply
        queries = [f"({') UNION ALL ('.join(queries[k : k + 2])})" for k in range(0, len(queries), 2)]
    durations = {j: unit for j, unit in first.durations.items() if is_alike[j]}
    return replace(first, query=queries[0], durations=durations)
