"""Folds and a scorer for scikit-learn's model selection."""

from probsurf.checking.selection import LocationKFold, count_scorer

__all__ = ["LocationKFold", "count_scorer"]
