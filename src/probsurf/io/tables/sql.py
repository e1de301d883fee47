"""DuckDB, confined to a scratch folder, and the quoting that keeps users' text from becoming SQL."""

import glob
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from probsurf.runtime.threads import thread_count


@dataclass(frozen=True)
class Workspace:
    """A connection, and a private folder that is removed with it."""

    db: duckdb.DuckDBPyConnection
    folder: Path


@contextmanager
def workspace() -> Iterator[Workspace]:
    """Yield a workspace. It never fetches an extension, and times without a zone are UTC."""
    with tempfile.TemporaryDirectory(prefix="probsurf-") as folder:
        config = {"threads": thread_count(), "temp_directory": folder, "autoinstall_known_extensions": False}
        with duckdb.connect(config=config) as db:  # type: ignore[arg-type]
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield Workspace(db, Path(folder))


def literal(value: object) -> str:
    """Return text as SQL."""
    return "'" + str(value).replace("'", "''") + "'"


def file_literal(path: Path) -> str:
    """Return one file's path as SQL, for a reader that would take it as a pattern."""
    return literal(glob.escape(str(path.resolve())))
