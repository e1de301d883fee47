"""A simulated phase I trial: find the dose with 30% toxicity, and then draw the curve that its patients show."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from probsurf import CalibratedKernelProcess, DoseEscalation, plots

doses, truth = np.array([5, 10, 20, 40, 80, 160]), [0.03, 0.08, 0.15, 0.3, 0.5, 0.7]
trial, rng = DoseEscalation(doses, target=0.3), np.random.default_rng(1)
print("Chosen in simulations:", trial.simulate(truth, cohorts=12).selected)

for _ in range(12):
    if (position := trial.next()) is None:
        break
    trial.observe(position, toxic=rng.binomial(3, truth[position]), treated=3)
print(trial.describe())

table = pd.DataFrame(trial.columns())
model = CalibratedKernelProcess(space={"dose": "log"}, monotone={"dose": "increasing"})
model.fit(table[["dose"]], table.toxic, trials=table.treated)
print(model.crossing(0.3))

figure, ax = plt.subplots(layout="constrained")
plots.curve(model, ax=ax)
ax.axhline(0.3, color="grey", linestyle="--")
figure.savefig("dose_finding.png")
