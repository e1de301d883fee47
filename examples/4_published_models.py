"""
The two published models
========================

A laboratory screens the conditions in which a protein crystallises. Each well has a temperature and a salt
concentration, and either grows a crystal or does not. Where is a crystal more likely than not, and is that one
zone of conditions or several?

The Beta kernel process of Zhao, Qing and Xu answers the first question in closed form. Olivier's partition of unity
answers the second, with a probability for each shape of the boundary. :doc:`/methods` has the formulas and sources.
"""

# %%
# The data
# --------
# The simulation has two separate zones, and noisy labels: some wells fail inside them, and a few succeed outside.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import log_loss

from probsurf import BetaKernelProcess, PartitionOfUnityClassifier, plots


def true_chance(temperature, salt):
    cold = np.hypot((temperature - 12) / 5.5, (salt - 0.75) / 0.42)
    warm = np.hypot((temperature - 26) / 5, (salt - 1.55) / 0.42)
    return 0.02 + 0.93 * expit(8 * (1 - np.minimum(cold, warm)))


rng = np.random.default_rng(0)
wells = pd.DataFrame({"temperature_c": rng.uniform(4, 34, 500), "salt_molar": rng.uniform(0.1, 2.2, 500)})
crystal = pd.Series(rng.binomial(1, true_chance(wells.temperature_c, wells.salt_molar)), name="crystal")
print(f"{crystal.sum()} of {len(wells)} wells grew a crystal")

# %%
# The Beta kernel process
# -----------------------
# To estimate the chance at a point, this model counts the successes and the failures around it, each with a weight
# that falls with distance, and adds them to a Beta prior. The posterior is then a Beta distribution, with nothing to
# sample. The one thing to tune is the kernel's *length scale*, which is chosen to predict each well best from the
# others.

process = BetaKernelProcess().fit(wells, crystal)
print(process.summary())

figure, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
plots.tuning_curve(process, ax=ax)
plt.show()

# %%
# The dot is the choice, and should lie in a clear dip. To its left the model follows the noise, and to its right it
# blurs the zones away. A curve that never rises again on the right would say that the inputs tell us nothing.
#
# The defaults are not all the paper's. :doc:`/from-r` has the settings that reproduce the authors' R package.

temperature, salt = np.meshgrid(np.linspace(4, 34, 100), np.linspace(0.1, 2.2, 100))
truth = true_chance(temperature, salt)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 3.8), layout="constrained", gridspec_kw={"wspace": 0.06}
)
plots.surface(process, data=False, ax=left)
plots.surface(process, "width", data=False, ax=right)
left.contour(temperature, salt, truth, [0.5], colors="white", linestyles="--")
plt.show()

# %%
# On the left is the estimate, with the true boundary dashed. On the right is the width of its 95% interval, which is
# greatest where successes and failures mix, or wells are few. A weighted average rounds off peaks and edges, and the
# interval does not allow for that. With one trial at each point it is wide anyway, but with many it can be too narrow.
#
# The partition of unity
# ----------------------
# This model covers the plane with overlapping bumps that sum to 1 everywhere. Each bump has its own chance of a
# crystal, and the surface is their blend. The kind and the number of the bumps are chosen by evidence, and the
# posterior is sampled, which takes some seconds.

partition = PartitionOfUnityClassifier().fit(wells, crystal)
print(partition.summary())

# %%
# Check that the sampler converged: R-hat should be under 1.01. Each draw is a whole surface, and so has its own
# boundary, the curve on which the chance is a half.

# sphinx_gallery_thumbnail_number = 3
figure, ax = plt.subplots(figsize=(7.5, 5), layout="constrained")
plots.boundaries(partition, ax=ax)["data"].set_sizes([16])
ax.contour(temperature, salt, truth, [0.5], colors="#C0182B", linestyles="--")
plt.show()

# %%
# The thick line is the boundary of the posterior mean, the faint ones are those of single draws, and the dashed
# one is the truth. Where the faint lines spread, the boundary's position is uncertain.
#
# How many zones?
# -----------------
# An interval at each point cannot say whether two zones are joined, since that is a property of the whole
# surface. ``topology`` works out the shape of each draw's boundary, and counts how often each shape occurs. A
# *loop* is a closed curve, an *arc* runs from one edge of the box to another, and *regions* are the pieces, of
# either class, into which they cut it. Two zones in one background are three regions and two loops.

supported = partition.topology()
print(supported)

# %%
# Each shape is proven from the draw's polynomials, and not read off a grid. A draw for which the proof fails is
# counted as *uncertified*. The proof is about the draw: whether the draws resemble nature still depends on the model.
#
# By default a region counts only if the wells inside it support it. A draw may also rise above a half in a gap
# between wells, or in an empty corner. To count those too, name a ``window``, such as the whole box.

everything = partition.topology(window=partition.bounds_)

figure, ax = plt.subplots(figsize=(6.5, 3.2), layout="constrained")
for shift, name, topology in (-0.2, "supported by the data", supported), (0.2, "all", everything):
    counts, draws = np.unique(topology.regions[topology.certified], return_counts=True)
    ax.bar(counts + shift, draws / len(topology.regions), 0.4, label=name)
ax.set(xlabel="regions, with the background", ylabel="posterior probability")
ax.set_xticks(range(1, everything.regions.max() + 1))
ax.legend(title="regions counted")
plt.show()

# %%
# The two counts answer different questions. The first is how many regions the screen has found. The second is how
# many there may be, with small ones that it could have missed, so it runs higher and leans more on the prior.
#
# Check the predictions
# ---------------------
# The fairest check is a second screen that neither model has seen. Lower log losses are better, and the true
# chances show how low one can hope to go. With one screen only, ``diagnostics.compare`` cross-validates instead.

again = pd.DataFrame({"temperature_c": rng.uniform(4, 34, 2000), "salt_molar": rng.uniform(0.1, 2.2, 2000)})
chance = true_chance(again.temperature_c, again.salt_molar)
outcome = rng.binomial(1, chance)
print(f"One overall rate: log loss {log_loss(outcome, np.full(len(again), crystal.mean())):.3f}")
print(f"The true chances: log loss {log_loss(outcome, chance):.3f}")
for name, model in {"Beta kernel process": process, "Partition of unity": partition}.items():
    posterior = model.posterior(again)
    loss, covered = log_loss(outcome, posterior.mean), chance.between(*posterior.interval(0.95)).mean()
    print(f"{name}: log loss {loss:.3f}; its 95% intervals hold the truth at {covered:.0%} of wells")
# sphinx_gallery_start_ignore
# What the text claims, against the simulated truth.
assert supported.most_probable == (3, 2, 0)
assert log_loss(outcome, partition.posterior(again).mean) < 1.5 * log_loss(outcome, chance)
# sphinx_gallery_end_ignore

# %%
# What to report
# --------------
# - For the Beta kernel process: the kernel, the prior and the length scale, which are all in its summary.
# - For the partition of unity: the basis, the degree and R-hat, and the figure of the boundary's draws.
# - The probability of each likely shape, the threshold, which regions were counted, and the share uncertified.
#
# If a decision hangs on the interval at a point, also fit ``CalibratedKernelProcess``. :doc:`/choosing` compares them.
