"""Comparing two probabilities, draw by draw."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.decisions.estimates import Estimates

KINDS = ("difference", "ratio", "odds_ratio")
_LEAST = 1e-16  # a draw may round to 0 or 1, and a ratio must stay finite


def compared(both: Estimates, kind: str, key: str, names: Array) -> Estimates:
    """Return the first half of some probabilities against the second."""
    share = np.maximum(*np.split(both.extrapolated_share, 2))
    if kind == "difference":
        mean, draws = np.subtract(*np.split(both.mean, 2)), np.subtract(*np.split(both.draws, 2, axis=1))
        return Estimates(both.view, key, names, mean, draws, share, (-1, 1))
    p = np.clip(both.draws, _LEAST, 1 - _LEAST)
    draws = np.divide(*np.split(p if kind == "ratio" else p / (1 - p), 2, axis=1))
    return Estimates(both.view, key, names, draws.mean(axis=0), draws, share, (0, np.inf))
