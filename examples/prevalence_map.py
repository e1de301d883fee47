"""A prevalence map, with exceedance and district averages.

Usage: python prevalence_map.py [FILE], where FILE has the columns LONGITUDE, LATITUDE, NO_INF and NO_EXAM.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from probsurf import CalibratedKernelProcess, plots

if sys.argv[1:]:
    villages = pd.read_csv(sys.argv[1])
else:
    rng = np.random.default_rng(0)
    lon = rng.uniform(8, 15, 200)
    lat = rng.uniform(3, 7, 200)
    examined = rng.integers(30, 200, 200)
    rate = 0.04 + 0.4 * np.exp(-((lon - 13) ** 2 + (lat - 4.5) ** 2) / 3)
    infected = rng.binomial(examined, rng.beta(50 * rate, 50 * (1 - rate)))
    villages = pd.DataFrame({"LONGITUDE": lon, "LATITUDE": lat, "NO_INF": infected, "NO_EXAM": examined})

places = villages[["LONGITUDE", "LATITUDE"]]
model = CalibratedKernelProcess(space={("LONGITUDE", "LATITUDE"): "sphere"})
model.fit(places, villages.NO_INF.rename("infected"), trials=villages.NO_EXAM)

# In real use, the points are a population grid's cells, each with its district.
districts = model.average(places, weights=villages.NO_EXAM, groups=places.LONGITUDE.floordiv(2) * 2)
print(districts.to_frame(exceed=[0.2]))

figure, (left, middle, right) = plt.subplots(
    1, 3, figsize=(15, 3.4), layout="constrained", width_ratios=[2, 2, 1]
)
plots.surface(model, ax=left)
plots.surface(model, "exceedance", t=0.2, data=False, ax=middle)
names = [f"{west:g}° to {west + 2:g}°" for west in districts.groups]
right.errorbar(districts.mean, names, xerr=np.abs(districts.interval() - districts.mean), fmt="o")
right.set(xlabel="prevalence, with 95% interval", ylabel="district")
figure.savefig("prevalence_map.png")
