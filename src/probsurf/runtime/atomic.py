"""Files that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str], sidecars: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` only if the block ends without an error.

    `sidecars` are the endings of files that belong with it. The old ones go, and any that the block wrote come.
    """
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it exists, and is not a plain file.")
    with tempfile.TemporaryDirectory(prefix=".probsurf-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)  # a file that was private stays private
        draft.replace(target)
        for ending in sidecars:
            for place in {target, Path(path).absolute()}:  # a link has its own
                Path(f"{place}{ending}").unlink(missing_ok=True)
                if Path(f"{draft}{ending}").exists():
                    shutil.copyfile(f"{draft}{ending}", f"{place}{ending}")
