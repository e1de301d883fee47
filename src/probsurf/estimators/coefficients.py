"""The calibrated model's coefficients, under the names of its inputs."""

import numpy as np

from probsurf.data.checks import whole
from probsurf.data.samples import sample
from probsurf.decisions.estimates import ANY_NUMBER, Estimates, check_size
from probsurf.estimators.training import Training
from probsurf.latent.drawn import Drawn
from probsurf.latent.fitted import Calibrated
from probsurf.posterior import View
from probsurf.sums import Placement

_ROWS = 1000  # from which those that a level's coefficient is averaged over are picked


def coefficients_of(
    model: Calibrated | Drawn,
    training: Training,
    view: View,
    n_draws: int,
    rng: np.random.Generator,
    placement: Placement,
) -> Estimates:
    """Return the slopes of the linear terms, and then the levels of the categories that some term has."""
    inputs, parts = training.inputs, model.chart.space.parts
    slopes = [parts[each.parts[0]] for each in model.findings if each.kind == "linear"]
    names = [
        ("log({})" if part.kind == "log" else "{}").format(inputs.names[part.columns[0]]) for part in slopes
    ]
    sizes = {}
    for g in sorted({g for finding in model.findings for g in finding.parts if parts[g].kind == "category"}):
        labels = inputs.categories[j := parts[g].columns[0]]
        names += [f"{inputs.names[j]}={label}" for label in labels]
        sizes[g] = len(labels)
    if not names:
        raise ValueError("The model has no Linear term and no category. For a curve, use effect.")
    check_size(len(names), whole(n_draws, "n_draws", 2) * len(view.classes), "coefficients")
    rows = model.chart.points(sample(training.data, _ROWS, by_trials=True).locations.x)
    values = model.coefficients(sizes, rows, n_draws, rng, placement).transpose(2, 0, 1)
    if view.positive is not None:
        values = (2 * view.positive - 1) * values[..., 0] + 0.0
    return Estimates(view, "name", np.array(names), values[0], values[1:], np.zeros(len(names)), ANY_NUMBER)
