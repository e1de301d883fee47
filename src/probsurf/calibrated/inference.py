"""The Gaussian posterior of the weights, by variational Bayes.

Each location stands in for its binomial likelihood with a Gaussian one, a site, whose precision and slope are
the binomial's averaged over the current posterior of the log odds there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.calibrated.expansion import inverse_cholesky
from probsurf.data.checks import Array
from probsurf.posterior.special import logistic
from probsurf.runtime.threads import blocks, run_all

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(16)
_WEIGHTS /= _WEIGHTS.sum()


def logistic_moments(mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """Return E[p], E[1 − p] and Var[p] for a normal log odds, each accurate where it is tiny."""
    sign = np.where(mean > 0, -1.0, 1.0)
    lesser = logistic(np.maximum((sign * mean)[..., None] + np.sqrt(variance)[..., None] * _NODES, -60))
    first = lesser @ _WEIGHTS
    lesser -= first[..., None]
    return (
        np.where(mean > 0, 1 - first, first),
        np.where(mean > 0, first, 1 - first),
        (lesser * lesser) @ _WEIGHTS,
    )


def squared_norms(root: Array, features: Array) -> Array:
    """Return ‖root · feature‖² for each column. `root` is lower triangular, so bands of it skip its zeros."""
    norms = np.zeros(features.shape[1])
    for band in blocks(len(root), max(96, len(root) / 5)):
        part = root[band, : band.stop] @ features[: band.stop]
        norms += np.einsum("ji,ji->i", part, part)
    return norms


def overall_log_odds(totals: Array) -> Array:
    """Return each latent class's log odds over all the data."""
    return np.log((totals + 0.5) / (totals.sum() - totals + 0.5))[latent_classes(len(totals))]


def latent_classes(n_classes: int) -> slice:
    """Return the classes that have a log odds of their own, against all the others."""
    return slice(1 if n_classes == 2 else 0, None)


def design_effect(cluster: Array, dispersion: float) -> Array:
    """Return how many trials are worth one independent trial, where they come in clusters of this size."""
    return 1 + np.maximum(cluster - 1, 0) * dispersion


@dataclass(frozen=True)
class Sites:
    """Gaussian stand-ins for the likelihood, ``(latent classes, locations)``, about the overall log odds."""

    precision: Array
    value: Array

    @classmethod
    def at(cls, counts: Array, offset: Array, mean: Array, variance: Array) -> "Sites":
        """Return the sites of `counts`, where the log odds less `offset` has this mean and variance."""
        p, not_p, spread = logistic_moments(mean + offset[:, None], variance)
        trials, successes = counts.sum(axis=1), counts.T[latent_classes(counts.shape[1])]
        precision = trials * np.maximum(p * not_p - spread, 1e-14)
        return cls(precision, mean + (successes * not_p - (trials - successes) * p) / precision)

    def blurred(self, effect: Array, unresolved: Array) -> "Sites":
        """Return the sites with their variances multiplied by a design `effect`, plus what features leave out."""
        return Sites(1 / (effect / self.precision + unresolved), self.value)

    def normal_equations(self, features: Array) -> Array:
        """Return ΦWΦᵀ with ΦWz as a last column, for each class. These add over locations."""

        def gram(task: tuple[int, slice]) -> Array:
            s, rows = task
            root = np.sqrt(self.precision[s, rows])
            scaled = features[:, rows] * root
            return np.column_stack([scaled @ scaled.T, scaled @ (root * self.value[s, rows])])

        parts = _halves(features, len(self.value))
        grams = run_all(gram, [(s, rows) for s in range(len(self.value)) for rows in parts])
        return np.array([sum(grams[at : at + len(parts)]) for at in range(0, len(grams), len(parts))])


def _halves(features: Array, n_classes: int) -> list[slice]:
    """Cut the locations into tasks, unless the classes are tasks enough or there is too little to share."""
    n = features.shape[1]
    return blocks(n, n if n_classes > 3 or n * len(features) ** 2 < 1e7 else min(n / 2 + 1, 1024))


@dataclass(frozen=True)
class Weights:
    """For each latent class, the weights' `mean` and a `root` R of their covariance RᵀR."""

    mean: Array
    root: Array

    @classmethod
    def solve(cls, equations: Array) -> "Weights":
        """Return the posterior under a standard normal prior."""
        identity = np.eye(equations.shape[1])
        root = np.array(run_all(lambda each: inverse_cholesky(each[:, :-1] + identity), list(equations)))
        return cls((root.mT @ (root @ equations[..., -1:]))[..., 0], root)

    @cached_property
    def covariance(self) -> Array:
        """The weights' covariance."""
        return np.array(run_all(lambda root: root.T @ root, list(self.root)))

    def log_evidence(self, sites: Sites, equations: Array) -> float:
        """Return the log density of the sites' values under the prior, short of a constant."""
        misfit = np.sum(sites.precision * sites.value**2) - np.vdot(self.mean, equations[..., -1])
        return float(
            np.log(self.root.diagonal(0, 1, 2)).sum() + 0.5 * (np.log(sites.precision).sum() - misfit)
        )

    def log_odds(self, features: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of each class's log odds, less its offset."""
        variance = np.empty((len(self.root), features.shape[1]))

        def fill(task: tuple[int, slice]) -> None:
            # These variances only place the sites, so single precision will do, at twice the speed.
            variance[task] = squared_norms(
                self.root[task[0]].astype(np.float32), features[:, task[1]].astype(np.float32)
            )

        run_all(fill, [(s, rows) for s in range(len(variance)) for rows in _halves(features, len(variance))])
        return self.mean @ features, variance
