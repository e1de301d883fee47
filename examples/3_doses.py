"""
A bioassay and a dose escalation
================================

Two jobs ask for the dose at which a probability reaches a level. In a bioassay, the data are all in, and the
question is how much more insecticide a field strain of mosquito can stand than a laboratory strain. In a phase I
trial, patients come three at a time, and the question is which dose to give next.

These tools support an analyst or a trial's statistician. They are not a validated medical device.
"""

# %%
# The bioassay's data
# -------------------
# Each row is a cup of 25 larvae, with four cups for each strain at each concentration. Some larvae die with no
# insecticide, and the control cups at zero measure that. In the simulation 6% do, and the concentration that kills
# half of the rest, the LC50, is five times as high in the field strain.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from probsurf import CalibratedKernelProcess, DoseEscalation, plots

rng = np.random.default_rng(0)
true_lc50 = {"laboratory": 4.0, "field": 20.0}
cups = pd.DataFrame(
    [(strain, dose) for strain in true_lc50 for dose in [0, 1, 2, 4, 8, 16, 32, 64, 128] * 4],
    columns=["strain", "dose_ppb"],
)
odds = (cups.dose_ppb / cups.strain.map(true_lc50)) ** 2 * rng.lognormal(0, 0.3, len(cups))
cups["dead"] = rng.binomial(25, 0.06 + 0.94 * odds / (1 + odds))
print(cups.pivot_table("dead", "strain", "dose_ppb", "sum"))

# %%
# The table has the deaths among each 100 larvae. Give the model the cups, and not these totals: the scatter between
# cups tells it whether larvae in one cup die together more than chance would have them.
#
# Fit the curves
# --------------
# Three settings say what we know beforehand. The dose acts on a ``"log"`` scale, on which zero is allowed. More of
# it never kills fewer, so the curve is ``monotone``. And mortality has a ``floor``, to be learned from the data.
# Each strain gets its own curve, which stays near a logistic one unless the data show another shape.

model = CalibratedKernelProcess(space={"dose_ppb": "log"}, monotone={"dose_ppb": "increasing"}, floor="auto")
model.fit(cups[["dose_ppb", "strain"]], cups.dead, trials=25)
print(model.summary())

# %%
# ``crossing`` finds where a curve reaches a level. ``relative=True`` measures the level from the floor, which is
# Abbott's correction for natural mortality. Dividing two crossings pairs their posterior draws, so the resistance
# ratio gets an interval of its own.

lc50 = {strain: model.crossing(0.5, at={"strain": strain}, relative=True) for strain in true_lc50}
results = {f"LC50, {strain} (ppb)": each for strain, each in lc50.items()}
results["Resistance ratio"] = lc50["field"] / lc50["laboratory"]
for name, each in results.items():
    low, high = each.interval(0.95)
    print(f"{name}: {each.estimate:.1f}, with a 95% interval of {low:.1f} to {high:.1f}")

figure, ax = plt.subplots(figsize=(7.5, 4.2), layout="constrained")
plots.curve(model, "dose_ppb", ax=ax)
for each in lc50.values():
    ax.axvspan(*each.interval(0.95), color="grey", alpha=0.2, linewidth=0)
ax.set(xlabel="concentration (ppb)", ylabel="mortality")
plt.show()

# %%
# The dots are the pooled cups, the coloured bands are 95% intervals for the curves, and the grey strips are those
# for the LC50s. Check that the dots scatter about their curve with no long run on one side, and that the doses
# tested lie on both sides of each LC50. A crossing beyond them rests on the curve's assumed shape.
#
# **Report** both LC50s and their ratio with intervals, the control mortality, and the numbers of cups and larvae.
# An interval for the ratio that lies above 1 is the evidence of resistance. Whether the two LC50s' intervals overlap
# is not the same test.
#
# Plan the trial
# --------------
# The trial has six doses and ten cohorts of three patients. It seeks the dose whose chance of a dose-limiting
# toxicity is nearest 30%. Before anyone is treated, the protocol must show how the design behaves, so we
# ``simulate`` it under several curves that might be true. Include one in which even the lowest dose is too toxic.

doses_mg = [5, 10, 20, 40, 80, 160]
trial = DoseEscalation(doses_mg, target=0.3)
scenarios = {
    "40 mg is right": [0.03, 0.07, 0.15, 0.30, 0.50, 0.70],
    "10 mg is right": [0.14, 0.30, 0.47, 0.60, 0.72, 0.82],
    "All are too toxic": [0.55, 0.65, 0.75, 0.82, 0.88, 0.92],
}

figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained", sharey=True)
for ax, (name, truth) in zip(axes, scenarios.items(), strict=True):
    plan = trial.simulate(truth, cohorts=10, cohort_size=3, n_trials=1000)
    print(f"{name}: {plan.treated.sum():.1f} patients and {plan.toxic.sum():.1f} toxicities, on average")
    ax.bar(range(7), [*plan.selected, plan.stopped], color="#56B4E9", label="share of trials")
    ax.plot(truth, "o-", color="#D55E00", label="true toxicity")
    ax.axhline(0.3, color="grey", linestyle="--", linewidth=1)
    ax.set(title=name, xlabel="dose chosen (mg)", ylim=(0, 1))
    ax.set_xticks(range(7), [*doses_mg, "none"])
axes[0].legend(loc="upper left")
plt.show()

# %%
# The bars show how often each dose is chosen in the end. The tallest should stand where the true curve meets the
# dashed target or, if all doses are too toxic, at "none". Thirty patients are few, so a neighbour of the right dose
# is often chosen. If that is too often, the trial needs more cohorts.
#
# Run the trial
# -------------
# ``next`` gives the position of the dose for the coming cohort, or None to stop, and ``observe`` records what
# happened. Here the first scenario stands in for the patients.

rng, truth = np.random.default_rng(1), scenarios["40 mg is right"]
figure, ax = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
for cohort in range(1, 11):
    position = trial.next()
    if position is None:
        break
    is_toxic = rng.random(3) < truth[position]
    trial.observe(position, toxic=is_toxic.sum(), treated=3)
    colours = np.where(is_toxic, "#D55E00", "white")
    ax.scatter(cohort + np.array([-0.23, 0, 0.23]), [position] * 3, 70, colours, edgecolors="0.2")
ax.set(xlabel="cohort", xticks=range(1, 11), ylabel="dose (mg)", ylim=(-0.5, 5.5))
ax.set_yticks(range(6), doses_mg)
plt.show()

# %%
# Each circle is a patient, and a filled one had a toxicity. The design never skips a dose on the way up, and does
# not go up after a cohort in which more than the target's share had a toxicity. At the end, ``columns`` sums up
# each dose and ``select`` gives the position of the one to recommend.

print(pd.DataFrame(trial.columns()).round(2).to_string(index=False))
chosen = trial.select()
print("Recommended:", "no dose" if chosen is None else f"{doses_mg[chosen]} mg")
# sphinx_gallery_start_ignore
# What the text claims, against the simulated truth.
assert all(
    lc50[strain].interval(0.99)[0] < true < lc50[strain].interval(0.99)[1]
    for strain, true in true_lc50.items()
)
assert doses_mg[chosen] == 40
# sphinx_gallery_end_ignore

# %%
# Read the interval for the recommended dose's toxicity, which is wide with so few patients, and ``best``, each dose's
# chance of being the nearest to the target. A dose that is not ``open`` was closed as too toxic.
#
# **Report** the simulations in the protocol. Afterwards, report the path of the cohorts, the patients and toxicities
# at each dose, and the recommended dose with its interval. The design assumes that a cohort's outcomes are known
# before the next begins. :doc:`/doses` lists its safety rules.
