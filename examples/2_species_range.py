"""
A species' range
================

Observers have walked several hundred survey routes, and noted on each whether a warbler was present. What climate
does it live in, where is its range, and what would two degrees of warming do to it?

This tutorial goes from yes/no records and climate rasters to response curves and a GeoTIFF of the range.
"""

# %%
# The data
# --------
# The job needs a GeoTIFF for each covariate, and a table of routes with their coordinates and outcomes. The absences
# must be real ones, from routes that were walked. With sightings alone, the chance of presence cannot be estimated.
#
# This block invents the files in a temporary folder, and you can skip it. The bird likes mild summers and enough
# rain. It does not care about the soil, and we shall see whether the model notices.

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import rasterio
from rasterio.plot import plotting_extent
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from probsurf import CalibratedKernelProcess, diagnostics, io, plots

rng = np.random.default_rng(3)
lon, lat = np.meshgrid(np.arange(160) / 10 + 10.05, 55.95 - np.arange(100) / 10)


def random_field(smoothness):
    """Return a smooth random surface on the grid, with mean 0 and standard deviation 1."""
    field = gaussian_filter(rng.normal(size=lon.shape), smoothness)
    return (field - field.mean()) / field.std()


def true_chance(climate):
    return expit(2.2 - ((climate["summer_c"] - 16.5) / 2) ** 2 - 5 * expit((650 - climate["rain_mm"]) / 50))


layers = {
    "summer_c": 17 - 0.9 * (lat - 51) + 1.3 * random_field(5),
    "rain_mm": 750 * np.exp(0.025 * (18 - lon) + 0.18 * random_field(7)),
    "soil_ph": 6.3 + 0.6 * random_field(3),
}
is_land = lat + 0.4 * random_field(4) < 52.5 + 0.55 * (lon - 10)
truth = true_chance(layers)

folder = TemporaryDirectory()
rasters = {name: Path(folder.name, f"{name}.tif") for name in layers}
grid = {
    "width": 160,
    "height": 100,
    "crs": "EPSG:4326",
    "transform": rasterio.Affine(0.1, 0, 10, 0, -0.1, 56),
}
for name, path in rasters.items():
    with rasterio.open(path, "w", count=1, dtype="float32", nodata=np.nan, **grid) as raster:
        raster.write(np.where(is_land, layers[name], np.nan), 1)

walked = rng.choice(np.flatnonzero(is_land), 700, replace=False)
routes = pd.DataFrame({"lon": lon.flat[walked], "lat": lat.flat[walked]})
routes["present"] = rng.binomial(1, truth.flat[walked])

# %%
# ``sample_rasters`` looks up each route's climate. Taking it from the rasters that the map will use ensures that
# the fit and the map share their units.

routes = routes.assign(**io.sample_rasters(rasters, routes[["lon", "lat"]]))
print(routes.head().round(2))


def draw_map(ax, path, title, band=None, **style):
    """Draw a GeoTIFF's only band, or the one that is named."""
    with rasterio.open(path) as raster:
        values = raster.read(1 + raster.descriptions.index(band) if band else 1)
        image = ax.imshow(values, extent=plotting_extent(raster), aspect=1.6, **style)
    ax.figure.colorbar(image, ax=ax, location="bottom", shrink=0.8, pad=0.03)
    ax.set(title=title, xticks=[], yticks=[], facecolor="#E4EBF0")


figure, axes = plt.subplots(1, 3, figsize=(10, 4.1), layout="constrained")
draw_map(axes[0], rasters["summer_c"], "Summer temperature (°C)", cmap="YlOrRd")
draw_map(axes[1], rasters["rain_mm"], "Rain (mm a year)", cmap="YlGnBu")
draw_map(axes[2], rasters["soil_ph"], "Soil pH", cmap="BrBG")
found = routes[routes.present == 1]
for ax in axes:
    ax.plot(found.lon, found.lat, "k.", markersize=3)
plt.show()

# %%
# The dots are the routes with the bird, and the blank corner is sea. Most are at middling temperatures, so
# a straight line in the log odds would not do.
#
# Fit the model
# -------------
# With no ``terms``, ``CalibratedKernelProcess`` chooses its own curves and interactions. We leave the coordinates
# out on purpose. A spatial term can improve today's map, but it may take up some of the climate's effect, and it
# would stay where it is when the climate moves.

inputs = list(rasters)
model = CalibratedKernelProcess().fit(routes[inputs], routes.present)
print(model.summary())

# %%
# The terms are listed with the largest first. A term's *size* is the standard deviation of the log odds that it
# contributes, so an input that is missing or has a size near zero does not matter. A parabola is a niche,
# with one optimum. ``slices`` draws the shapes.

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained", sharey=True)
plots.slices(model, ax=axes)
plt.show()

# %%
# Each curve is the chance of presence, averaged over the routes, if that one input were set to the value on the
# axis. The band is its 95% interval, and the ticks beneath show where there are data. Temperature has an optimum,
# rain helps up to a point, and the soil's curve is nearly flat. Read nothing into a wiggle that a flat line through
# the band could replace, or into the ends, where routes are few and the bands are wide.
#
# Check it
# --------
# Neighbouring routes share their climate, so holding out routes at random flatters a model. We hold out squares of
# two degrees instead. The coordinates are not inputs, so we name each route's square with ``groups``.

squares = routes.groupby([routes.lon // 2, routes.lat // 2]).ngroup()
check = diagnostics.cross_validate(model, routes[inputs], routes.present, groups=squares, n_bins=8)
print(f"Log loss: {check.log_loss:.3f}, against {check.baseline_log_loss:.3f} with no covariates")
print(f"AUC: {check.auc:.2f}")

figure, ax = plt.subplots(figsize=(4.6, 4.2), layout="constrained")
plots.reliability(check, ax=ax)
plt.show()

# %%
# The AUC is the chance that a route with the bird is ranked above one without it. It says nothing of whether the
# probabilities are right, and the figure does: of the routes that were given about 70%, about 70% should have the
# bird. Most bars should touch the diagonal. Do not rely on ``check.coverage`` with yes/no data, since an
# interval for one trial usually holds both outcomes.
#
# Map the range
# -------------
# ``predict_raster`` writes a GeoTIFF that any GIS opens, with a named band for each summary of the posterior.

range_map = Path(folder.name, "range.tif")
io.predict_raster(model, rasters, range_map, exceed=[0.5])

# sphinx_gallery_thumbnail_number = 4
figure, axes = plt.subplots(1, 3, figsize=(10, 4.1), layout="constrained")
draw_map(axes[0], range_map, "Chance of presence", "mean", vmin=0, vmax=1)
draw_map(axes[1], range_map, "Its standard deviation", "std", cmap="magma_r", vmin=0)
draw_map(axes[2], range_map, "Chance that it is over a half", "exceed_0.5", cmap="Greens", vmin=0, vmax=1)
axes[2].contour(lon, lat, np.where(is_land, truth, np.nan), [0.5], colors="#D55E00", linewidths=1)
plt.show()
folder.cleanup()

# %%
# The first map is the chance that a route there has the bird, and the second is how well that chance is known. If
# the range is where the bird is more likely present than not, the third map is the chance that a cell belongs to it.
# The orange line is the simulation's true edge, which should run through the half-tones.
#
# Warm the climate
# ----------------
# ``contrast`` compares two versions of the same places. It takes the difference within each draw of the surface, so
# the error that the two share cancels. We average over land in the north and in the south, weighting each cell by
# its area, which shrinks with the cosine of the latitude.

today = pd.DataFrame({name: values[is_land] for name, values in layers.items()})
warmer = today.assign(summer_c=today.summer_c + 2)
area, half = np.cos(np.radians(lat[is_land])), np.where(lat[is_land] > 52, "north", "south")
change = model.contrast(warmer, today, weights=area, groups=half, random_state=0)

table = change.to_frame()[["group", "mean", "lower", "upper", "extrapolated_share"]]
true_change = true_chance(warmer) - true_chance(today)
table["truth"] = [np.average(true_change, weights=area * (half == name)) for name in change.names]
print(table.round(3))
# sphinx_gallery_start_ignore
# What the text claims, against the simulated truth.
assert check.log_loss < 0.8 * check.baseline_log_loss
assert np.sign(table["mean"]).tolist() == np.sign(table.truth).tolist() == [1, -1]
# sphinx_gallery_end_ignore

# %%
# ``mean`` is the change in the share of routes that would have the bird. It gains in the north and loses in the
# south. Look at ``extrapolated_share`` before quoting either: it is the part of the land whose climate is unlike
# any that was surveyed. The intervals also take for granted that the bird follows its climate, which no survey of
# one period can test.
#
# What to report
# --------------
# - The response curves with their bands, and the inputs that turned out not to matter.
# - The map of presence beside its uncertainty, and the threshold that defines the range.
# - The held-out log loss, AUC and reliability, and how the folds were made.
# - That "present" means "recorded on one walk". A bird that is easy to miss is commoner than the map says.
#
# :doc:`/maps` has more on rasters, masks and coordinate systems.
