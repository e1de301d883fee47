"""Figures. Each function draws on an `ax`, or on a new one, returns its artists by name, and never shows.

Examples
--------
>>> from probsurf import BetaKernelProcess
>>> model = BetaKernelProcess().fit([[1], [2], [3], [4]], [1, 3, 6, 9], trials=10)
>>> sorted(curve(model))
['band', 'data', 'mean']
"""

from probsurf.plots.checks import reliability, tuning_curve
from probsurf.plots.curves import curve, slices
from probsurf.plots.differences import contrast, residuals
from probsurf.plots.maps import boundaries, class_regions, surface
from probsurf.plots.overview import overview

__all__ = [
    "boundaries",
    "class_regions",
    "contrast",
    "curve",
    "overview",
    "reliability",
    "residuals",
    "slices",
    "surface",
    "tuning_curve",
]
