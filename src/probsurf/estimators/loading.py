"""Opening a saved model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import probsurf
from probsurf.data.fields import FieldError, checked_array
from probsurf.estimators import modelfile, saving
from probsurf.estimators.base import Estimator
from probsurf.estimators.modelfile import ModelFileError


@contextmanager
def _blaming(path: str | os.PathLike[str], *kinds: type[Exception]) -> Iterator[None]:
    """Report errors of these kinds as damage to the file."""
    try:
        yield
    except kinds as error:
        problem = f"{error} is missing." if isinstance(error, KeyError) else error
        raise ModelFileError(f"{path} is damaged: {problem}") from error


def load(path: str | os.PathLike[str], **settings: Any) -> Any:
    """Open a model that ``save`` wrote.

    Parameters
    ----------
    path : path
    **settings
        A `kernel`, `prior` or `basis` of your own, which the file does not hold. It is checked against values
        that the file does hold. `n_jobs` may be set too, and `device`, which is otherwise "cpu".

    Examples
    --------
    >>> path = getfixture("tmp_path") / "model.npz"
    >>> probsurf.BetaKernelProcess(lengthscale=2).fit([[0], [1]], [3, 5], trials=9).save(path)
    >>> load(path).lengthscale_
    array([2.])
    """
    content = modelfile.read(path)
    with _blaming(path, KeyError, TypeError, AttributeError):
        kind, saved = content["estimator"], content["settings"]
        if kind not in probsurf.ESTIMATORS:
            raise ModelFileError(f"{path} holds a {kind}, which is not one of probsurf's estimators.")
        needed = {name for name, value in saved.items() if isinstance(value, modelfile.OwnFunction)}
    if missing := sorted(needed - set(settings)):
        raise ValueError(
            f"{path} was fitted with your own {missing[0]}. Give it again: load(path, {missing[0]}=...)."
        )
    if extra := sorted(set(settings) - needed - ({"device", "n_jobs"} & set(saved))):
        raise ValueError(f"{extra[0]} cannot be set when loading {path}: the file has its own.")
    # Where the caller gave settings, a plain ValueError may be about those.
    with _blaming(
        path, KeyError, IndexError, TypeError, AttributeError, FieldError if settings else ValueError
    ):
        model: Estimator = getattr(probsurf, kind)(
            **saved | ({"device": "cpu"} if "device" in saved else {}) | settings
        )
        saving.restore(model, content)
    if needed:
        found = saving.probe(model)
        with _blaming(path, FieldError):
            expected = checked_array(content.get("probe"), "probe", found.shape)
        if not np.allclose(found, expected, rtol=1e-5, atol=1e-12):
            raise ValueError(
                f"The {' or '.join(sorted(needed))} given is not the one that {path} was fitted with."
            )
    return model
