"""Levels often differ in a few shared ways, as players do who are better near the basket and worse far from it.

Those shapes, the factors, are the penalised principal components of the levels' scores.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh

from probsurf.data.checks import Array
from probsurf.latent.evidence import Fit
from probsurf.latent.proposals.base import Proposal, swapped
from probsurf.latent.terms import Polynomials
from probsurf.sums import Placement

_CLEAR = 1.1  # times the largest eigenvalue that chance gives, by Marchenko and Pastur's law
_MOST_FACTORS = 4  # each is a weight for every level
_COST_EACH = 1.0  # of log evidence, for each loading that is fitted, as in Akaike's criterion
_SHRINKING = 0.5  # of the polynomials' amplitude at the start, or the factors would be slow to take over
_MEASURED = 4000  # rows, over which the polynomials' mean products are taken


def _mean_products(fit: Fit, term: Polynomials) -> Array:
    """Return the features' Gram matrix over the rows, for one unit of information."""
    some = slice(None, None, len(fit.rows) // _MEASURED + 1)
    values = term.features(fit.rows.points[some], Placement()).values
    weights = fit.weights[:, some].sum(axis=0)
    return (values.T * weights) @ values / weights.sum()


def _proposal(fit: Fit, k: int, term: Polynomials) -> Iterator[Proposal]:
    """Yield the shapes a for which Σ (aᵀu)² over the levels' scores u is clearly more than the model expects."""
    n_old, n_classes = term.basis.loadings.shape[1], len(fit.mean)
    prior, gram = term.prior_variances[n_old:], _mean_products(fit, term)[n_old:, n_old:]
    means, posterior = (
        each.reshape(-1, term.basis.size)[:, n_old:]
        for each in (fit.mean[:, fit.basis.numbering.places[k]], fit.covariance_of(k))
    )
    size, scores = len(prior), means / prior
    variances = np.maximum(n_classes - posterior / prior, 1e-12) / prior
    n_effective = n_classes * variances.sum() ** 2 / np.sum(variances.sum(axis=1) ** 2)
    # The scores' variances are exact, and their correlations are a usual level's.
    usual = np.linalg.solve(np.eye(size) / term.basis.information + gram * prior, gram)
    scale = np.sqrt(variances.sum(axis=0) / np.maximum(usual.diagonal(), 1e-300))
    # The ridge is one level's prior. It keeps a shape calm where there are no rows.
    ratios, loadings = eigh(scores.T @ scores, usual * scale * scale[:, None] + np.diag(1 / prior))
    clear = np.flatnonzero(ratios > _CLEAR * (1 + np.sqrt(size / n_effective)) ** 2)[n_old - _MOST_FACTORS :]
    if len(clear):
        loadings = loadings[:, clear]
        norms = np.sqrt(np.sum(loadings * (gram @ loadings), axis=0))
        sds = np.sqrt(ratios[clear] * n_effective) * norms
        terms = swapped(fit.model.terms, k, term.with_factors(loadings / norms, sds, _SHRINKING))
        yield Proposal(("factors", k, n_old), terms, _COST_EACH * loadings.size)


def factors(fit: Fit) -> Iterator[Proposal]:
    """Yield the levels' polynomials with the factors that their weights show."""
    for k, term in enumerate(fit.model.terms):
        if isinstance(term, Polynomials) and term.basis.loadings.shape[1] < _MOST_FACTORS:
            yield from _proposal(fit, k, term)
