"""The commands that start from data: fit and check."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probsurf.cli.arguments import pairs, say
from probsurf.cli.options import (
    DEFAULT_READING,
    DEFAULT_SETTINGS,
    Columns,
    Input,
    Kind,
    OptionalOutput,
    Output,
    ReadingOptions,
    Settings,
)
from probsurf.io.tables.reading import Reading


@contextmanager
def _prepared(
    data: Path,
    columns: Columns,
    kinds: Sequence[Kind],
    settings: Settings,
    reading: Reading,
    labels: Sequence[str] = (),
) -> Iterator[tuple[dict[str, Any], Any, Any, str | None]]:
    """Yield the estimators, the arguments of ``fit``, the rows with some more `labels`, and any coordinate system.

    Errors in the block name the file's lines.
    """
    from probsurf.cli.building import build
    from probsurf.cli.locating import locate_sites
    from probsurf.cli.roles import Roles
    from probsurf.io.tables.rows import Column
    from probsurf.io.tables.sql import workspace
    from probsurf.io.tables.table import read_table

    roles = Roles(columns)
    with workspace() as work:
        more = [
            Column(name, "label") for name in labels if name not in [each.name for each in roles.columns()]
        ]
        rows = read_table(data, roles.columns() + more, reading, work)
        say(*rows.notes)
        crs = locate_sites(roles, rows, reading.drop_missing)
        seen = Counter(rows.values[columns.label].tolist() if columns.label else [])
        with rows.blaming(roles.arguments()):
            yield build(kinds, settings, roles, seen), roles.data(rows), rows, crs


def fit(
    data: Input,
    /,
    *,
    output: Output,
    columns: Columns,
    model: Kind = "calibrated",
    scheduler: str | None = None,
    settings: Settings = DEFAULT_SETTINGS,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Fit a model to a table, and save it.

    ```
    probsurf fit villages.csv --inputs lon,lat --sphere lon,lat --successes infected --trials examined -o m
    probsurf fit survey.csv --inputs x,y,rain --sphere x,y --raster rain=rain.tif --label ill -o m
    probsurf fit birds.xlsx --inputs rain,heat --label seen --positive present -o m
    probsurf fit votes.csv --inputs age --counts red,green,blue --model process -o m
    ```

    Parameters
    ----------
    data
        CSV, TSV, xlsx or Parquet; or - for standard input.
    output
        The model file. It holds the training rows.
    model
        calibrated has honest intervals; process is the published model; twin is its published approximation;
        partition is the partition of unity.
    scheduler
        Fit on a Dask cluster: its address, or local. DATA is then a pattern of Parquet files.
    """
    from probsurf.io.maps.results import set_crs
    from probsurf.io.maps.systems import read_crs
    from probsurf.io.tables.writing import TABLE_SUFFIXES, check_output

    check_output(output, [data, *pairs(columns.raster, "--raster").values()])
    if output.suffix.lower() in TABLE_SUFFIXES:
        raise ValueError(
            f"{output} is a table's name, but fit writes a model. Name it as in -o {output.stem}.model."
        )
    if scheduler is not None and (columns.exposure or columns.raster):
        raise ValueError(
            "--exposure and --raster need the data in memory, so they cannot go with --scheduler."
        )
    if scheduler is not None:
        from probsurf.cli.cluster import fit_on_cluster

        crs = read_crs(columns.crs)
        fitted = fit_on_cluster(data, output, columns, model, scheduler, settings, reading)
    else:
        with _prepared(data, columns, [model], settings, reading) as (estimators, arguments, _, crs):
            fitted = estimators[model].fit(*arguments)
    fitted.name_outcome(columns.outcome or columns.successes or columns.label, in_words=bool(columns.outcome))
    if crs:
        set_crs(fitted, crs)
    fitted.save(output)
    print(fitted.summary())


def check(
    data: Input,
    /,
    *,
    columns: Columns,
    model: tuple[Kind, ...] = (),
    folds: int = 5,
    blocks: int | None = None,
    groups: str | None = None,
    fold_column: str | None = None,
    output: OptionalOutput = None,
    level: float = 0.95,
    settings: Settings = DEFAULT_SETTINGS,
    reading: ReadingOptions = DEFAULT_READING,
) -> None:
    """Cross-validate models on a table, side by side.

    ```
    probsurf check villages.csv --inputs lon,lat --successes infected --trials examined
    probsurf check shots.csv --inputs x,y --label made --model calibrated --model partition --blocks 6
    ```

    Parameters
    ----------
    data
        As for fit.
    model
        A model to check. Can be repeated. By default calibrated and, unless there are pools, process.
    folds
        The number of folds. A place is never split between two.
    blocks
        Cut the coordinates, or else each input, into this many strips, and hold out whole blocks.
    groups
        A column, such as the household, whose rows stay together.
    fold_column
        A column with folds of your own.
    output
        Also write the held-out predictions here, a row for each row and model.
    level
        The level of the intervals for held-out counts.
    """
    import numpy as np

    from probsurf.checking.diagnostics import compare
    from probsurf.io.tables.sql import workspace
    from probsurf.io.tables.writing import TableWriter, apart_from, check_output

    check_output(output, [data])
    model = model or (("calibrated",) if columns.exposure else ("calibrated", "process"))
    labels = [name for name in (groups, fold_column) if name]
    with (
        workspace() as work,
        _prepared(data, columns, model, settings, reading, labels) as (models, arguments, rows, _),
    ):
        writer = TableWriter(work, output)
        own = {"groups": rows.values.get(groups or ""), "folds": rows.values.get(fold_column or "")}
        checks = compare(
            models,
            *arguments,
            n_splits=folds,
            blocks=blocks,
            level=level,
            random_state=settings.seed or 0,
            **own,
        )
        print(checks)
        if output is not None:
            for name, each in checks.items():
                held_out = apart_from(each.held_out, ["model"])
                writer.append({"model": np.full(len(held_out["fold"]), name)} | held_out)
            writer.finish()
