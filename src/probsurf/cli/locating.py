"""What a survey's sites are given from elsewhere: rasters' values, and a coordinate system."""

import numpy as np

from probsurf.cli.arguments import say
from probsurf.cli.roles import Roles
from probsurf.data.places import are_degrees, unlocated
from probsurf.estimators.training import LON_LAT
from probsurf.io.maps.grids import opened
from probsurf.io.maps.systems import check_fits, read_crs
from probsurf.io.tables.rows import Rows


def _left_out(rows: Rows, mask: np.ndarray, reason: str) -> None:
    say(f"Left out {mask.sum():,} of {len(mask):,} rows, {reason}: {rows.where(mask)}.")
    rows.drop(mask)


def locate_sites(roles: Roles, rows: Rows, drop_missing: bool) -> str | None:
    """Add each raster's values to the rows, and return the coordinate system to name for the model, if any."""
    names, crs, rasters = roles.place, read_crs(roles.options.crs), roles.rasters
    if not names or any(rows.values[name].dtype.kind != "f" for name in names):
        if crs or rasters:
            raise ValueError(
                "--raster and --crs need the sites' coordinates. Name them with --sphere or --plane."
            )
        return None

    def sites() -> np.ndarray:
        return np.column_stack([rows.values[name] for name in names])

    if (is_lost := unlocated(sites())).any():
        if drop_missing:
            _left_out(rows, is_lost, "which are at exactly (0, 0) and probably unlocated")
        else:
            say(
                f"Probably unlocated, at exactly (0, 0): {rows.where(is_lost)}. --drop-missing leaves such rows out."
            )
    check_fits(crs, in_degrees := bool(roles.options.sphere) or are_degrees(names, sites()))
    with opened(rasters) as layers:
        if not crs and not in_degrees and layers:
            if len(systems := {layer.grid.crs for layer in layers.values()}) > 1:
                raise ValueError(
                    "The rasters differ in coordinate system. Say which the sites are in, with --crs."
                )
            (crs,) = systems
        for name, layer in layers.items():
            rows.values[name] = values = layer.at(sites(), crs or (LON_LAT if in_degrees else None))
            if (is_missing := np.isnan(values)).all():
                raise ValueError(
                    f"{layer.name} has no data at any site. Are {names} east and north, and is --crs right?"
                )
            if is_missing.any() and not drop_missing:
                raise ValueError(
                    f"{layer.name} has no data at {is_missing.sum():,} of the sites: {rows.where(is_missing)}. "
                    "Use --drop-missing to leave such rows out."
                )
            if is_missing.any():
                _left_out(rows, is_missing, f"at which {layer.name} has no data")
    for name in set(rasters) & set(roles.categories):
        rows.values[name] = np.array([f"{value:.15g}" for value in rows.values[name]], dtype=object)
    return crs
