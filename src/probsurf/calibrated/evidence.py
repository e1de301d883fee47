"""The derivatives of a fit's log evidence, and of its weights, in the hyperparameters."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from probsurf.calibrated.fitting import Fit
from probsurf.calibrated.forms import DISPERSION, dispersion
from probsurf.calibrated.inference import design_effect
from probsurf.data.checks import Array
from probsurf.sums import Placement


@dataclass(frozen=True)
class Derivatives:
    """The `gradient`, the average `information`, and `pushes`: the weights move by their covariance times it."""

    gradient: Array
    information: Array
    pushes: Array


def matching_dispersion(fit: Fit, cluster: Array) -> float:
    """Return the logit of the dispersion that matches the fit's residuals, if the fit stayed as it is."""
    precision, rho = fit.sites.precision, dispersion(fit.vector)
    squares = (precision * (fit.sites.value - fit.guess.mean) ** 2).sum(axis=0) * design_effect(cluster, rho)
    freedom = (1 - precision * fit.guess.variance).sum(axis=0)
    logits = fit.vector[DISPERSION] + np.arange(17) / 2
    effects = design_effect(cluster, expit(logits)[:, None])
    return float(logits[np.argmin((squares / effects + freedom * np.log(effects)).sum(axis=1))])


def derivatives(fit: Fit, cluster: Array) -> Derivatives:
    """Return the derivatives, at a cost that all but ignores the number of cells.

    A hyperparameter changes the weights' prior covariance from I by some E. With posterior mean b and
    covariance S, the gradient is ½ tr(E (bbᵀ + S − I)), the push is E b, and the average information is
    ½ (E b)ᵀ (I − S) (E b).
    """
    expansion, b, covariance = fit.expansion, fit.weights.mean, fit.weights.covariance
    surplus = b.T @ b + covariance.sum(axis=0) - len(b) * np.eye(expansion.size)
    gradient, pushes = np.zeros(len(fit.vector)), np.zeros((*b.shape, len(fit.vector)))
    # The trend's amplitudes lie in the vector as its slopes do among the features.
    trend = np.arange(1, expansion.n_linear)
    gradient[trend], pushes[:, trend, trend] = surplus[trend, trend], 2 * b[:, trend]
    for slot, term, block in zip(fit.form.slots, expansion.terms, expansion.blocks, strict=True):
        gradient[slot.amplitude] = np.trace(surplus[block, block])
        pushes[:, block, slot.amplitude] = 2 * b[:, block]
        root, correlations = term.whitener, term.correlations[0]
        at_centres, kernel_weights = root.T @ surplus[block, block] @ root, b[:, block] @ root
        gradient[slot.scales] = 0.5 * term.slope_sums(np.ones((len(root), 1)), at_centres).sum(axis=(1, 2))
        pushes[:, block, slot.scales] = root @ term.slope_sums(kernel_weights.T).transpose(1, 2, 0)
        if term.relief is not None:  # each of its weights scales the correlations' rows and columns
            shapes = term.relief.evaluate(term.centres, Placement()).T
            last = slice(-fit.form.n_relief, None)
            gradient[last] = np.einsum("ij,ij->i", at_centres, correlations) @ shapes
            by_rows = shapes * (kernel_weights @ correlations)[..., None]
            pushes[:, block, last] = root @ (by_rows + correlations @ (shapes * kernel_weights[..., None]))

    # The dispersion changes the variance of each site instead.
    rho, precision, residual = dispersion(fit.vector), fit.sites.precision, fit.sites.value - fit.guess.mean
    growth = (1 - rho) * (1 - 1 / design_effect(cluster, rho)) * (1 - precision * fit.unresolved)
    gradient[DISPERSION] = 0.5 * np.sum(growth * (precision * (residual**2 + fit.guess.variance) - 1))
    pushes[..., DISPERSION] = -(growth * precision * residual) @ fit.features.T
    moves = covariance @ pushes
    information = 0.5 * (pushes.mT @ (pushes - moves)).sum(axis=0)
    information[DISPERSION] = information[:, DISPERSION] = -0.5 * np.einsum(
        "sj,sjk->k", pushes[..., DISPERSION], moves
    )
    information[DISPERSION, DISPERSION] += 0.5 * np.sum(growth**2 * precision * residual**2)
    return Derivatives(gradient, information, pushes)
