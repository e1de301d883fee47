"""The model file: a NumPy archive of plain arrays, with one JSON header. Nothing in it is executed."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from probsurf import __version__
from probsurf.data.checks import Array
from probsurf.data.space import Periodic
from probsurf.runtime.atomic import replacing

FORMAT, VERSION = "probsurf model", 1


class ModelFileError(ValueError):
    """A file that is not a model, is damaged, or comes from a newer release."""


class OwnFunction:
    """Stands for a user's function, which a file does not hold."""


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    """Return `value` as JSON data, with its arrays moved to `arrays`. Every JSON object is a tag."""
    match value:
        case np.generic() if value.dtype.kind in "biufU":
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, arrays) for item in value]
        case tuple():
            return {"tuple": _encode(list(value), arrays)}
        case Mapping():
            return {"map": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
        case Periodic():
            return {"periodic": float(value.period)}
        case np.random.Generator() | np.random.RandomState():
            return None  # its state has moved on, so it could not repeat the fit in any case
        case np.ndarray() if value.dtype == object:
            return {"objects": _encode(value.tolist(), arrays)}
        case _ if callable(value):
            return {"function": None}
        case _ if hasattr(value, "__array__") or isinstance(value, range):
            if (array := np.asarray(value)).dtype == object:
                return _encode(array, arrays)
            arrays[name := f"array{len(arrays)}"] = array
            return {"array": name}
    raise ValueError(f"Cannot save {value!r}: labels and settings must be text, numbers or booleans.")


def _decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"map": pairs}:
            return dict(_decode(pairs, arrays))
        case {"periodic": period}:
            return Periodic(period)
        case {"objects": items}:
            return np.array(_decode(items, arrays), dtype=object)
        case {"function": _}:
            return OwnFunction()
        case {"array": name}:
            return arrays[name]
    return value


def write(path: str | os.PathLike[str], content: Mapping[str, Any]) -> None:
    """Write nested settings and arrays to one file, atomically."""
    arrays: dict[str, Any] = {}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "content": _encode(content, arrays),
    }
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return what `write` was given."""
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not a probsurf model file.")
        file.seek(0)
        try:
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].tobytes()) if "header" in archive else {}
                if not isinstance(header, dict) or header.get("format") != FORMAT:
                    raise ModelFileError(f"{path} is not a probsurf model file.")
                if header["version"] > VERSION:
                    raise ModelFileError(
                        f"{path} has format version {header['version']}, from a newer probsurf "
                        f"({header['written_by']}). This one reads up to version {VERSION}: upgrade it."
                    )
                return _decode(header["content"], archive)
        except ModelFileError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
        ) as error:
            raise ModelFileError(f"{path} is damaged, or is not a probsurf model file: {error}") from error
