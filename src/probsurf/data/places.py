"""Which inputs are a place on the ground."""

import re
from collections.abc import Sequence

import numpy as np

from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.space import Part

# The last two are GBIF's and the DHS's spellings.
_DEGREES = (
    r"(gps.?)?(lon|long|lng|longitude)(.?(dd|deg))?|decimal.?longitude|longnum",
    r"(gps.?)?(lat|latitude)(.?(dd|deg))?|decimal.?latitude|latnum",
)
_PLANAR = (r"(utm.?)?(x|easting)", r"(utm.?)?(y|northing)")
_FAR = 0.25  # of the other sites' diagonal
_FEWEST_OTHERS = 10  # sites, which show where the survey is


def named_coordinates(names: Sequence[str], *, in_degrees: bool = False) -> list[int]:
    """Return the positions of two columns named as east and north coordinates are, or nothing."""
    for pair in [_DEGREES] if in_degrees else [_DEGREES, _PLANAR]:
        east, north = (
            [j for j, name in enumerate(names) if re.fullmatch(each, name.casefold())] for each in pair
        )
        if len(east) == len(north) == 1:
            return east + north
    return []


def are_degrees(names: Sequence[str], points: Array) -> bool:
    """Say whether east and north columns are named as a longitude and a latitude, and could be those."""
    return named_coordinates(names, in_degrees=True) == [0, 1] and bool((np.abs(points) <= [360, 90]).all())


def place_columns(parts: Sequence[Part], names: Sequence[str]) -> list[int]:
    """Return the east and north inputs, known by their space or their names, or nothing."""
    declared = next((list(part.columns[:2]) for part in parts if len(part.columns) > 1), [])
    named = named_coordinates(names)
    # Where both mean the same columns, the names say which of them is east.
    return named if not declared or set(named) == set(declared) else declared


def unlocated(sites: Array) -> Array:
    """Say which ``(n, 2)`` sites are at exactly (0, 0) and far from all others: the usual mark of no position."""
    is_zero = ~sites.any(axis=1)
    if not is_zero.any():
        return np.zeros(len(sites), bool)
    others = sites[~is_zero]
    if len(np.unique(others[:: len(sites) // 1000 + 1], axis=0)) < _FEWEST_OTHERS:
        return np.zeros(len(sites), bool)
    box = extremes(others)
    is_outside = (box[:, 0] * box[:, 1] > 0).any()
    is_far = is_outside and np.hypot(*others.T).min() > _FAR * np.hypot(*np.diff(box)[:, 0])
    return np.asarray(is_zero & is_far)
