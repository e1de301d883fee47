"""Probability surfaces with honest uncertainty, from yes/no, binomial or multinomial data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Names load on first use: scikit-learn and numba take over a second, which `probsurf --help` must not pay.
_HOMES = {
    "BetaKernelProcess": "estimators.published",
    "CalibratedKernelProcess": "estimators.calibrated",
    "DirichletKernelProcess": "estimators.published",
    "TwinBetaKernelProcess": "estimators.twin",
    "TwinDirichletKernelProcess": "estimators.twin",
    "PartitionOfUnityClassifier": "estimators.partition",
    "DoseEscalation": "decisions.escalation",
    "Linear": "estimators.formula",
    "LocationKFold": "checking.selection",
    "ModelFileError": "estimators.modelfile",
    "Periodic": "data.space",
    "count_scorer": "checking.selection",
    "count_table": "data.counts",
    "load": "estimators.loading",
}
_MODULES = ("diagnostics", "io", "plots")
ESTIMATORS = tuple(name for name in _HOMES if name.endswith(("Process", "Classifier")))

if TYPE_CHECKING:
    from probsurf import diagnostics, io, plots  # noqa: F401
    from probsurf.checking.selection import LocationKFold, count_scorer
    from probsurf.data.counts import count_table
    from probsurf.data.space import Periodic
    from probsurf.decisions.escalation import DoseEscalation
    from probsurf.estimators.calibrated import CalibratedKernelProcess
    from probsurf.estimators.formula import Linear
    from probsurf.estimators.loading import load
    from probsurf.estimators.modelfile import ModelFileError
    from probsurf.estimators.partition import PartitionOfUnityClassifier
    from probsurf.estimators.published import BetaKernelProcess, DirichletKernelProcess
    from probsurf.estimators.twin import TwinBetaKernelProcess, TwinDirichletKernelProcess

__all__ = [
    "BetaKernelProcess",
    "CalibratedKernelProcess",
    "DirichletKernelProcess",
    "DoseEscalation",
    "Linear",
    "LocationKFold",
    "ModelFileError",
    "PartitionOfUnityClassifier",
    "Periodic",
    "TwinBetaKernelProcess",
    "TwinDirichletKernelProcess",
    "count_scorer",
    "count_table",
    "load",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"probsurf.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'probsurf' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"probsurf.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
