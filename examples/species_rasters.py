"""A species' range, from presence and absence, onto climate rasters.

Usage: python species_rasters.py [FILE NAME=RASTER ...], where FILE has the column y and one for each NAME.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import rasterio

from probsurf import CalibratedKernelProcess
from probsurf.io import predict_raster

if sys.argv[1:]:
    routes = pd.read_csv(sys.argv[1])
    rasters = dict(pair.split("=", 1) for pair in sys.argv[2:])
else:
    south, east = np.mgrid[0:1:200j, 0:1:300j]
    climate = {
        "warmth": 12 + 16 * south + 3 * np.sin(9 * east),
        "rain": 200 + 700 * east + 150 * np.cos(7 * south),
    }
    rasters = {name: f"{name}.tif" for name in climate}
    for name, values in climate.items():
        transform = rasterio.Affine(0.1, 0, -100, 0, -0.1, 55)
        with rasterio.open(
            rasters[name], "w", "GTiff", 300, 200, 1, "EPSG:4326", transform, "float32", np.nan
        ) as raster:
            raster.write(np.where(np.hypot(south - 0.3, east - 0.6) < 0.08, np.nan, values), 1)  # with a lake
    rng = np.random.default_rng(0)
    visited = rng.choice(south.size, 800)
    routes = pd.DataFrame({name: values.flat[visited] for name, values in climate.items()})
    routes["y"] = rng.random(800) < 0.9 * np.exp(
        -(((routes.warmth - 18) / 4) ** 2) - ((routes.rain - 650) / 300) ** 2
    )

model = CalibratedKernelProcess().fit(routes[list(rasters)], routes.y)
predict_raster(model, rasters, "range.tif")

figure, axes = plt.subplots(1, 2, figsize=(11, 3.4), layout="constrained")
with rasterio.open("range.tif") as result:
    west, bottom, right, top = result.bounds
    for ax, band, colours in zip(axes, (1, 2), ("viridis", "magma"), strict=True):
        image = ax.imshow(result.read(band), colours, extent=(west, right, bottom, top))
        figure.colorbar(image, label=f"{result.descriptions[band - 1]} of P(present)")
figure.savefig("species_rasters.png")
