"""Writing a query's rows as CSV, Parquet or GeoJSON.

The query's columns are o0, o1 and so on. DuckDB never sees their names: it would rename those that differ from
another in case alone.
"""

import csv
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.io.tables.sql import Workspace, literal

# A spreadsheet would run a cell that starts with one of these as a formula, unless it is just a number.
_FORMULA, _NUMBER = r"^\s*[-+=@]", r"[-+]?[\d.,]+([eE][-+]?\d+)?"
_FEATURE = '{"type":"Feature","geometry":{"type":"Point","coordinates":%s},"properties":%s}'
_FEATURES_AT_ONCE = 10_000


class Coordinates(NamedTuple):
    """Where east and north are among a table's columns, and a function from ``(n, 2)`` of those to degrees."""

    columns: Sequence[int]
    to_degrees: Callable[[Array], Array]


class Copied(NamedTuple):
    """Arrow's field for each column that replaces a query's, by position, and tables of their rows in order."""

    fields: Mapping[int, Any]
    tables: Iterator[Any]


def _escaped_formula(cell: str) -> str:
    is_formula = (
        f"regexp_matches({cell}, {literal(_FORMULA)}) AND NOT regexp_full_match({cell}, {literal(_NUMBER)})"
    )
    return f"CASE WHEN {is_formula} THEN chr(39) || {cell} ELSE nullif({cell}, '') END"


def write_text(work: Workspace, query: str, names: list[str], path: Path, delimiter: str) -> None:
    """Write delimited text, with an apostrophe before whatever a spreadsheet would run."""
    body = work.folder / "rows"
    cells = [
        _escaped_formula(f"o{k}") if str(kind) == "VARCHAR" else f"o{k}"
        for k, kind in enumerate(work.db.sql(query).types)
    ]
    options = f"FORMAT csv, HEADER false, COMPRESSION none, DELIMITER {literal(delimiter)}"
    work.db.execute(f"COPY (SELECT {', '.join(cells)} FROM ({query})) TO {literal(body)} ({options})")
    with path.open("w", encoding="utf-8", newline="") as file, body.open("rb") as rows:
        header = ["'" + name if name.startswith(tuple("-+=@")) else name for name in names]
        csv.writer(file, delimiter=delimiter, lineterminator="\n").writerow(header)
        file.flush()
        shutil.copyfileobj(rows, file.buffer)


def write_parquet(work: Workspace, query: str, names: list[str], path: Path, copied: Copied) -> None:
    """Write Parquet, with the `copied` columns in place of the query's."""
    import pyarrow
    from pyarrow import parquet

    batches = pyarrow.RecordBatchReader.from_stream(work.db.sql(query))
    schema = pyarrow.schema(
        copied.fields.get(k, found).with_name(name).with_nullable(True)
        for k, (name, found) in enumerate(zip(names, batches.schema, strict=True))
    )
    # A dictionary is of no use to a column of probabilities, and takes most of the time to try.
    repeating = [each.name for each in schema if not pyarrow.types.is_floating(each.type)]
    unwritten: list[Any] = []  # the copied tables end at other rows than the batches do
    with parquet.ParquetWriter(path, schema, use_dictionary=repeating) as file:
        for batch in batches:
            columns = batch.columns
            if copied.fields:
                while sum(map(len, unwritten)) < len(batch):
                    unwritten.append(next(copied.tables))
                table = pyarrow.concat_tables(unwritten)
                unwritten = [table.slice(len(batch))]
                for k, column in zip(copied.fields, table.slice(0, len(batch)).columns, strict=True):
                    columns[k] = column
            file.write(pyarrow.Table.from_arrays(columns, schema=schema))


def write_geojson(
    work: Workspace, query: str, names: list[str], path: Path, coordinates: Coordinates | None
) -> None:
    """Write a point for each row, with the row as its properties."""
    if coordinates is None:
        raise ValueError(
            "GeoJSON needs longitudes and latitudes. Fit with --sphere, or name the coordinates' system with --crs."
        )
    east, north = (
        f"coalesce(try_cast(replace(o{k}::VARCHAR, ',', '.') AS DOUBLE), 'nan')" for k in coordinates.columns
    )
    cells = [  # JSON has no NaN
        f"if(isfinite(o{k}), o{k}, NULL)" if str(kind) in ("DOUBLE", "FLOAT") else f"o{k}"
        for k, kind in enumerate(work.db.sql(query).types)
    ]
    properties = ", ".join(f"{literal(name)}, {cell}" for name, cell in zip(names, cells, strict=True))
    rows = work.db.execute(f"SELECT json_object({properties}), {east}, {north} FROM ({query})")
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        separator = "\n"
        while block := rows.fetchmany(_FEATURES_AT_ONCE):
            points = coordinates.to_degrees(np.array([row[1:] for row in block]))
            if not (np.abs(points) <= [360, 90]).all():
                shown = [names[k] for k in coordinates.columns]
                raise ValueError(f"GeoJSON needs degrees, but {shown} are not a longitude and a latitude.")
            points[:, 0] -= 360 * np.rint(points[:, 0] / 360)
            features = (_FEATURE % (point, row[0]) for point, row in zip(points.tolist(), block, strict=True))
            file.write(separator + ",\n".join(features))
            separator = ",\n"
        file.write("\n]}\n")
