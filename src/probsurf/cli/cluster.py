"""fit and predict with --scheduler."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from probsurf.cli.arguments import say
from probsurf.cli.building import build
from probsurf.cli.options import Columns, Kind, Settings
from probsurf.cli.roles import Roles
from probsurf.estimators.published import NEEDS_ITS_ROWS
from probsurf.io.maps.results import geojson_coordinates
from probsurf.io.tables.header import position
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.sql import workspace
from probsurf.io.tables.writing import TableWriter, check_output
from probsurf.runtime.extras import extra


@contextmanager
def _connected(scheduler: str) -> Iterator[Any]:
    distributed = extra("distributed", "dask", "--scheduler")
    with ExitStack() as stack:
        if scheduler == "local":  # on loopback alone
            options = {
                "host": "127.0.0.1",
                "dashboard_address": "127.0.0.1:0",
                "threads_per_worker": 1,
                "silence_logs": 50,
            }
            scheduler = stack.enter_context(distributed.LocalCluster(**options))
        yield stack.enter_context(distributed.Client(scheduler))


def _files(pattern: Path | None, output: Path | None, reading: Reading) -> list[str]:
    if pattern is None or replace(reading, drop_missing=False) != Reading():
        raise ValueError(
            "--scheduler takes a pattern of Parquet files, and of the reading options only --drop-missing."
        )
    root = Path(pattern.anchor)
    found = sorted(
        pattern.glob("*.parquet") if pattern.is_dir() else root.glob(str(pattern.relative_to(root)))
    )
    if not found or any(path.suffix.lower() not in (".parquet", ".pq") for path in found):
        raise ValueError(
            f"--scheduler reads Parquet files, and {pattern} matches {'others' if found else 'none'}."
        )
    check_output(output, found)
    return [str(path.resolve()) for path in found]


def _read(files: list[str], names: Sequence[str], reading: Reading, *, whole: bool) -> tuple[Any, Any]:
    """Return the table, `whole` or with the named columns alone, and those columns under those names."""
    table = (read := extra("dask.dataframe", "dask", "--scheduler").read_parquet)(files)
    own = [table.columns[position(list(table.columns), name, files[0])] for name in names]
    table = table if whole else read(files, columns=own)
    if reading.drop_missing:
        before, table = len(table), table.dropna(subset=own)
        say(f"Left out {before - len(table):,} of {before:,} rows, which have a missing value.")
    return table, table[own].rename(columns=dict(zip(own, names, strict=True)))


def fit_on_cluster(
    pattern: Path,
    output: Path,
    columns: Columns,
    kind: Kind,
    scheduler: str,
    settings: Settings,
    reading: Reading,
) -> Any:
    """Return a model fitted to Parquet files, in a form that needs no cluster."""
    roles, files = Roles(columns), _files(pattern, output, reading)
    with _connected(scheduler):
        from probsurf.cluster.blocks import row_blocks
        from probsurf.cluster.ingest import seen_labels

        _, table = _read(files, [column.name for column in roles.columns()], reading, whole=False)
        y = table[roles.outcome if columns.counts else roles.outcome[0]]
        model = build([kind], settings, roles, seen_labels(row_blocks(y)) if columns.label else [])[kind]
        inputs = roles.columns()[: len(roles.inputs)]
        if categories := {column.name: "category" for column in inputs if column.kind == "label"}:
            model.set_params(space=(model.space or {}) | categories)
        if kind == "process" and (len(roles.inputs) > 3 or categories):
            raise ValueError(NEEDS_ITS_ROWS)
        model.fit(
            table[roles.inputs],
            y,
            *(table[name] if name else None for name in (columns.trials, columns.weights)),
        )
        if kind == "process":  # even if its grid is looser than usual, that is what gets saved
            model.keep_grids_alone()
    return model


def predict_on_cluster(
    model: Any,
    pattern: Path | None,
    output: Path | None,
    scheduler: str,
    wanted: dict[str, Any],
    reading: Reading,
) -> None:
    """Write predictions for Parquet files: to one table, or to a new folder if the output has no suffix."""
    files, to_folder = _files(pattern, output, reading), output is not None and not output.suffix
    if isinstance(wanted["trials"], str) or (output is not None and to_folder and output.exists()):
        raise ValueError("With --scheduler, --trials must be a number, and an output folder must be new.")
    with _connected(scheduler) as client, workspace() as work:
        from probsurf.cluster.blocks import row_blocks

        table, inputs = _read(files, model.training_.inputs.names, reading, whole=True)
        results = model.posterior(inputs).to_frame(**wanted)
        table = table.rename(
            columns={name: f"{name}_input" for name in table.columns if name.casefold() in results.columns}
        )
        delayed = extra("dask", "dask", "--scheduler").delayed
        parts = [
            delayed(_side_by_side)(*each) for each in zip(row_blocks(table), row_blocks(results), strict=True)
        ]
        if output is not None and to_folder:
            with tempfile.TemporaryDirectory(prefix=".probsurf-", dir=output.resolve().parent) as folder:
                (draft := Path(folder, "parts")).mkdir()
                client.compute(
                    [part.to_parquet(draft / f"part{k:06}.parquet") for k, part in enumerate(parts)],
                    sync=True,
                )
                draft.rename(output)
            return
        writer = TableWriter(work, output)
        at_once = max(1, sum(client.nthreads().values()))
        for start in range(0, len(parts), at_once):
            for part in client.compute(parts[start : start + at_once], sync=True):
                writer.append({name: _to_array(part[name]) for name in part})
        writer.finish(geojson_coordinates(model, writer.names))


def _to_array(column: Any) -> Any:
    return column.to_numpy(na_value=None) if column.dtype.kind == "O" else column.to_numpy()


def _side_by_side(own: Any, results: Any) -> Any:
    return own.reset_index(drop=True).join(results.reset_index(drop=True))
