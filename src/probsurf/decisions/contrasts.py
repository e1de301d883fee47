"""Comparing two probabilities, draw by draw."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.decisions.estimates import Estimates, off_the_ends

KINDS = ("difference", "ratio", "odds_ratio")


def compared(both: Estimates, kind: str, key: str, names: Array) -> Estimates:
    """Return the first half of some probabilities against the second."""
    share = np.maximum(*np.split(both.extrapolated_share, 2))
    if kind == "difference":
        mean, draws = np.subtract(*np.split(both.mean, 2)), np.subtract(*np.split(both.draws, 2, axis=1))
        return Estimates(both.view, key, names, mean, draws, share, (-1, 1))
    # One draw with a tiny divisor would rule the mean of the ratios, so the estimate is the ratio of the means.
    p = off_the_ends(np.concatenate([both.mean[None], both.draws]))
    ratios = np.divide(*np.split(p if kind == "ratio" else p / (1 - p), 2, axis=1))
    return Estimates(both.view, key, names, ratios[0], ratios[1:], share, (0, np.inf))
