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
        fields=dict(enumerate(schema)),
    )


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
    for name in (name for name in first.header if not _can_join(sources, name, db)):
        raise ValueError(
            f"The files have different types for the column {name!r}. Write to a folder instead."
        )
    while len(queries) > 1:  # in pairs, or thousands of files would nest too deeply
        queries = [f"({') UNION ALL ('.join(queries[k : k + 2])})" for k in range(0, len(queries), 2)]
    is_alike = [
        len({each.fields[each.header.index(name)].type for each in sources}) == 1 for name in first.header
    ]
    return replace(first, query=queries[0], fields={j: own for j, own in first.fields.items() if is_alike[j]})
