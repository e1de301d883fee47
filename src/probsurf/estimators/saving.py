"""What an estimator puts in its model file, and takes back."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.fields import expect
from probsurf.estimators import modelfile
from probsurf.estimators.training import Training

if TYPE_CHECKING:
    from probsurf.estimators.base import Estimator


def write(model: "Estimator", path: str | os.PathLike[str]) -> None:
    """Write a fitted model's file."""
    # The settings are those of the fit, but for the two that take effect without one.
    settings = model._settings | {"threshold": model.threshold, "n_jobs": model.n_jobs}
    content = {
        "estimator": type(model).__name__,
        "settings": settings,
        "classes": model.classes_,
        "named": hasattr(model, "feature_names_in_"),
        "training": model._training.content(),
        "state": model._state(),
    }
    if any(map(callable, settings.values())):
        content["probe"] = probe(model)
    modelfile.write(path, content)


def probe(model: "Estimator") -> Array:
    """Return values that tell whether a user's function is still the one that was fitted."""
    x = model._training.data.map(lambda part: part.x[:: len(part) // 32 + 1])[0]
    posterior = model.posterior_at(x, model.view())
    return np.array([posterior.mean, posterior.std])


def restore(model: "Estimator", content: dict[str, Any]) -> None:
    """Take back what `write` wrote."""
    classes = content["classes"]
    are_labels = isinstance(classes, np.ndarray) and classes.ndim == 1
    expect(are_labels and len(set(classes)) == len(classes) > 1, "classes", "must list different labels")
    training = Training.from_content(content["training"], len(classes))
    is_marked = content["training"]["replicate"] is not None
    expect(model._keeps_replicates or not is_marked, "replicate", "does not apply to this model")
    expect(
        model._takes_exposure or content["training"]["exposure"] is None,
        "exposure",
        "does not apply to this model",
    )
    model.n_features_in_ = len(training.inputs.names)
    if content["named"]:
        model.feature_names_in_ = np.array(training.inputs.names, dtype=object)
    model._bounds()  # checks them
    model._set_classes(classes)
    model._set_training(training)
    with model._changing():
        model._restore(content["state"])
