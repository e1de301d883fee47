"""Collecting a table a block at a time, and then writing it atomically."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from probsurf.data.checks import Array
from probsurf.io.tables.formats import Coordinates, Copied, write_geojson, write_parquet, write_text
from probsurf.io.tables.parquet import exact_columns
from probsurf.io.tables.rows import Rows
from probsurf.io.tables.source import Source
from probsurf.io.tables.sql import Workspace, file_literal, literal, workspace
from probsurf.io.tables.workbooks import WORKBOOKS
from probsurf.runtime.atomic import replacing

StrPath = str | os.PathLike[str]
_FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".geojson": "geojson",
    ".json": "geojson",
}
TABLE_SUFFIXES = {*_FORMATS, *WORKBOOKS} - {".json"}
_WIDEST_DECIMAL = 38  # digits; DuckDB reads a wider one as a float


def check_output(output: StrPath | None, inputs: Iterable[StrPath | None]) -> None:
    """Refuse, before any work, an output that is one of the inputs or cannot be written."""
    if output is None:
        return
    target = Path(output)
    if not target.resolve().parent.is_dir():
        raise FileNotFoundError(f"Cannot write {output}: there is no folder {target.parent}.")
    for path in inputs:
        if path is not None and target.exists() and Path(path).exists() and target.samefile(path):
            raise ValueError(f"{output} is an input, and will not be overwritten. Choose another name.")


def table_format(output: StrPath | None) -> str:
    """Return the format that an output's name asks for. Standard output is CSV."""
    suffix = ".csv" if output is None else Path(output).suffix.lower()
    if suffix not in _FORMATS:
        raise ValueError(
            f"Cannot write a table to {output}. Use .csv, .tsv, .parquet or .geojson; .tif needs a grid or rasters."
        )
    return _FORMATS[suffix]


def apart_from(own: Mapping[str, Array], results: Iterable[str]) -> dict[str, Array]:
    """Return the user's `own` columns, with ``_input`` added to any name that one of the `results` has."""
    taken = set(map(str.casefold, results))
    return {f"{name}_input" if name.casefold() in taken else name: values for name, values in own.items()}


class TableWriter:
    """Collects blocks of columns on disk, optionally beside the columns of the file that they describe."""

    def __init__(self, work: Workspace, output: StrPath | None) -> None:
        self._work, self._output, self._format = work, output, table_format(output)
        self._parts: list[Path] = []
        self._names: list[str] = []
        self._own: list[tuple[str, str]] = []  # the name and the SQL of each of the file's own columns
        self._joins = ""  # the SQL for the tables that hold those
        self._copied = Copied({}, iter(()))

    def _register(self, name: str, columns: Iterable[Array], prefix: str) -> None:
        plain = (a.astype(object) if a.dtype.kind == "U" else np.ascontiguousarray(a) for a in columns)
        self._work.db.register(name, {f"{prefix}{k}": array for k, array in enumerate(plain)})

    def append(self, columns: Mapping[str, Array]) -> None:
        """Add a block of rows."""
        self._names = list(columns)
        self._register("block", columns.values(), "r")
        self._parts.append(self._work.folder / f"part{len(self._parts)}.parquet")
        self._work.db.execute(f"COPY block TO {literal(self._parts[-1])} (COMPRESSION uncompressed)")

    def beside(self, rows: Rows, picked: Array | None = None) -> None:
        """Put the file's own columns first: all its kept rows, or those `picked` among them, in that order."""
        source = rows.source
        chosen = np.flatnonzero(rows.kept)[slice(None) if picked is None else picked]
        copied = source.fields if self._format == "parquet" else {}
        queried = [j for j in range(len(source.header)) if j not in copied]
        cells = self._join_own(rows, queried, chosen, reorder=picked is not None) if queried else {}
        cells |= self._join_wide_decimals(source, queried, chosen) | dict.fromkeys(copied, "NULL")
        order = sorted(cells)
        self._own = [(source.header[j] or f"column_{j + 1}", cells[j]) for j in order]
        self._copied = Copied(
            {order.index(j): field for j, field in copied.items()},
            exact_columns(source, list(copied), chosen),
        )

    def _join_own(self, rows: Rows, columns: list[int], chosen: Array, *, reorder: bool) -> dict[int, str]:
        """Join the file's `chosen` rows, and return the SQL for each of the `columns` that has a name or a value."""
        source, db, is_text = rows.source, self._work.db, rows.source.body is not None
        cells = {j: f"trim(c{j})" if is_text else source.cell(j) for j in columns}
        # Text is passed on as it was typed, except where another format or program would misread it.
        parsed = [name for name, values in rows.values.items() if is_text and values.dtype != object]
        parsed = [name for name in parsed if name in rows.rewritten or self._format not in ("csv", "tsv")]
        cells |= {rows.positions[name]: f"t{k}" for k, name in enumerate(parsed, 1)}
        rank = np.full(len(rows.kept), -1)
        rank[chosen] = np.arange(len(chosen))
        self._register("ranks", [rank], "rank")
        self._register("parsed", [rank[rows.kept], *(rows.values[name] for name in parsed)], "t")
        db.execute(f"CREATE TABLE own AS FROM ({source.query}) POSITIONAL JOIN ranks")
        for table, ranks in ("own", "rank0"), ("parsed", "t0"):
            order = f"ORDER BY {ranks}" if reorder else ""
            self._joins += f"(FROM {table} WHERE {ranks} >= 0 {order}) POSITIONAL JOIN "
        return {
            j: cell
            for j, cell in cells.items()
            if source.header[j] or db.sql(f"FROM own WHERE trim(c{j}::VARCHAR) <> '' LIMIT 1").fetchall()
        }

    def _join_wide_decimals(self, source: Source, columns: list[int], chosen: Array) -> dict[int, str]:
        """Join, as text, those of the `columns` that DuckDB would round. Return the SQL for each."""
        types = {j: source.fields[j].type for j in columns if j in source.fields}
        wide = [j for j, each in types.items() if getattr(each, "precision", 0) > _WIDEST_DECIMAL]
        if not wide:
            return {}
        import pyarrow

        table = pyarrow.concat_tables(exact_columns(source, wide, chosen))
        self._work.db.register("wide", pyarrow.table({f"w{j}": table[f"c{j}"].cast("string") for j in wide}))
        self._joins += "wide POSITIONAL JOIN "
        return {j: f"w{j}" for j in wide}

    @property
    def names(self) -> list[str]:
        """The columns' names. One of the file's own that clashes gains ``_input``."""
        names: list[str] = []
        for name, _ in self._own:
            while name in names or name.casefold() in map(str.casefold, self._names):
                name += "_input"
            names.append(name)
        return [*names, *self._names]

    def finish(self, coordinates: Coordinates | None = None) -> None:
        """Write the output. GeoJSON needs `coordinates`."""
        self._work.db.execute(
            "SET threads = 1"
        )  # several would hold most rows in memory, to keep them in order
        if self._output is None:
            self._write(draft := self._work.folder / "output", coordinates)
            with draft.open("rb") as file:
                sys.stdout.flush()
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            return
        with replacing(self._output) as draft:
            self._write(draft, coordinates)

    def _write(self, path: Path, coordinates: Coordinates | None) -> None:
        cells = [cell for _, cell in self._own] + [f"r{k}" for k in range(len(self._names))]
        listed = ", ".join(f"{cell} AS o{k}" for k, cell in enumerate(cells))
        parts = ", ".join(map(file_literal, self._parts))
        query = f"SELECT {listed} FROM {self._joins}read_parquet([{parts}], hive_partitioning = false)"
        if self._format == "geojson":
            write_geojson(self._work, query, self.names, path, coordinates)
        elif self._format == "parquet":
            write_parquet(self._work, query, self.names, path, self._copied)
        else:
            write_text(self._work, query, self.names, path, "," if self._format == "csv" else "\t")


def write_columns(columns: Mapping[str, Array], output: StrPath | None) -> None:
    """Write a small table."""
    with workspace() as work:
        writer = TableWriter(work, output)
        writer.append(columns)
        writer.finish()
