"""Writing a table as CSV, Parquet or GeoJSON, a block at a time and then atomically."""

import csv
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.io.tables.rows import Rows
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
# A spreadsheet would run a cell that starts with one of these as a formula, unless it is just a number.
_FORMULA, _NUMBER = r"^\s*[-+=@]", r"[-+]?[\d.,]+([eE][-+]?\d+)?"
_FEATURE = '{"type":"Feature","geometry":{"type":"Point","coordinates":%s},"properties":%s}'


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


class Coordinates(NamedTuple):
    """Where east and north are among a table's columns, and a function from ``(n, 2)`` of those to degrees."""

    columns: Sequence[int]
    to_degrees: Callable[[Array], Array]


class TableWriter:
    """Collects blocks of columns on disk, optionally beside the columns of the file that they describe."""

    def __init__(self, work: Workspace, output: StrPath | None) -> None:
        self._work, self._output, self._format = work, output, table_format(output)
        self._parts: list[Path] = []
        self._names: list[str] = []
        self._own: list[tuple[str, str]] = []
        self._fields: dict[int, Any] = {}
        self._query = ""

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
        header, is_text = rows.source.header, rows.source.body is not None
        fields = rows.source.fields if self._format == "parquet" else {}
        own = {
            j: f"trim(c{j})" if is_text else f"c{j}" if fields else rows.source.cell(j)
            for j in range(len(header))
        }
        # Text is passed on as it was typed, except where another format or program would misread it.
        typed = [name for name, values in rows.values.items() if is_text and values.dtype != object]
        typed = [name for name in typed if name in rows.rewritten or self._format not in ("csv", "tsv")]
        rank = np.full(len(rows.kept), -1)
        chosen = np.flatnonzero(rows.kept)[slice(None) if picked is None else picked]
        rank[chosen] = np.arange(len(chosen))
        self._register("ranks", [rank], "rank")
        self._register("typed", [rank[rows.kept], *(rows.values[name] for name in typed)], "t")
        own |= {rows.positions[name]: f"t{k}" for k, name in enumerate(typed, 1)}
        db = self._work.db
        db.execute(f"CREATE TABLE own AS FROM ({rows.source.query}) POSITIONAL JOIN ranks")
        filled = [
            name or db.sql(f"SELECT count(*) FROM own WHERE trim(c{j}::VARCHAR) <> ''").fetchall()[0][0]
            for j, name in enumerate(header)
        ]
        self._own = [(header[j] or f"column_{j + 1}", cell) for j, cell in own.items() if filled[j]]
        self._fields = {k: fields[j] for k, j in enumerate(j for j in own if filled[j]) if j in fields}
        for table, ranks in ("own", "rank0"), ("typed", "t0"):
            order = "" if picked is None else f"ORDER BY {ranks}"
            self._query += f"(FROM {table} WHERE {ranks} >= 0 {order}) POSITIONAL JOIN "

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
        db, names = self._work.db, self.names
        db.execute("SET threads = 1")  # several would hold most of the rows in memory, to keep them in order
        cells = [cell for _, cell in self._own] + [f"r{k}" for k in range(len(self._names))]
        listed = ", ".join(f"{cell} AS o{k}" for k, cell in enumerate(cells))
        parts = ", ".join(map(file_literal, self._parts))
        results = f"read_parquet([{parts}], hive_partitioning = false)"
        db.execute(f"CREATE VIEW result AS SELECT {listed} FROM {self._query}{results}")
        if self._output is None:
            self._write(draft := self._work.folder / "output", names, coordinates)
            with draft.open("rb") as file:
                sys.stdout.flush()
                shutil.copyfileobj(file, sys.stdout.buffer)
                sys.stdout.buffer.flush()
            return
        with replacing(self._output) as draft:
            self._write(draft, names, coordinates)

    def _write(self, path: Path, names: list[str], coordinates: Coordinates | None) -> None:
        # DuckDB never sees the names: it would rename those that differ from another in case alone.
        if self._format == "geojson":
            self._write_geojson(path, names, coordinates)
        elif self._format == "parquet":
            self._write_parquet(path, names)
        else:
            self._write_text(path, names)

    def _write_text(self, path: Path, names: list[str]) -> None:
        db, delimiter, body = (
            self._work.db,
            "," if self._format == "csv" else "\t",
            self._work.folder / "rows",
        )
        cells = [
            _defused(f"o{k}") if str(kind) == "VARCHAR" else f"o{k}"
            for k, kind in enumerate(db.sql("FROM result").types)
        ]
        options = f"FORMAT csv, HEADER false, COMPRESSION none, DELIMITER {literal(delimiter)}"
        db.execute(f"COPY (SELECT {', '.join(cells)} FROM result) TO {literal(body)} ({options})")
        with path.open("w", encoding="utf-8", newline="") as file, body.open("rb") as rows:
            header = ["'" + name if name.startswith(tuple("-+=@")) else name for name in names]
            csv.writer(file, delimiter=delimiter, lineterminator="\n").writerow(header)
            file.flush()
            shutil.copyfileobj(rows, file.buffer)

    def _write_parquet(self, path: Path, names: list[str]) -> None:
        import pyarrow
        from pyarrow import parquet

        batches = pyarrow.RecordBatchReader.from_stream(self._work.db.sql("FROM result"))
        schema = pyarrow.schema(
            _as_it_came(found, self._fields.get(k)).with_name(name)
            for k, (name, found) in enumerate(zip(names, batches.schema, strict=True))
        )
        # A dictionary is of no use to a column of probabilities, and takes most of the time to try.
        repeating = [each.name for each in schema if not pyarrow.types.is_floating(each.type)]
        with parquet.ParquetWriter(path, schema, use_dictionary=repeating) as file:
            for batch in batches:
                file.write(batch.rename_columns(names).cast(schema))

    def _write_geojson(self, path: Path, names: list[str], coordinates: Coordinates | None) -> None:
        if coordinates is None:
            raise ValueError(
                "GeoJSON needs longitudes and latitudes. Fit with --sphere, or name the coordinates' system with --crs."
            )
        db = self._work.db
        east, north = (
            f"coalesce(try_cast(replace(o{k}::VARCHAR, ',', '.') AS DOUBLE), 'nan')"
            for k in coordinates.columns
        )
        cells = [  # JSON has no NaN
            f"if(isfinite(o{k}), o{k}, NULL)" if str(kind) in ("DOUBLE", "FLOAT") else f"o{k}"
            for k, kind in enumerate(db.sql("FROM result").types)
        ]
        properties = ", ".join(f"{literal(name)}, {cell}" for name, cell in zip(names, cells, strict=True))
        features = db.execute(f"SELECT json_object({properties}), {east}, {north} FROM result")
        with path.open("w", encoding="utf-8") as file:
            file.write('{"type": "FeatureCollection", "features": [')
            separator = "\n"
            while block := features.fetchmany(10_000):
                points = coordinates.to_degrees(np.array([row[1:] for row in block]))
                if not (np.abs(points) <= [360, 90]).all():
                    shown = [names[k] for k in coordinates.columns]
                    raise ValueError(
                        f"GeoJSON needs degrees, but {shown} are not a longitude and a latitude."
                    )
                points[:, 0] -= 360 * np.rint(points[:, 0] / 360)
                file.write(
                    separator
                    + ",\n".join(
                        _FEATURE % (point, row[0]) for point, row in zip(points.tolist(), block, strict=True)
                    )
                )
                separator = ",\n"
            file.write("\n]}\n")


def _as_it_came(found: Any, own: Any) -> Any:
    """Return a column's own Arrow field where DuckDB lost part of it: a zone, a unit, an order of levels, a period."""
    kinds = (
        "timestamp",
        "duration",
        "dictionary<values=string",
        "dictionary<values=large",
        "extension<pandas.period",
    )
    is_lost = own is not None and (
        str(own.type).startswith(kinds) or (own.type == found.type and own.metadata)
    )
    return own.with_nullable(True) if is_lost else found


def write_columns(columns: Mapping[str, Array], output: StrPath | None) -> None:
    """Write a small table."""
    with workspace() as work:
        writer = TableWriter(work, output)
        writer.append(columns)
        writer.finish()


def _defused(cell: str) -> str:
    is_formula = (
        f"regexp_matches({cell}, {literal(_FORMULA)}) AND NOT regexp_full_match({cell}, {literal(_NUMBER)})"
    )
    return f"CASE WHEN {is_formula} THEN chr(39) || {cell} ELSE nullif({cell}, '') END"
