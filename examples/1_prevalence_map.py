"""
A prevalence map, with districts
================================

A health ministry has tested people for a parasite in a few hundred villages. It will treat every district where
more than 20% of people are infected. Which districts are those, and where is the survey too thin to say?

This tutorial fits a surface to the villages, checks it, maps it, and averages it over each district's population.
"""

# %%
# The data
# --------
# The job needs two tables. ``villages`` has a row for each village surveyed. ``cells`` has a row for each cell of a
# grid over the country, with the same covariates, its population and its district.
#
# This block invents the country, and you can skip it. Infection is commoner where it is wet and low, and has foci
# that neither covariate explains.

import geopandas
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from probsurf import CalibratedKernelProcess, Linear, diagnostics, plots

rng = np.random.default_rng(4)
lon, lat = np.meshgrid(np.linspace(30, 35, 126), np.linspace(-10, -5.6, 111))


def random_field(smoothness):
    """Return a smooth random surface on the grid, with mean 0 and standard deviation 1."""
    field = gaussian_filter(rng.normal(size=lon.shape), smoothness).ravel()
    return (field - field.mean()) / field.std()


cells = pd.DataFrame({"lon": lon.ravel(), "lat": lat.ravel()})
cells["rain_m"] = 1.1 + 0.2 * random_field(9)
cells["altitude_km"] = 0.9 * np.exp(0.3 * random_field(5))
cells["people"] = np.round(800 * np.exp(0.7 * random_field(8)))
cells["truth"] = expit(-2.7 + 2 * cells.rain_m - 1.2 * cells.altitude_km + 0.8 * random_field(11))

angle = np.linspace(0, 2 * np.pi, 200, endpoint=False)
radius = 1.95 + 0.2 * np.sin(3 * angle) + 0.12 * np.cos(5 * angle) + 0.04 * np.sin(13 * angle)
country = shapely.Polygon(np.c_[32.5 + 1.1 * radius * np.cos(angle), -7.8 + 0.95 * radius * np.sin(angle)])
towns = np.mgrid[31:34:4j, -8.9:-6.7:3j].reshape(2, -1).T + rng.normal(0, 0.2, (12, 2))
shapes = shapely.get_parts(shapely.voronoi_polygons(shapely.MultiPoint(towns), ordered=True))
outlines = geopandas.GeoSeries(shapes, index=list("ABCDEFGHIJKL")).intersection(country)
for name, outline in outlines.items():
    cells.loc[shapely.contains_xy(outline, cells.lon, cells.lat), "district"] = name
cells = cells.dropna()

villages = cells.sample(250, weights=cells.people, random_state=rng)
villages["examined"] = rng.integers(30, 120, len(villages))
own_prevalence = rng.beta(40 * villages.truth, 40 * (1 - villages.truth))  # no two villages are alike
villages["infected"] = rng.binomial(villages.examined, own_prevalence)

inputs = ["lon", "lat", "rain_m", "altitude_km"]
print(villages[[*inputs, "examined", "infected"]].head().round(2).to_string(index=False))

# %%
# Look before you fit. The raw proportions suggest where infection is common, but neighbours disagree, and parts of
# the country have no village at all. The covariates are known everywhere, so they can help to fill the gaps.


def draw_map(ax, values, title, **style):
    """Colour each of the cells by its value, under the districts' outlines."""
    image = np.full(lon.shape, np.nan)
    image.flat[cells.index] = values
    mesh = ax.pcolormesh(lon, lat, image, **style)
    finish_map(ax, mesh, title)


def finish_map(ax, colours, title):
    outlines.boundary.plot(ax=ax, color="0.35", linewidth=0.6)
    ax.figure.colorbar(colours, ax=ax, location="bottom", shrink=0.8, pad=0.01)
    ax.set(title=title, xlim=(30, 35), ylim=(-10, -5.8))
    ax.set_axis_off()


figure, axes = plt.subplots(1, 3, figsize=(10, 3.7), layout="constrained")
observed = villages.infected / villages.examined
dots = axes[0].scatter(villages.lon, villages.lat, villages.examined / 4, observed)
finish_map(axes[0], dots, "Share infected in each village")
draw_map(axes[1], cells.rain_m, "Rain (m a year)", cmap="Blues")
draw_map(axes[2], cells.altitude_km, "Altitude (km)", cmap="YlOrBr")
plt.show()

# %%
# Fit the model
# -------------
# ``CalibratedKernelProcess`` is the model to use when someone will act on the intervals. Here it is a logistic
# regression with a spatial random effect. ``space`` says that two columns are a place on the globe, so distances
# are in kilometres. ``terms`` asks for a smooth surface over that place and a slope for each covariate. Without
# ``terms``, the model would choose its own, which may be curves.

model = CalibratedKernelProcess(
    space={("lon", "lat"): "sphere"},
    terms=[("lon", "lat"), Linear("rain_m"), Linear("altitude_km")],
)
model.fit(villages[inputs], villages.infected, trials=villages.examined)
print(model.summary())

# %%
# A term's *size* is the standard deviation of the log odds that it contributes, so sizes show which terms matter.
# The surface comes with a *trend*, a tilt across the map, and its *range* is the distance at which its correlation
# has fallen to 1/e.
#
# The *dispersion* is the correlation between two people of one village, beyond what the surface explains. A model
# without it would treat a hundred people in one village as an independent sample of the whole area, and be too sure.
#
# The slopes are log odds ratios for one unit: a metre of rain, or a kilometre of altitude. The simulation used 2
# and −1.2. In a real survey they describe association, and not cause.

print(model.coefficients().to_frame()[["name", "mean", "lower", "upper"]].round(2))

# %%
# Check it
# --------
# Cross-validation refits the model without some villages, and predicts them. ``blocks=4`` cuts the map into four
# strips each way and holds out whole blocks, which is the fair test of a map that will be used between villages.

check = diagnostics.check_model(model, blocks=4)
print(f"Log loss: {check.log_loss:.3f}, against {check.baseline_log_loss:.3f} for one national prevalence")
print(f"Held-out counts inside their 95% intervals: {check.coverage:.0%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
plots.reliability(check, ax=left)
plots.residuals(model, check, ax=right)
plt.show()

# %%
# The log loss should be lower than that of one national figure. The coverage should be near 95%, give or take a few
# points, since the villages of one block tend to miss together.
#
# On the left, villages are grouped by their prediction, and the groups should follow the diagonal. On the right is
# each village's observed share less its prediction. A patch of one colour is a focus that could not have been
# foreseen from outside its block. A trend across the whole map would point to a missing covariate.
#
# Map it
# ------
# ``posterior`` gives the distribution of the prevalence in each cell. Three maps sum it up.

posterior = model.posterior(cells[inputs])
lower, upper = posterior.interval(0.95)

# sphinx_gallery_thumbnail_number = 3
figure, axes = plt.subplots(1, 3, figsize=(10, 3.7), layout="constrained")
draw_map(axes[0], posterior.mean, "Estimated prevalence", vmin=0)
draw_map(axes[1], upper - lower, "Width of the 95% interval", cmap="magma_r", vmin=0)
draw_map(axes[2], posterior.exceedance(0.2), "Chance that it is over 20%", cmap="RdBu_r", vmin=0, vmax=1)
axes[1].plot(villages.lon, villages.lat, "k.", markersize=2)
plt.show()

# %%
# The first map is the best estimate. The second says how far to trust it: intervals are wide far from the villages,
# which are the dots, and where the prevalence is nearer a half. The third, the *exceedance* probability, is the one
# to act on. Red is almost surely over 20%, blue is almost surely under, and in the pale parts the survey cannot say.
#
# Also check how much of the map is ``extrapolated``, which means that it has next to no data nearby. Because this
# country is simulated, we can count how often the intervals hold the truth, too.

print(f"Cells that are extrapolated: {posterior.extrapolated.mean():.0%}")
print(f"Cells whose interval holds the truth: {cells.truth.between(lower, upper).mean():.0%}")

# %%
# Average over the districts
# --------------------------
# A district's prevalence is the average of its cells, weighted by their people. Its interval is not the average of
# theirs, because errors in neighbouring cells go together and errors in distant ones partly cancel. ``average``
# allows for that by drawing whole surfaces and averaging each one.
#
# How sure to be before acting is the ministry's choice. Here it asks for 90%, either way.

districts = model.average(cells[inputs], weights=cells.people, groups=cells.district, random_state=0)
table = districts.to_frame(exceed=[0.2]).set_index(districts.names)
table["decision"] = np.select(
    [table["exceed_0.2"] > 0.9, table["exceed_0.2"] < 0.1], ["treat", "do not treat"], "survey again"
)
print(table[["mean", "lower", "upper", "exceed_0.2", "decision"]].round(2))

# %%
# The undecided districts need more data. ``suggest`` picks the sites that would best tell which of their cells are
# over 20%, with the most populous counting most. The figure has the decisions and those sites.

undecided = cells[cells.district.map(table.decision) == "survey again"]
rows = model.suggest(
    undecided[inputs], "level", level=0.2, n=8, trials=75, weights=undecided.people, random_state=0
)
next_sites = undecided.iloc[rows]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
ranked = table.sort_values("mean")
left.hlines(ranked.index, ranked.lower, ranked.upper, color="0.3")
left.axvline(0.2, color="grey", linestyle="--")
for decision, colour in {"treat": "#E8875F", "survey again": "#DDD5B8", "do not treat": "#7FB5D9"}.items():
    chosen = ranked[ranked.decision == decision]
    left.plot(chosen["mean"], chosen.index, "o", color=colour, mec="0.3", markersize=9, label=decision)
    outlines[chosen.index].plot(ax=right, color=colour, edgecolor="white")
left.set(xlabel="prevalence, with its 95% interval", ylabel="district")
left.legend(loc="lower right")
for name, centre in outlines.centroid.items():
    right.text(centre.x, centre.y, name, ha="center", va="center")
right.plot(next_sites.lon, next_sites.lat, "k*", label="next sites")
right.legend(loc="lower left")
right.set_axis_off()
plt.show()
# sphinx_gallery_start_ignore
# What the text claims, against the simulated truth.
true_rates = (cells.truth * cells.people).groupby(cells.district).sum() / cells.groupby(
    "district"
).people.sum()
assert cells.truth.between(lower, upper).mean() > 0.9
assert true_rates[table.decision == "treat"].min() > 0.2 > true_rates[table.decision == "do not treat"].max()
# sphinx_gallery_end_ignore

# %%
# What to report
# --------------
# - The three maps together. The estimate alone looks equally sure everywhere.
# - Each district's estimate, interval and chance of passing the threshold, with the rule for acting.
# - The model's terms and dispersion, and the held-out coverage.
# - How the villages were chosen. No model here corrects for visiting places because they were thought to be infected.
#
# If your covariates are GeoTIFFs and your districts a shapefile, :doc:`/maps` does these steps from the files. For a
# test that makes errors, give the model its ``sensitivity`` and ``specificity``, as in :doc:`/api`.
