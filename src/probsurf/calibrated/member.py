"""One fitted form of the mixture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.calibrated.expansion import Expansion
from probsurf.calibrated.forms import Form
from probsurf.calibrated.inference import Weights
from probsurf.data.checks import Array

# `moves` count how an uncertain amplitude shifts the mean, but not how it changes the variance, and an uneven
# surface's amplitude is poorly known at any one place.
_UNEVEN_VARIANCE = 1.12


@dataclass(frozen=True)
class Member:
    """A form's hyperparameters with a root of their covariance, its centres, and its weights' posterior.

    The `moves`, ``(latent classes, features, hyperparameters)``, are how the weights' mean changes with one
    standard deviation of each independent direction of the hyperparameters.
    """

    form: Form
    share: float
    dispersion: float
    vector: Array
    spread: Array
    centres: list[Array]
    weights: Weights
    moves: Array

    @cached_property
    def expansion(self) -> Expansion:
        """The features."""
        return self.form.expansion(self.vector, self.centres)

    @cached_property
    def loadings(self) -> Array:
        """L, such that the weights are their mean plus Lᵀε, with the uncertainty of tuning included."""
        widening = np.sqrt(_UNEVEN_VARIANCE) if self.form.name == "uneven" else 1
        return np.concatenate([widening * self.weights.root, self.moves.mT], axis=1)
