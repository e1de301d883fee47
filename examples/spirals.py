"""Two spirals: the boundary, its uncertainty, and its topology.

Usage: python spirals.py [FILE], where FILE has two input columns and then a label.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from probsurf import PartitionOfUnityClassifier, plots

if sys.argv[1:]:
    points = pd.read_csv(sys.argv[1])
else:
    rng = np.random.default_rng(0)
    radius, arm = np.sqrt(rng.random(1500)), rng.integers(2, size=1500)
    z = radius * np.exp(1j * np.pi * (3 * radius + arm)) + rng.normal(0, 0.06, (1500, 2)) @ [1, 1j]
    points = pd.DataFrame({"x": z.real, "y": z.imag, "arm": arm})

model = PartitionOfUnityClassifier().fit(points.iloc[:, :2], points.iloc[:, 2])
print(model.summary())

print(model.topology())

figure, ax = plt.subplots(figsize=(7, 6), layout="constrained")
plots.boundaries(model, ax=ax)
figure.savefig("spirals.png")
