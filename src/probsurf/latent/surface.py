"""A model's posterior at any points: its mean, its variance and joint draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.reductions import total
from probsurf.latent.basis import Numbering, sparse_axes
from probsurf.latent.climb import Peak
from probsurf.latent.evidence import Fit, Model
from probsurf.latent.limits import Limits
from probsurf.latent.sites import Normal
from probsurf.latent.solver.cholesky import Factor
from probsurf.latent.solver.design import Design, sparse_product
from probsurf.latent.terms import Features
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums import Placement

_SHIFTS_KEPT, _MOST_SHIFTS = 0.99, 12  # of the hyperparameters' part of the variance, and directions
_NEGLIGIBLE = 0.01  # of a point's variance; a term's noise below this is not drawn
_SIGN_SDS = 8.0  # so many that the shifts add next to nothing to the chance of the other sign
_TASK_VALUES = 4e5  # features in one task: about what a core's cache holds


def delta_shifts(peak: Peak) -> Array:
    """Return how the weights' mean moves with one sd of the hyperparameters, along the directions that matter most."""
    fit, found = peak.fit, peak.derivatives
    root = np.linalg.inv(np.linalg.cholesky(peak.curvature)).T
    pairs = zip(fit.factors, found.whitened_shifts, strict=True)
    shifts = np.array([factor.backward(whitened @ root) for factor, whitened in pairs])
    if len(root) <= _MOST_SHIFTS:
        return shifts
    effects = (
        fit.basis.design.times(each) / np.sqrt(variance)[:, None]
        for each, variance in zip(shifts, fit.resolved.variance + fit.noise, strict=True)
    )
    sizes, directions = np.linalg.eigh(sum(each.T @ each for each in effects))
    n_kept = np.searchsorted(np.cumsum(sizes[::-1]), _SHIFTS_KEPT * sizes.sum()) + 1
    return shifts @ directions[:, -min(n_kept, 3 * _MOST_SHIFTS) :]


def hyperparameter_variance(mean: Array, shifts: Array) -> Array:
    """Return the variance of log odds that have these shifts along their last axis.

    A large shift of a large log odds comes from an uncertain amplitude. That scales it, and cannot change its sign.
    """
    return np.minimum(np.vecdot(shifts, shifts), np.maximum(1, (mean / _SIGN_SDS) ** 2))


def _times(stacked: tuple[Array, Array, Array], columns: Array) -> Array:
    """Return stacked features, strays too, times ``(weights, k)`` columns."""
    ranks, values, dense = stacked
    product = dense @ columns[len(columns) - dense.shape[1] :]
    return product + sparse_product(ranks, values, columns) if ranks.size else product


@dataclass(frozen=True)
class Evaluation:
    """The `total` posterior of the log odds at some points, each term's part of it that is noise, and the features."""

    total: Normal
    variance_of_draws: Array  # with the shifts in full
    noises: list[Array]
    features: list[Features]
    stacked: tuple[Array, Array, Array]
    design: Design


@dataclass(frozen=True)
class Surface:
    """For each latent class, the weights' `mean` and the `panels` of their precision's factor, in the solver's order.

    `shifts`, ``(classes, weights, k)``, carry the hyperparameters' uncertainty by the delta method. The first few
    go with one sd of each of the recording's logits, which are the `limit_sds`.
    """

    model: Model
    numbering: Numbering
    mean: Array
    panels: Array
    shifts: Array
    limit_sds: Array

    @classmethod
    def of(cls, peak: Peak, limits: Limits | None = None, share: float = 1.0) -> "Surface":
        """Return the posterior at a peak. If its rows are only a `share` of all, the priors will matter less."""
        fit, panels = peak.fit, np.array([each.panels for each in peak.fit.factors])
        shifts = delta_shifts(peak) * np.sqrt(share)
        if limits:
            pull = fit.basis.design.transposed_times(fit.weights.T * limits.moves)
            shifts = np.dstack([fit.factors[0].solve(pull)[None], shifts])
        return cls(
            fit.model, fit.basis.numbering, fit.mean, panels, shifts, limits.sds if limits else np.empty(0)
        )

    @cached_property
    def factors(self) -> list[Factor]:
        """Each latent class's factor."""
        return [Factor(self.numbering.tree, panels) for panels in self.panels]

    @cached_property
    def _covariances(self) -> list[tuple[Array, Array]]:
        """For each latent class, the leaves' blocks of the covariance, and its diagonal."""
        tree = self.numbering.tree

        def invert(factor: Factor) -> tuple[Array, Array]:
            diagonal = factor.invert(values := np.empty(tree.blocks[-1]))
            values.resize(tree.n_leaf_values, refcheck=False)
            return values, diagonal

        return run_all(invert, self.factors)

    @cached_property
    def _coefficients(self) -> Array:
        return np.concatenate([self.mean[..., None], self.shifts], axis=2)

    def picks(self, weights: Array) -> Array:
        """Return the identity matrix's columns for some of the weights."""
        return np.asarray(np.arange(self.mean.shape[1])[:, None] == weights, float)

    def evaluate(self, points: Array, placement: Placement) -> Evaluation:
        """Return the posterior of the log odds at a task's points."""
        terms = self.model.terms
        features = [term.features(points, placement) for term in terms]
        ranks, values, _ = stacked = self.numbering.stacked(features)
        design = Design.of(self.numbering.tree, points[:, sparse_axes(terms)], *stacked)
        noises = [term.noise(points, each) for term, each in zip(terms, features, strict=True)]
        mean, variance, of_draws = np.empty((3, len(self.mean), len(points)))
        for s, (leaves, diagonal) in enumerate(self._covariances):
            variance[s] = np.maximum(design.variances(leaves), 1e-30)
            if (
                design.strays.any()
            ):  # a level away from its own rows: it is taken as independent of what is there
                combined = _times(stacked, self._coefficients[s])
                variance[s] += np.vecdot(design.strays * values**2, diagonal[ranks])
            else:
                combined = design.times(self._coefficients[s])
            mean[s] = combined[:, 0] + self.model.offset[s]
            of_draws[s] = variance[s] + np.vecdot(combined[:, 1:], combined[:, 1:])
            variance[s] += hyperparameter_variance(mean[s], combined[:, 1:])
        return Evaluation(
            Normal(mean, variance + sum(noises)), of_draws + sum(noises), noises, features, stacked, design
        )

    def prepared(self) -> "Surface":
        """Return the surface once its covariance is found, so that threads do not each find it."""
        assert self._covariances
        return self

    @property
    def task_size(self) -> int:
        """How many points' features stay in the cache."""
        return int(
            np.clip(_TASK_VALUES / (self.prepared().numbering.tree.n_dense + len(self.mean) + 40), 256, 4096)
        )

    def tasks(self, n_points: int) -> list[slice]:
        """Cut points into tasks, at least two unless they are few."""
        return blocks(n_points, min(self.task_size, max(n_points / 2 + 1, 1024)))

    def log_odds(self, points: Array, placement: Placement) -> Normal:
        """Return the posterior of the log odds."""
        parts = run_all(lambda rows: self.evaluate(points[rows], placement).total, self.tasks(len(points)))
        return Normal(np.hstack([each.mean for each in parts]), np.hstack([each.variance for each in parts]))

    def deviations(self, n_draws: int, rng: np.random.Generator) -> Array:
        """Return draws of the weights less their mean, ``(weights, latent classes × draws)``."""
        _, n_weights, n_shifts = self.shifts.shape
        return np.hstack(
            [
                factor.backward(rng.standard_normal((n_weights, n_draws)))
                + shifts @ rng.standard_normal((n_shifts, n_draws))
                for factor, shifts in zip(self.factors, self.shifts, strict=True)
            ]
        )

    def scores(
        self, n_draws: int, rng: np.random.Generator, placement: Placement
    ) -> Callable[[Array], Array]:
        """Return a function from points to standard normal scores that vary as the log odds' draws do."""
        n_latent, terms, weights = len(self.mean), self.model.terms, self.prepared().deviations(n_draws, rng)
        remainders = [
            term.noise_draws(n_latent * n_draws, np.random.default_rng(rng.integers(2**63))) for term in terms
        ]

        def at(points: Array) -> Array:
            found = self.evaluate(points, placement)
            draws, variance = _times(found.stacked, weights), found.variance_of_draws
            least = _NEGLIGIBLE * variance.min(axis=0)
            for remainder, noise in zip(remainders, found.noises, strict=True):
                if len(felt := np.flatnonzero(noise > least)):
                    draws[felt] += remainder(points[felt])
                variance = variance - np.where(noise > least, 0, noise)
            return draws.reshape(len(points), n_latent, n_draws) / np.sqrt(variance.T)[..., None]

        return at


def contributions(
    model: Model, numbering: Numbering, mean: Array, points: Array, placement: Placement
) -> list[Array]:
    """Return each term's posterior mean, ``(points, latent classes)``, which is far cheaper than a variance."""
    return [
        term.combine(points, placement, mean[:, place].T)
        for term, place in zip(model.terms, numbering.places, strict=True)
    ]


def mean_log_odds(fit: Fit, points: Array, placement: Placement) -> Array:
    """Return a fit's posterior mean, ``(latent classes, points)``."""
    parts = contributions(fit.model, fit.basis.numbering, fit.mean, points, placement)
    return total(parts).T + fit.model.offset[:, None]
