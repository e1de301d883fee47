"""fit and predict with --scheduler. Each worker reads its pieces of the files as the usual reader does."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.cli.arguments import say
from probsurf.cli.building import build
from probsurf.cli.options import Columns, Kind, Settings
from probsurf.cli.roles import Roles
from probsurf.data.checks import Array
from probsurf.estimators.published import NEEDS_ITS_ROWS
from probsurf.io.maps.overlap import Overlap
from probsurf.io.maps.results import geojson_coordinates
from probsurf.io.maps.wanted import Wanted
from probsurf.io.tables.labels import labels
from probsurf.io.tables.parquet import PARQUET, concatenated, open_parquet, pieces
from probsurf.io.tables.reading import Reading
from probsurf.io.tables.rows import Column, Rows, columns_of
from probsurf.io.tables.source import Piece
from probsurf.io.tables.sql import Workspace, workspace
from probsurf.io.tables.table import NoRowError, read_table
from probsurf.io.tables.writing import TableWriter, check_output
from probsurf.runtime.extras import extra
from probsurf.runtime.threads import blocks, use_threads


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


def _pieces(pattern: Path | None, output: Path | None) -> list[Piece]:
    if pattern is None:
        raise ValueError("--scheduler takes a pattern of Parquet files.")
    root = Path(pattern.anchor)
    found = sorted(
        pattern.glob("*.parquet") if pattern.is_dir() else root.glob(str(pattern.relative_to(root)))
    )
    if not found or any(path.suffix.lower() not in PARQUET for path in found):
        raise ValueError(
            f"--scheduler reads Parquet files, and {pattern} matches {'others' if found else 'none'}."
        )
    check_output(output, found)
    if not (parts := [piece for path in found for piece in pieces(path.resolve())]):
        raise ValueError(f"{pattern} has no rows.")
    return parts


@contextmanager
def _opened(
    piece: Piece, columns: Sequence[Column], reading: Reading
) -> Iterator[tuple[Rows | None, Workspace]]:
    """Yield a piece's rows, or None if all have a missing value. It takes one thread, as a worker's task should."""
    with use_threads(1), workspace() as work:
        try:
            rows = read_table(piece, columns, replace(reading, last_row="data"), work)
        except NoRowError:
            rows = None
        yield rows, work


@dataclass(frozen=True)
class _Read:
    """A piece, its number of complete rows, and the `Rows.conventions` that it was read by."""

    piece: Piece
    n_kept: int
    conventions: dict[str, str]

    @classmethod
    def of(cls, piece: Piece, rows: Rows | None) -> "_Read":
        return cls(piece, 0, {}) if rows is None else cls(piece, int(rows.kept.sum()), rows.conventions)


def _check_together(reads: Sequence[_Read]) -> None:
    """Refuse pieces that would be refused as one table, and say how many rows were left out."""
    first: dict[str, _Read] = {}
    for read in reads:
        for name, convention in read.conventions.items():
            if (other := first.setdefault(name, read)).conventions[name] != convention:
                raise ValueError(
                    f"The column {name!r} has {other.conventions[name]} in {other.piece}, but {convention} in "
                    f"{read.piece}. Write them alike."
                )
    n_kept, n_rows = sum(read.n_kept for read in reads), sum(len(read.piece.rows) for read in reads)
    if not n_kept:
        raise ValueError("The files have no complete row.")
    if n_kept < n_rows:
        say(f"Left out {n_rows - n_kept:,} of {n_rows:,} rows, which have a missing value.")


def _content(values: Array) -> Counter[Any] | str:
    if values.dtype == object:
        return Counter({str(label): count for label, count in Counter(values.tolist()).items()})
    return "time" if values.dtype.kind == "M" else "number"


def _survey(piece: Piece, columns: Sequence[Column], reading: Reading) -> tuple[_Read, dict[str, Any]]:
    """Return how a piece was read, and for each column the count of each label or else its kind."""
    with _opened(piece, columns, reading) as (rows, _):
        contents = {} if rows is None else {name: _content(values) for name, values in rows.values.items()}
        return _Read.of(piece, rows), contents


def _settled(column: Column, found: list[Any], reading: Reading) -> tuple[Column, Counter[Any]]:
    """Return the column as every piece must read it, and the count of each of its labels."""
    if not any(isinstance(each, Counter) for each in found):
        return replace(column, kind=found[0] if column.kind == "any" else column.kind), Counter()
    if not all(isinstance(each, Counter) for each in found):
        raise ValueError(
            f"The column {column.name!r} is text in some files only. If it is, name it in --category."
        )
    spellings, seen = Counter[Any](), Counter[Any]()
    for each in found:
        spellings.update(each)
    merged = labels(np.array(list(spellings), object), column.known, reading.keep_case, spellings)[0]
    for label, count in zip(merged, spellings.values(), strict=True):
        seen[label] += count
    return Column(column.name, "label", sorted(seen)), seen


def _frame(piece: Piece, columns: Sequence[Column], reading: Reading) -> Any:
    import pandas as pd

    with _opened(piece, columns, reading) as (rows, _):
        assert rows is not None
        return pd.DataFrame({column.name: rows.values[column.name] for column in columns}).infer_objects()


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
    roles, parts = Roles(columns), _pieces(pattern, output)
    with _connected(scheduler) as client:
        surveys = client.gather(
            client.map(_survey, parts, columns=roles.columns(), reading=reading, pure=False)
        )
        _check_together([read for read, _ in surveys])
        parts = [read.piece for read, _ in surveys if read.n_kept]
        found = [contents for read, contents in surveys if read.n_kept]
        settled = {c.name: _settled(c, [each[c.name] for each in found], reading) for c in roles.columns()}
        model = build([kind], settings, roles, settled[roles.outcome[0]][1])[kind]
        if categories := {name: "category" for name in roles.inputs if settled[name][0].kind == "label"}:
            model.set_params(space=(model.space or {}) | categories)
        if kind == "process" and (len(roles.inputs) > 3 or categories):
            raise ValueError(NEEDS_ITS_ROWS)
        frame = partial(_frame, columns=[column for column, _ in settled.values()], reading=reading)
        table = extra("dask.dataframe", "dask", "--scheduler").from_map(
            lambda piece: frame(piece), parts, meta=frame(parts[0])[:0], enforce_metadata=False
        )
        model.fit(
            table[roles.inputs],
            table[roles.outcome if columns.counts else roles.outcome[0]],
            *(table[name] if name else None for name in (columns.trials, columns.weights)),
        )
        if kind == "process":  # even if its grid is looser than usual, that is what gets saved
            model.keep_grids_alone()
    return model


def _predict(
    piece: Piece, output: Path | None, model: Any, wanted: Wanted, reading: Reading
) -> tuple[_Read, Array, Overlap, list[dict[str, Array]]]:
    """Return how a piece was read, its complete rows, their range, and their results unless those go to `output`."""
    inputs, overlap = model.training_.inputs, Overlap(model.training_)
    with _opened(piece, columns_of(inputs), reading) as (rows, work):
        if rows is None:
            return _Read.of(piece, rows), np.zeros(len(piece.rows), bool), overlap, []
        with rows.blaming({"X": inputs.names}):
            x = model.encode(rows.table(inputs.names))
        results = [wanted.at(model, x[part]) for part in blocks(len(x), wanted.block_size(model))]
        if output is not None:
            writer = TableWriter(work, output)
            while results:
                writer.append(results.pop(0))
            writer.beside(rows)
            writer.finish()
        return _Read.of(piece, rows), rows.kept, overlap.add(x), results


def predict_on_cluster(
    model: Any,
    pattern: Path | None,
    output: Path | None,
    scheduler: str,
    wanted: dict[str, Any],
    reading: Reading,
    extrapolate: bool,
) -> None:
    """Write predictions for Parquet files: to one table, or to a new folder if the output has no suffix."""
    parts, folder = _pieces(pattern, output), None if output is None or output.suffix else output.resolve()
    if isinstance(wanted["trials"], str) or (folder and folder.exists()):
        raise ValueError("With --scheduler, --trials must be a number, and an output folder must be new.")
    with _connected(scheduler) as client, workspace() as work, ExitStack() as stack:
        writer, overlap = TableWriter(work, None if folder else output), Overlap(model.training_)
        reads, kept = [], []
        outputs: Sequence[Path | None] = [None] * len(parts)
        if not folder:
            files = dict.fromkeys(piece.path for piece in parts)
            whole = concatenated([open_parquet(path, work) for path in files], work.db)
        else:
            draft = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix=".probsurf-", dir=folder.parent)),
                "parts",
            )
            draft.mkdir()
            outputs = [draft / f"part{k:06}.parquet" for k in range(len(parts))]
        shared = {"model": client.scatter(model, hash=False), "wanted": Wanted(**wanted), "reading": reading}
        # Results that come back are taken a few at a time, lest they fill the workers' memory.
        for some in blocks(len(parts), len(parts) if folder else 2 * sum(client.nthreads().values())):
            for read, is_kept, seen, results in client.gather(
                client.map(_predict, parts[some], outputs[some], **shared, pure=False)
            ):
                reads.append(read)
                kept.append(is_kept)
                overlap.join(seen)
                for block in results:
                    writer.append(block)
        _check_together(reads)
        say(*overlap.notes(extrapolate))
        if folder:
            draft.rename(folder)
            return
        writer.beside(Rows(whole, {}, kept=np.concatenate(kept)))
        writer.finish(geojson_coordinates(model, writer.names))
