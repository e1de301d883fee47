"""A basketball shot chart.

Usage: python shot_chart.py [FILE], where FILE has the columns x_ft, y_ft and made.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from probsurf import BetaKernelProcess, plots

if sys.argv[1:]:
    shots = pd.read_csv(sys.argv[1])
else:
    rng = np.random.default_rng(0)
    distance = np.abs(rng.normal(rng.choice([0, 12, 24], 100_000), 3))
    angle = rng.uniform(-0.1, np.pi + 0.1, 100_000)
    made = rng.random(100_000) < 0.42 + 0.35 * np.exp(-((distance / 3) ** 2)) - 0.0035 * distance
    shots = pd.DataFrame(
        {"x_ft": distance * np.cos(angle), "y_ft": 5.25 + distance * np.sin(angle), "made": made.astype(int)}
    )

model = BetaKernelProcess(space={("x_ft", "y_ft"): "plane"}, bounds=[[-25, 25], [0, 35]])
model.fit(shots[["x_ft", "y_ft"]], shots.made)
print(model.posterior(pd.DataFrame({"x_ft": [0, 0, 22.5], "y_ft": [5.25, 20, 6]})).to_frame())

figure, axes = plt.subplots(1, 2, figsize=(12, 3.8), layout="constrained")
plots.surface(model, data=False, ax=axes[0])
plots.surface(model, "exceedance", t=0.45, data=False, ax=axes[1])
figure.savefig("shot_chart.png")
