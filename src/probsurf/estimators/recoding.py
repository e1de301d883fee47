"""Fitting under scikit-learn's ``cross_val_predict``, which recodes y before it asks for probabilities.

It replaces the values in each column of y by their ranks. Nothing in the result shows that, so the only sound
test is whether that function is the caller.
"""

import inspect
from typing import Any

import numpy as np

from probsurf.estimators.classes import positive_position

_CALLER = "sklearn.model_selection._validation", "_fit_and_predict"
_ONE_SIDED = ("prior_mean", "sensitivity", "specificity", "floor", "ceiling", "monotone")
_OUR_WAY = "probsurf.diagnostics.cross_validate(estimator, X, y, trials).held_out has each row's held-out prediction."
_LOST_COUNTS = (
    f"cross_val_predict turns counts into their ranks, so its probabilities would be wrong. {_OUR_WAY}"
)


def _recoded_outcome() -> Any:
    """Return the whole of the recoded y if the fit is under ``cross_val_predict``, or else None."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == _CALLER:
            return None if frame.f_locals.get("method") == "predict" else frame.f_locals.get("y")
    return None


def settings_for_recoded(settings: dict[str, Any], y: Any, trials: Any) -> dict[str, Any]:
    """Return `classes` and `pos_label` as codes, if y has been recoded. Refuse counts, which are then lost."""
    if (whole := _recoded_outcome()) is None:
        return {}
    classes, positive, n_codes = settings["classes"], settings["pos_label"], len(np.unique(whole))
    if trials is not None or (np.ndim(y) == 2 and np.shape(y)[1] > 1):
        raise ValueError(_LOST_COUNTS)
    if classes is not None:
        labels = sorted(np.asarray(classes).tolist())
        if len(labels) != n_codes:
            raise ValueError(f"cross_val_predict needs y to have all of the classes {labels}. {_OUR_WAY}")
        codes = [labels.index(label) for label in np.asarray(classes).tolist()]
        if codes != sorted(codes) and (len(codes) > 2 or np.ndim(settings.get("prior_mean", 0))):
            _refuse_one_sided(settings, "List classes in sorted order.")
        # scikit-learn takes the columns to be in sorted order, whatever classes_ says.
        code = codes[positive_position(np.asarray(classes), positive, binary_only=False)]
        return {"classes": sorted(codes), "pos_label": code if n_codes == 2 else None}
    if positive is None:
        return {}
    _refuse_one_sided(settings, "Give classes too.")
    return {"pos_label": None}


def _refuse_one_sided(settings: dict[str, Any], remedy: str) -> None:
    for name in (name for name in _ONE_SIDED if settings.get(name) is not None):
        raise ValueError(
            f"cross_val_predict hides the labels, and {name} needs to know which is which. {remedy}"
        )
