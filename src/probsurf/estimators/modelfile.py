"""The model file: a NumPy archive of plain arrays, with one JSON header. Nothing in it is executed."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from probsurf import __version__
from probsurf.data.checks import Array
from probsurf.data.fields import FieldError, expect
from probsurf.data.inputs import Inputs
from probsurf.data.space import Part, Periodic, Space
from probsurf.estimators.formula import Linear
from probsurf.estimators.migration import migrate
from probsurf.latent import stored
from probsurf.partition.sampling import Run
from probsurf.runtime.atomic import replacing
from probsurf.sums.lattice import Lattice

FORMAT, VERSION = "probsurf model", 2

# The only dataclasses that a file may hold. Their names, and their fields' names, are part of the format.
DATACLASSES: dict[str, type] = {
    kind.__name__: kind for kind in (Inputs, Lattice, Linear, Part, Run, Space, *stored.CLASSES)
}


class ModelFileError(ValueError):
    """A file that is not a model, is damaged, or comes from a newer release."""


class OwnFunction:
    """Stands for a user's function, which a file does not hold."""


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind) if field.init]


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
        case np.ndarray() if value.dtype.kind in "OT":
            return {"objects": _encode(value.tolist(), arrays)}
        case _ if DATACLASSES.get(type(value).__name__) is type(value):
            named = {name: _encode(getattr(value, name), arrays) for name in _field_names(type(value))}
            return {"dataclass": type(value).__name__, "fields": named}
        case _ if is_dataclass(value) and type(value).__module__.startswith("probsurf."):
            # Some are callable, and must not pass for a user's function.
            raise TypeError(f"Cannot save a {type(value).__name__}: it is not in modelfile.DATACLASSES.")
        case _ if callable(value):
            return {"function": None}
        case _ if hasattr(value, "__array__") or isinstance(value, range):
            if (array := np.asarray(value)).dtype == object:
                return _encode(array, arrays)
            arrays[name := f"array{len(arrays)}"] = array
            return {"array": name, "shape": array.shape, "kind": array.dtype.kind}
    raise ValueError(f"Cannot save {value!r}: labels and settings must be text, numbers or booleans.")


def _decode(value: Any, arrays: Mapping[str, Array], where: str) -> Any:
    """Undo `_encode`. `where` names the field, for messages."""
    match value:
        case list():
            return [_decode(item, arrays, f"{where}[{k}]") for k, item in enumerate(value)]
        case {"tuple": items}:
            return tuple(_decode(items, arrays, where))
        case {"map": pairs}:
            return {
                _decode(key, arrays, where): _decode(item, arrays, f"{where}.{key}".removeprefix("."))
                for key, item in pairs
            }
        case {"dataclass": name, "fields": named}:
            return _decode_dataclass(name, named, arrays, where)
        case {"periodic": period}:
            return Periodic(period)
        case {"objects": items}:
            return np.array(_decode(items, arrays, where), dtype=object)
        case {"function": _}:
            return OwnFunction()
        case {"array": name}:
            expect(name in arrays, where, "is missing")
            return _as_written(arrays[name], value, where)
    return value


def _decode_dataclass(name: str, named: dict[str, Any], arrays: Mapping[str, Array], where: str) -> Any:
    expect(name in DATACLASSES, where, f"is a {name}, which a model file cannot hold")
    wanted = set(_field_names(DATACLASSES[name]))
    for field in sorted(wanted ^ set(named)):
        raise FieldError(f"{where}.{field} is {'missing' if field in wanted else f'not a field of {name}'}.")
    values = {field: _decode(item, arrays, f"{where}.{field}") for field, item in named.items()}
    try:
        return DATACLASSES[name](**values)
    except ValueError as error:
        raise FieldError(f"in {where}, {error}") from error


def _as_written(array: Array, tag: dict[str, Any], where: str) -> Array:
    """Return an array that is finite, and of the shape and kind in its tag. Format 1 recorded neither."""
    shape, kind = tuple(tag.get("shape", array.shape)), tag.get("kind", array.dtype.kind)
    expect(array.shape == shape, where, f"has shape {array.shape}, but was written with {shape}")
    expect(array.dtype.kind == kind, where, f"has type {array.dtype}, but was written with another")
    expect(kind != "f" or np.isfinite(array), where, "has a value that is NaN or infinite")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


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
    """Return what `write` was given, in the present format."""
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
                return migrate(_decode(header["content"], archive, ""), header["version"])
        except ModelFileError:
            raise
        except FieldError as error:
            raise ModelFileError(f"{path} is damaged: {error}") from error
        except (
            zipfile.BadZipFile,
            zlib.error,
            AttributeError,
            EOFError,
            OSError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
        ) as error:
            raise ModelFileError(f"{path} is damaged, or is not a probsurf model file: {error}") from error
