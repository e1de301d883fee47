"""Averages over 1,000 regions and 5 million cells, beside predicting that raster. Each is a process of its own."""

import contextlib
import tempfile
from pathlib import Path

from harness import duration, header, in_new_process, installed, row

import numpy as np
import pandas as pd
from scipy.special import expit

SIDE, N_REGIONS, N_SITES = 2237, 1000, 1500


def prepare():
    import rasterio
    import shapely
    from command_line import quietly

    from probsurf.io.maps.outlines import Outlines

    def rain(lon, lat):
        return np.sin(2 * lon) * np.cos(3 * lat)

    rng, (rows, columns) = np.random.default_rng(0), np.indices((SIDE, SIDE)) * (10 / SIDE)
    transform = rasterio.Affine(10 / SIDE, 0, 0, 0, -10 / SIDE, 10)
    for name, values in ("rain", rain(columns, 10 - rows)), ("people", rng.lognormal(0, 1.5, rows.shape)):
        with rasterio.open(
            f"{name}.tif", "w", "GTiff", SIDE, SIDE, 1, "EPSG:4326", transform, "float32", tiled=True
        ) as raster:
            raster.write(values, 1)
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(10 * rng.random((N_REGIONS, 2)))))
    shapes = shapely.segmentize(shapely.intersection(cells, shapely.box(0, 0, 10, 10)), 0.005)
    Outlines(np.arange(N_REGIONS), shapes, "EPSG:4326").write("regions.gpkg", {"name": np.arange(N_REGIONS)})
    lon, lat = rng.uniform(0, 9.99, (2, N_SITES))
    field = np.cos(np.c_[lon, lat] @ rng.standard_t(2, (2, 200)) + rng.uniform(0, 7, 200)).sum(axis=1) / 12
    pd.DataFrame(
        {"lon": lon, "lat": lat, "n": 30, "y": rng.binomial(30, expit(field + rain(lon, lat) - 1))}
    ).to_csv("sites.csv")
    quietly(
        "fit sites.csv --inputs lon,lat,rain --sphere lon,lat --raster rain=rain.tif --successes y --trials n -o m"
    )
    quietly("average m --at rain=0 --regions regions.gpkg --draws 2 -o warm.csv")


if __name__ == "__main__" and installed("exactextract"):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepare()
        header("Work", "Time", "Peak memory")
        for label, command in {
            "Predict the raster": "predict m --raster rain=rain.tif -o map.tif",
            "Average, with 500 draws": "average m --raster rain=rain.tif --regions regions.gpkg --by name "
            "--weights people.tif --draws 500 -o out.csv",
        }.items():
            seconds, peak = in_new_process("command_line", f"time_command({str(Path.cwd())!r}, {command!r})")
            row(label, duration(seconds), f"{peak:.0f} MB")
