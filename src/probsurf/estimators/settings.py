"""A fit keeps its own copy of the settings, and notices if the caller's have changed since."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

_FREE = ("threshold", "n_jobs", "algorithm", "device", "random_state")  # they do not change a fit


def _own_copy(setting: Any) -> Any:
    if isinstance(setting, np.ndarray):  # NumPy 2.0 crashes on a deep copy of its strings
        return setting.copy()
    is_shared = callable(setting) or isinstance(setting, np.random.Generator | np.random.RandomState)
    return setting if is_shared else deepcopy(setting)


def own_copies(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return copies of the settings that hold data. A function or a random generator must stay the caller's own."""
    return {name: _own_copy(value) for name, value in settings.items()}


def binding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings on which a fit depends."""
    return {name: value for name, value in settings.items() if name not in _FREE}


def check_kept(then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to build on a fit whose settings have since changed."""
    for name, value in binding(now).items():
        if value is not then[name] and repr(value) != repr(then[name]):
            raise ValueError(
                f"{name} was {then[name]!r} in the fit, and is now {value!r}. Call fit, or set it back."
            )
