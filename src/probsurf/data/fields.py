"""Checks of what a model file holds. Compiled loops trust shapes and indices, so these are checked on loading."""

import math
from typing import Any

import numpy as np

from probsurf.data.checks import Array, show

_KINDS = {"f": "floats", "i": "signed integers", "u": "unsigned integers", "b": "booleans"}
POSITIVE = math.ulp(0)  # as `low`, this refuses 0


class FieldError(ValueError):
    """A stored field that no fit could have given. `probsurf.load` turns it into a `ModelFileError`."""


def expect(good: Any, name: str, problem: str) -> None:
    """Refuse the field `name` unless all of `good` is true."""
    if not np.all(good):
        raise FieldError(f"{name} {problem}.")


def checked_array(
    value: Any,
    name: str,
    shape: tuple[int | None, ...],
    kinds: str = "f",
    *,
    low: float = -math.inf,
    high: float = math.inf,
) -> Array:
    """Return `value` if it is an array of this shape, with finite values from `low` to `high`.

    None in `shape` allows any length. `kinds` lists the NumPy kinds allowed, such as "iu" for indices.

    Examples
    --------
    >>> checked_array(np.array([0, 7]), "parents", (None,), "iu", low=0, high=1)
    Traceback (most recent call last):
    probsurf.data.fields.FieldError: parents has 7, but must be at most 1.
    """
    expect(isinstance(value, np.ndarray), name, f"must be an array, not a {type(value).__name__}")
    fits = value.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, value.shape, strict=True))
    expect(fits, name, f"has shape {value.shape}, but must have {str(shape).replace('None', 'any')}")
    allowed = " or ".join(_KINDS[kind] for kind in kinds)
    expect(value.dtype.kind in kinds, name, f"has type {value.dtype}, but must hold {allowed}")
    for end in (value.min(), value.max()) if value.size else ():
        checked_number(end.item(), name, low=low, high=high)
    return value


def checked_number(
    value: Any, name: str, *, low: float = -math.inf, high: float = math.inf, whole: bool = False
) -> Any:
    """Return `value` if it is a finite number from `low` to `high`, and an integer if `whole`."""
    found, kind = f"has {show(value)}, but must be", "a whole number" if whole else "a number"
    expect(isinstance(value, int if whole else int | float), name, f"{found} {kind}")
    expect(abs(value) < math.inf, name, f"{found} finite")
    expect(value >= low, name, f"{found} {'positive' if low == POSITIVE else f'at least {show(low)}'}")
    expect(value <= high, name, f"{found} at most {show(high)}")
    return value
