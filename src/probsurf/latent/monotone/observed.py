"""What the data say of the meshes' weights: the counts' own likelihood, or a normal one from a fit of all the terms.

Each takes ``(weights, chains)`` and its own ``(parameters, chains)``. It returns a log density, with the parameters'
prior, and the gradients in both.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Hyperprior
from probsurf.latent.likelihood import BINOMIAL, Likelihood, concentration_of, log_likelihood, log_normaliser
from probsurf.latent.rows import Rows
from probsurf.latent.surface import Surface
from probsurf.latent.terms.mesh import Free, Mesh
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled

LANES = 16  # chains at once
_load = lanes.loader(LANES)
_STEP = 1e-4  # for difference quotients. An inexact gradient slows the sampler, but does not bias it.
_UNINFORMED = 1e-6  # of the prior's precision; less than this from the data is rounding


class Observed(Protocol):
    """A likelihood of the weights."""

    @property
    def start(self) -> Array:
        """A first guess at its own parameters."""

    def __call__(self, weights: Array, parameters: Array) -> tuple[Array, Array, Array]:
        """Return each chain's log density, and its gradients."""


@compiled
def _log_likelihoods(
    f: Array, counts: Array, concentration: Array, limits: Array, is_direct: bool, slopes: Array
) -> Array:
    """Return each chain's log likelihood, and fill in any `slopes` in the ``(rows, chains)`` log odds."""
    n_chains, out = f.shape[1], np.empty(f.shape[1])
    for chain in range(0, n_chains, LANES):
        floor, ceiling = _load(limits, chain), _load(limits, n_chains + chain)
        total = zero = floor * 0.0
        for i in range(len(f)):
            at = i * n_chains + chain
            row = (zero + counts[i, 0], zero + counts[i, 1], zero + counts[i, 2], floor, ceiling, is_direct)
            here, strength = _load(f, at), _load(concentration, at)
            is_binomial = lanes.total(lanes.equal(strength, BINOMIAL)) == LANES
            value = log_likelihood(here, row, strength, is_binomial)
            total = total + value - log_normaliser(row[0] + row[1], strength, is_binomial)
            if len(slopes):
                lanes.store(
                    slopes, at, (log_likelihood(here + _STEP, row, strength, is_binomial) - value) / _STEP
                )
        lanes.store(out, chain, total)
    return out


@dataclass(frozen=True)
class Counts:
    """The rows' likelihood. Its parameters are the logits that are learned: the dispersion's, then the recording's."""

    meshes: Sequence[Mesh]
    rows: Rows
    likelihood: Likelihood

    @property
    def start(self) -> Array:
        """The priors' modes."""
        return np.append(self.likelihood.parameters, self.likelihood.recording.logits)

    @cached_property
    def _sign(self) -> int:
        return 2 * self.likelihood.recording.positive - 1

    @cached_property
    def _design(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """The matrix from the weights to the positive class's log odds, and its transpose."""
        parts = []
        for mesh in self.meshes:
            indices, values = mesh.splines(self.rows.points)
            starts = np.arange(0, values.size + 1, values.shape[1])
            parts.append(
                sparse.csr_array(
                    (self._sign * values.ravel(), indices.ravel(), starts), (len(values), mesh.n_weights)
                )
            )
        design = sparse.hstack(parts, "csr")
        return design, design.T.tocsr()

    @cached_property
    def _counts(self) -> Array:
        rows = self.rows
        return np.column_stack(
            [*(rows.successes[0], rows.failures[0])[:: self._sign], rows.exposure + np.zeros(len(rows))]
        )

    @cached_property
    def _dispersion_prior(self) -> Hyperprior:
        return Hyperprior.of(self.likelihood.priors)

    def split(self, parameters: Array) -> tuple[Array, Array]:
        """Return each chain's dispersion, and the recording's logits."""
        n = len(self.likelihood.parameters)
        return expit(parameters[:n]).sum(axis=0) + self.likelihood.held, parameters[n:]

    def __call__(self, weights: Array, parameters: Array) -> tuple[Array, Array, Array]:
        """Return each chain's log density, and its gradients."""
        rows, likelihood, n = self.rows, self.likelihood, len(self.likelihood.parameters)
        f, is_direct = self._design[0] @ weights, likelihood.is_direct(rows)

        def at(values: Array, slopes: Array) -> Array:
            dispersion, logits = self.split(values)
            concentration = concentration_of(rows.trials[:, None], rows.cluster[:, None], dispersion)
            return _log_likelihoods(
                f, self._counts, concentration, likelihood.recording.limits(logits), is_direct, slopes
            )

        value, gradient = at(parameters, slopes := np.empty(f.shape)), np.empty(parameters.shape)
        for j, step in enumerate(_STEP * np.eye(len(parameters))):
            gradient[j] = (at(parameters + step[:, None], slopes[:0]) - value) / _STEP
        if n:
            log_prior, slope, _ = self._dispersion_prior.log_density(parameters[0])
            value, gradient[0] = value + log_prior, gradient[0] + slope
        if len(logits := parameters[n:]):
            log_prior, slope = self.likelihood.recording.log_prior(logits)
            value, gradient[n:] = value + log_prior, gradient[n:] + slope
        return value, self._design[1] @ slopes, gradient


def mesh_places(surface: Surface) -> Array:
    """Return where the meshes' weights are among a surface's."""
    numbers, pairs = (
        np.arange(surface.mean.shape[1]),
        zip(surface.model.terms, surface.numbering.places, strict=True),
    )
    return np.concatenate([numbers[:0], *(numbers[place] for term, place in pairs if isinstance(term, Free))])


def mesh_covariances(surface: Surface) -> Array:
    """Return the covariance of all of a surface's weights with those of its meshes."""
    return surface.factors[0].solve(surface.picks(mesh_places(surface)))


@dataclass(frozen=True)
class Measured:
    """The weights, as if `root` · (weights − `shifts` · z) had been measured as `values`, with standard normal errors.

    The parameters z are the recording's logits, in standard deviations from their modes.
    """

    root: Array
    values: Array
    shifts: Array

    @classmethod
    def by(cls, surface: Surface) -> "Measured":
        """Return the posterior of the `Free` terms over their prior. The other terms are integrated out."""
        places = mesh_places(surface)
        prior = linalg.block_diag(
            *(term.precision()[0] for term in surface.model.terms if isinstance(term, Free))
        )
        lower = np.linalg.cholesky(prior)
        shares, directions = np.linalg.eigh(lower.T @ mesh_covariances(surface)[places] @ lower)
        kept = shares < 1 - _UNINFORMED
        shares, axes = np.maximum(shares[kept], 1e-14), (lower @ directions[:, kept]).T
        root = np.sqrt(1 / shares - 1)[:, None] * axes
        shifts = surface.shifts[0, places, : len(surface.limit_sds)]
        return cls(root, root @ surface.mean[0, places] / (1 - shares), shifts)

    @property
    def start(self) -> Array:
        """The modes."""
        return np.zeros(self.shifts.shape[1])

    def __call__(self, weights: Array, parameters: Array) -> tuple[Array, Array, Array]:
        """Return each chain's log density, and its gradients."""
        errors = self.values[:, None] - self.root @ (weights - self.shifts @ parameters)
        pull = self.root.T @ errors
        value = -((errors * errors).sum(axis=0) + (parameters * parameters).sum(axis=0)) / 2
        return value, pull, -self.shifts.T @ pull - parameters
