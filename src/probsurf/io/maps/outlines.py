"""Regions' outlines, and the share of each cell of a grid that lies inside them."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.labels import coded
from probsurf.estimators.training import LON_LAT
from probsurf.io.maps.grids import Grid, Window, shape_of
from probsurf.io.maps.systems import library, moved, read_crs, turn_of
from probsurf.io.tables.header import position
from probsurf.io.tables.writing import StrPath, apart_from
from probsurf.runtime.atomic import replacing

_READ = (".gpkg", ".geojson", ".json", ".shp")
WRITTEN = (".gpkg", ".geojson")
_SEGMENTS = 64  # across an outline, at least, so that a straight border bends as it should in another system
_COLLECTION = 7  # shapely's code of a geometry collection
_RESERVED = ("fid", "geom")  # a GeoPackage's own columns


def _layer_of(path: Path, by: str | None, layer: str | None) -> str:
    """Return the one layer of polygons that has the attribute."""
    pyogrio = library("pyogrio")
    layers = [
        name
        for name, kind in pyogrio.list_layers(path)
        if kind and "Point" not in kind and "Line" not in kind
    ]
    found = [name for name in layers if layer in (None, name)]
    if by and len(found) > 1:
        found = [
            name
            for name in found
            if by.casefold() in map(str.casefold, pyogrio.read_info(path, name)["fields"])
        ]
    if len(found) != 1:
        advice = f"Name one of {layers}, as in {path.name}:{layers[0]}." if layers else "It has none."
        raise ValueError(f"One layer of polygons is needed from {path.name}. {advice}")
    return str(found[0])


def file_of(source: Any) -> Path | None:
    """Return the file that outlines come from, without any layer's name, or None if they are in memory."""
    if not isinstance(source, str | os.PathLike):
        return None
    return path if (path := Path(source)).exists() else path.with_name(path.name.split(":")[0])


def _polygons(shapes: Array) -> Array:
    """Return the shapes without the stray lines and points that clipping leaves in collections."""
    shapely, shapes = library("shapely"), shapes.copy()
    for k in np.flatnonzero(shapely.get_type_id(shapes) == _COLLECTION):
        parts = shapely.get_parts(shapes[k])
        shapes[k] = shapely.union_all(shapely.make_valid(parts[shapely.get_dimensions(parts) == 2]))
    if not (shapely.area(shapes) > 0).any() or np.isin(shapely.get_dimensions(shapes), (0, 1)).any():
        raise ValueError("Outlines must be polygons, but these have points, lines or nothing.")
    return shapes


def _read_file(path: Path, layer: str | None, by: str | None) -> tuple[Array, Any, Any]:
    if path.suffix.lower() not in _READ:
        raise ValueError(f"Outlines come as .gpkg, .geojson or .shp, not as {path.name}.")
    path, pyogrio = path.resolve(strict=True), library("pyogrio")
    try:
        about, _, shapes, fields = library("pyogrio.raw").read(
            path, layer=_layer_of(path, by, layer), force_2d=True
        )
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise ValueError(f"Cannot read outlines from {path.name}: {error}") from None
    labels = fields[position(list(about["fields"]), by, path.name)] if by else None
    return library("shapely").from_wkb(shapes), labels, about["crs"]


@dataclass(frozen=True)
class Outlines:
    """A shapely polygon for each of the `names`, in a `crs`, and the file that they came from."""

    names: Array
    shapes: Array
    crs: str | None
    path: Path | None = None

    @classmethod
    def read(cls, source: Any, by: str | None = None) -> "Outlines":
        """Read a file or a GeoDataFrame. Features that share the attribute `by`, or else all, are joined."""
        shapely = library("shapely")
        if path := file_of(source):
            shapes, labels, crs = _read_file(path, Path(source).name[len(path.name) + 1 :] or None, by)
        elif hasattr(source, "geometry"):
            columns = list(map(str, getattr(source, "columns", ())))
            labels = source.iloc[:, position(columns, by, "The outlines' table")] if by else None
            shapes, crs = np.array(source.geometry), source.crs
        else:
            raise ValueError(
                f"Outlines must be a file's path or a GeoDataFrame, not a {type(source).__name__}."
            )
        shapes = _polygons(shapes)
        names, group = (
            (np.array(["all"]), np.zeros(len(shapes), int))
            if labels is None
            else coded(labels, f"The attribute {by!r}", len(shapes))
        )
        order = np.argsort(group, kind="stable")
        parts = np.split(
            shapely.make_valid(shapes[order], method="structure", keep_collapsed=False),
            np.flatnonzero(np.diff(group[order])) + 1,
        )
        joined = [each[0] if len(each) == 1 and each[0] else shapely.union_all(each) for each in parts]
        return cls(names, np.array(joined), read_crs(crs), path)

    def to(self, crs: str | None) -> "Outlines":
        """Return the outlines in another system. Those with none are taken to be in it already."""
        if self.crs is None or crs in (None, self.crs):
            return replace(self, crs=self.crs or crs)
        shapely = library("shapely")
        west, south, east, north = np.nan_to_num(shapely.bounds(self.shapes)).T
        fine = shapely.segmentize(self.shapes, np.hypot(east - west, north - south) / _SEGMENTS + 1e-12)
        shapes = shapely.transform(fine, lambda points: moved(points, self.crs, crs))
        if np.isnan(shapely.get_coordinates(shapes)).any():
            raise ValueError(
                "Some outlines lie off the earth in their own coordinate system. Is it the right one?"
            )
        if (turn := turn_of(crs)) and not turn_of(self.crs):  # an outline goes on across the date line

            def unwrapped(points: Array) -> Array:
                return np.column_stack([np.unwrap(points[:, 0], period=turn), points[:, 1]])

            shapes = np.array([shapely.transform(each, unwrapped) for each in shapes])
        return replace(self, shapes=shapes, crs=crs)

    def around(self, east: float) -> "Outlines":
        """Return the outlines with each polygon moved by whole turns of longitude, to lie nearest to one."""
        if not (turn := turn_of(self.crs)):
            return self
        shapely = library("shapely")
        polygons, regions = shapely.get_parts(self.shapes, return_index=True)
        turns = np.nan_to_num(np.rint((east - shapely.bounds(polygons)[:, ::2].mean(axis=1)) / turn))
        shifts = np.outer(turns.repeat(shapely.get_num_coordinates(polygons)), [turn, 0])
        polygons = shapely.transform(polygons, lambda points: points + shifts)
        return replace(self, shapes=shapely.multipolygons(polygons, indices=regions, out=self.shapes.copy()))

    def _cut_at_date_line(self) -> Array:
        shapely, shapes = library("shapely"), self.to(LON_LAT).shapes.copy()
        for k in np.flatnonzero(np.abs(shapely.bounds(shapes)[:, ::2]).max(axis=1) > 180):
            copies = [
                shapely.transform(shapes[k], lambda points, by=by: points + np.array([by, 0]))
                for by in (-360, 0, 360)
            ]
            shapes[k] = shapely.union_all(shapely.clip_by_rect(copies, -180, -90, 180, 90))
        return np.asarray(shapely.orient_polygons(shapes))

    @property
    def box(self) -> Array:
        """West and east, and then south and north."""
        return np.reshape(library("shapely").total_bounds(self.shapes), (2, 2)).T

    def rings(self, tolerance: float) -> list[list[Array]]:
        """Return each region's closed curves for drawing, with holes turning the other way."""
        shapely = library("shapely")
        simple = shapely.orient_polygons(shapely.simplify(self.shapes, tolerance))
        return [
            list(map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(each)))) for each in simple
        ]

    def write(self, output: StrPath, columns: Mapping[str, Array]) -> None:
        """Write a GeoPackage in the outlines' own system, or GeoJSON in longitude and latitude."""
        with replacing(output) as draft:
            is_json = Path(output).suffix.lower() == ".geojson"
            draft.write_bytes(self._geojson(columns) if is_json else self._geopackage(columns, draft.stem))

    def _geojson(self, columns: Mapping[str, Array]) -> bytes:
        if self.crs is None:
            raise ValueError(
                "GeoJSON needs degrees, but the outlines have no coordinate system. Write a .gpkg."
            )
        text = json.dumps([each.tolist() for each in columns.values()], default=str)
        cells = json.loads(text, parse_constant=lambda _: None)  # JSON has no NaN
        features = [
            {
                "type": "Feature",
                "geometry": shape.__geo_interface__,
                "properties": dict(zip(columns, row, strict=True)),
            }
            for shape, *row in zip(self._cut_at_date_line(), *cells, strict=True)
        ]
        return json.dumps({"type": "FeatureCollection", "features": features}).encode()

    def _geopackage(self, columns: Mapping[str, Array], layer: str) -> bytes:
        """Return the file's bytes. It is made in memory, because GDAL only logs a failure while it closes one."""
        key, *others = columns
        names = [*apart_from({key: columns[key]}, [*_RESERVED, *others]), *others]
        fields = [each.astype(object) if each.dtype.kind == "U" else each for each in columns.values()]
        file, geometry = BytesIO(), library("shapely").to_wkb(self.shapes)
        options = {"driver": "GPKG", "geometry_type": "MultiPolygon", "promote_to_multi": True}
        library("pyogrio.raw").write(file, geometry, fields, names, layer=layer, crs=self.crs, **options)
        return file.getvalue()


@dataclass(frozen=True)
class Overlay:
    """Outlines laid on a grid."""

    outlines: Outlines
    grid: Grid

    @property
    def _shifts(self) -> list[float]:
        """How far east each copy of the outlines lies, as a grid's longitudes may run from 0 to 360."""
        return [0, -turn, turn] if (turn := turn_of(self.grid.crs)) else [0]

    @cached_property
    def _tree(self) -> tuple[Any, Array]:
        """The polygons, with x in columns and y in negated rows, and the region of each."""
        shapely = library("shapely")
        polygons, regions = shapely.get_parts(self.outlines.to(self.grid.crs).shapes, return_index=True)
        copies = [
            shapely.transform(
                polygons,
                lambda points, shift=shift: self.grid.positions(points + np.array([shift, 0])) * [1, -1],
            )
            for shift in self._shifts
        ]
        return shapely.STRtree(np.concatenate(copies)), np.tile(regions, len(self._shifts))

    @cached_property
    def areas(self) -> Array:
        """Each region's area in cells, on the grid or off it."""
        tree, regions = self._tree
        areas = np.bincount(regions, library("shapely").area(tree.geometries), len(self.outlines.names))
        return areas / len(self._shifts)

    def shares(self, window: Window) -> Iterator[tuple[int, Array, Array]]:
        """Yield a region, some cells of the window that it overlaps, numbered row by row, and its share of each."""
        shapely, (tree, regions), (rows, columns) = library("shapely"), self._tree, window
        edges = columns.start, -rows.stop, columns.stop, -rows.start
        near = np.sort(tree.query(shapely.box(*edges)))
        clipped = shapely.clip_by_rect(tree.geometries[near], *np.add(edges, [-1, -1, 1, 1]))
        near, clipped = near[kept := shapely.area(clipped) > 0], clipped[kept]
        if not len(near):
            return
        blank = np.zeros(shape_of(window), np.float32)
        features = [
            {"type": "Feature", "properties": {}, "geometry": each.__geo_interface__} for each in clipped
        ]
        cells = library("exactextract.raster").NumPyRasterSource(blank, *edges)
        found = library("exactextract").exact_extract(cells, features, ["cell_id", "coverage"])
        for region, feature in zip(regions[near].tolist(), found, strict=True):
            if len((own := feature["properties"])["cell_id"]):
                yield region, own["cell_id"], own["coverage"]

    def touches(self, window: Window) -> Array:
        """Say which cells of a window any region overlaps."""
        found = np.zeros(shape_of(window), bool).ravel()
        for _, cells, _ in self.shares(window):
            found[cells] = True
        return found
