"""Scores of predicted probabilities against counts."""

import numpy as np
from scipy.special import ndtri
from sklearn.metrics import roc_auc_score

from probsurf.data.checks import Array


def auc(p: Array, counts: Array, trials: Array) -> float:
    """Return the chance that a trial of a class outranks one of another, averaged over the classes that have both."""
    is_class = np.repeat([True, False], len(p))
    areas = [
        roc_auc_score(is_class, np.tile(each, 2), sample_weight=np.append(own, np.maximum(trials - own, 0)))
        for each, own in zip(p.T, counts.T, strict=True)
        if 0 < own.sum() < trials.sum()
    ]
    return float(np.mean(areas)) if areas else np.nan


def reliability(p: Array, counts: Array, trials: Array, n_bins: int, level: float) -> dict[str, Array]:
    """Return `Check.reliability`. The intervals are Wilson's, with fewer trials as far as the rows scatter more."""
    p, counts, trials = (a.ravel() for a in np.broadcast_arrays(p, counts, trials))
    edges = np.quantile(p, np.arange(1, n_bins) / n_bins, weights=trials, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, p), return_inverse=True)[1]
    totals = np.bincount(bins, trials)
    observed = np.bincount(bins, counts) / totals
    binomial = totals * observed * (1 - observed)
    design_effect = np.bincount(bins, (counts - trials * observed[bins]) ** 2) / np.maximum(binomial, 1e-300)
    spread = ndtri((1 + level) / 2) ** 2 * np.maximum(design_effect, 1) / totals
    centre, half = observed + spread / 2, np.sqrt(spread * observed * (1 - observed) + spread**2 / 4)
    return {
        "predicted": np.bincount(bins, trials * p) / totals,
        "observed": observed,
        "lower": np.minimum((centre - half) / (1 + spread), observed),
        "upper": np.maximum((centre + half) / (1 + spread), observed),
        "trials": totals,
    }
