"""
A shot chart
============

From where on a basketball court is a shot worth taking? With over a hundred thousand shots the data are dense, and the
Beta kernel process smooths them in a moment.
"""

# %%
# Each simulated shot has a place, in feet from the middle of the baseline, and went in or did not. ``"plane"`` says
# that the two columns share a unit, so one length scale serves both.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from probsurf import BetaKernelProcess

rng, n, hoop_y = np.random.default_rng(0), 200_000, 5.25
distance = np.abs(rng.normal(rng.choice([0, 13, 24], n), 4))
angle = rng.uniform(0, 2 * np.pi, n)
shots = pd.DataFrame({"x_ft": distance * np.cos(angle), "y_ft": hoop_y + distance * np.sin(angle)})
shots["made"] = rng.binomial(1, 0.44 + 0.3 * np.exp(-((distance / 4) ** 2)) - 0.0035 * distance)
shots = shots[(shots.x_ft.abs() < 25) & shots.y_ft.between(0, 35)]

model = BetaKernelProcess(space={("x_ft", "y_ft"): "plane"}, bounds=[[-25, 25], [0, 35]])
model.fit(shots[["x_ft", "y_ft"]], shots.made)

# %%
# A shot's worth is its chance times its points: three from beyond the line, and two from inside it. We leave grey
# the places with so few shots that the chance's standard deviation is over 0.04.

x, y = np.meshgrid(np.linspace(-25, 25, 301), np.linspace(0, 35, 211))
posterior = model.posterior(pd.DataFrame({"x_ft": x.ravel(), "y_ft": y.ravel()}))
beyond_line = np.maximum(np.abs(x) - 22, np.hypot(x, y - hoop_y) - 23.75)
chance = np.where(posterior.std > 0.04, np.nan, posterior.mean).reshape(x.shape)
worth = chance * np.where(beyond_line > 0, 3, 2)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.3), layout="constrained", sharey=True)
figure.colorbar(left.pcolormesh(x, y, chance), shrink=0.8)
figure.colorbar(right.pcolormesh(x, y, worth, cmap="RdBu_r", vmin=0.5, vmax=1.5), shrink=0.8)
for ax, title in (left, "Chance of scoring"), (right, "Expected points"):
    ax.contour(x, y, beyond_line, [0], colors="black", linewidths=1)
    ax.set(title=title, xlabel="feet", aspect="equal", facecolor="0.85")
plt.show()
# sphinx_gallery_start_ignore
# What the text claims, against the simulated truth.
feet = np.hypot(x, y - hoop_y)
assert np.nanmean(np.abs(chance - (0.44 + 0.3 * np.exp(-((feet / 4) ** 2)) - 0.0035 * feet))) < 0.02
# sphinx_gallery_end_ignore

# %%
# The chance falls with distance, but the worth does not: red shots, at the hoop and just beyond the line, earn more
# than a point each, and the long two-pointer is the poorest of the usual shots.
