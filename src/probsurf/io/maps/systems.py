"""Coordinate reference systems. None stands for coordinates of no known system, which are never moved."""

from functools import lru_cache
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.estimators.training import LON_LAT
from probsurf.runtime.extras import extra

# Of a coordinate's size; a point that comes back further off than this is not on the earth.
_ROUND_TRIP = 1e-5
_PROBE_STEP = 97  # points between those tested; a prime, so that they fall in many columns of a grid


def library(module: str) -> Any:
    """Import one of the libraries for maps."""
    return extra(module, "raster", "Reading and writing maps")


def read_crs(crs: Any) -> str | None:
    """Return a coordinate system, given in any usual form, as its EPSG code or its WKT."""
    if crs is None or crs == "" or (isinstance(crs, str) and crs == LON_LAT):
        return crs or None
    pyproj = library("pyproj")
    try:
        system = pyproj.CRS(f"EPSG:{crs}" if str(crs).isdigit() else crs)
    except pyproj.exceptions.CRSError:
        raise ValueError(f"crs must name a coordinate system, as EPSG:32633 does; not {crs!r}.") from None
    if not (system.is_projected or system.is_geographic):
        return None
    code = system.to_epsg(100)
    return f"EPSG:{code}" if code else str(system.to_wkt())


@lru_cache(32)
def turn_of(crs: str | None) -> float:
    """Return how much a longitude grows around the earth, such as 360, or 0 if the system has none."""
    if crs is None or crs == LON_LAT:
        return 360.0 * bool(crs)
    system = library("pyproj").CRS(crs)
    return (
        float(np.round(2 * np.pi / system.axis_info[0].unit_conversion_factor, 6))
        if system.is_geographic
        else 0.0
    )


@lru_cache(32)
def _transformer(source: str, target: str) -> Any:
    return library("pyproj").Transformer.from_crs(source, target, always_xy=True)


def moved(points: Array, source: str | None, target: str | None) -> Array:
    """Return ``(n, 2)`` east and north coordinates in another system. Those that are off the earth become NaN."""
    if source is None or target is None or source == target or not len(points):
        return points
    there = np.column_stack(_transformer(source, target).transform(*points.T.copy()))
    is_lost = ~np.isfinite(there).all(axis=1)
    if not turn_of(source):  # some projections wrap around instead of failing. A few points tell if any do.

        def strays(rows: Any) -> Array:
            back = np.column_stack(_transformer(target, source).transform(*there[rows].T.copy()))
            return np.asarray(
                ~(
                    np.abs(back - points[rows]).max(axis=1)
                    <= _ROUND_TRIP * (1e5 + np.abs(points[rows]).max(axis=1))
                )
            )

        probes = np.concatenate(
            [points.argmin(axis=0), points.argmax(axis=0), [0, -1], np.arange(0, len(points), _PROBE_STEP)]
        )
        is_lost |= strays(slice(None)) if strays(probes).any() else False
    there[is_lost] = np.nan
    return there


def around(points: Array, crs: str | None, east: float) -> Array:
    """Return points with any longitudes moved by whole turns, to lie nearest to one."""
    if turn := turn_of(crs):
        return np.column_stack(
            [points[:, 0] - turn * np.floor((points[:, 0] - east) / turn + 0.5), points[:, 1]]
        )
    return points


def ground_areas(points: Array, crs: str | None) -> Array:
    """Return the area on the ground of a small square of coordinates at each point, short of a factor."""
    if turn := turn_of(crs):
        return np.cos(points[:, 1] * (2 * np.pi / turn)).clip(0)
    if crs is None:
        return np.ones(len(points))
    projection = library("pyproj").Proj(crs)
    scales = projection.get_factors(*projection(*points.T.copy(), inverse=True)).areal_scale
    return np.asarray(np.nan_to_num(1 / scales))


def check_fits(crs: str | None, is_sphere: bool) -> None:
    """Refuse a system that a sphere's longitudes and latitudes could not be in."""
    if is_sphere and crs is not None and turn_of(crs) != 360:
        raise ValueError(
            "A sphere is in degrees, but this crs is projected, or in another unit. For metres, use a plane."
        )
