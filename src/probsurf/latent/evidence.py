"""The one objective, expectation propagation's log evidence, with the posterior and the derivatives that come with it.

Given sites with values z, the model is a Gaussian regression: z has the covariance C = Φ K Φᵀ + W⁻¹, where K is the
weights' prior covariance and W⁻¹ is each site's variance plus the noise that the features leave out.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.reductions import total
from probsurf.latent.basis import Basis, Numbering
from probsurf.latent.hyperpriors import Hyperprior
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.rows import Rows
from probsurf.latent.sites import Normal, Sites, Tilted, tilt
from probsurf.latent.solver.cholesky import Factor
from probsurf.latent.solver.design import Design
from probsurf.latent.terms import Term, Usage
from probsurf.runtime.threads import run_all

_LEAST_FREEDOM = 1e-7  # one less a row's leverage; below this it is lost in rounding
_LARGEST_RESIDUAL = 3.0  # sds, in the dispersion's curvature: the likelihood's tails are not normal
_FELT_INFORMATION = 1e-3  # that a hyperparameter has through the noise; the widest prior has 0.16


@dataclass(frozen=True)
class Model:
    """A log odds, which is each latent class's `offset` plus the `terms`, and a `likelihood`."""

    offset: Array
    terms: tuple[Term, ...]
    likelihood: Likelihood

    @cached_property
    def parameters(self) -> Array:
        """All the hyperparameters: the terms', and last the likelihood's."""
        return np.concatenate([*(term.parameters for term in self.terms), self.likelihood.parameters])

    @cached_property
    def slices(self) -> list[slice]:
        """Where each term's hyperparameters lie among all."""
        ends = np.cumsum([0, *(len(term.parameters) for term in self.terms)]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    @cached_property
    def hyperprior(self) -> Hyperprior:
        """The prior of all the hyperparameters."""
        return Hyperprior.of([prior for term in self.terms for prior in term.priors] + self.likelihood.priors)

    def at(self, parameters: Array) -> "Model":
        """Return the model with other hyperparameters."""
        terms = tuple(term.at(parameters[part]) for term, part in zip(self.terms, self.slices, strict=True))
        return Model(
            self.offset, terms, replace(self.likelihood, parameters=parameters[self.slices[-1].stop :])
        )

    def prior(self, numbering: Numbering) -> tuple[Array, Array, float]:
        """Return the sparse weights' prior precisions, the dense weights' matrix, and the whole's log determinant."""
        diagonal, dense, total = (
            np.zeros(len(numbering.tree.rank)),
            np.zeros((numbering.tree.n_dense,) * 2),
            0.0,
        )
        for k, term in enumerate(self.terms):
            precision, log_determinant = term.precision()
            total += log_determinant
            if term.is_sparse:
                diagonal[numbering.places[k]] = precision
            else:
                dense[numbering.among_dense(k)] = precision
        return diagonal, dense, total


@dataclass(frozen=True)
class _Regression:
    """The sites' `values`, less the offsets, with their `weights`, and the weights' `prior` as `Model.prior` has it."""

    design: Design
    noise: Array
    weights: Array
    values: Array
    prior: tuple[Array, Array, float]

    @classmethod
    def of(cls, model: Model, basis: Basis, sites: Sites) -> "_Regression":
        noise = total(
            term.noise(basis.rows.points, each)
            for term, each in zip(model.terms, basis.features, strict=True)
        )
        return cls(
            basis.design,
            noise,
            sites.weights(noise),
            sites.value - model.offset[:, None],
            model.prior(basis.numbering),
        )

    def solve(self, s: int, blocks: Array) -> tuple[Factor, Array, Array, float]:
        """Return one class's factor L, weights b, fitted values, and −½ (bᵀK⁻¹b + log det K + log det LLᵀ)."""
        design, (diagonal, dense, log_determinant) = self.design, self.prior
        factor, of_factor = Factor.of(design.tree, design.gram(self.weights[s], blocks), diagonal, dense)
        mean = factor.solve(design.transposed_times((self.weights[s] * self.values[s])[:, None]))
        tail = mean[len(mean) - len(dense) :, 0]
        penalty = diagonal @ mean[:, 0] ** 2 + tail @ dense @ tail
        return factor, mean[:, 0], design.times(mean)[:, 0], (log_determinant - penalty) / 2 - of_factor


def _site_terms(sites: Sites, weights: Array, fitted: Array) -> float:
    # Each site's squared value is a constant, left out because it is huge where the site's precision is tiny.
    lost = (sites.precision - weights) * sites.value**2
    return float(np.sum(np.log(weights) + weights * fitted * (2 * sites.value - fitted) + lost) / 2)


def evidence_of_sites(model: Model, basis: Basis, sites: Sites) -> float:
    """Return `Fit.evidence_of_sites` alone, which needs no inverse. It compares bases under the same sites."""
    regression = _Regression.of(model, basis, sites)
    solved = run_all(
        lambda s: regression.solve(s, np.empty(basis.design.tree.blocks[-1]))[2:], range(len(model.offset))
    )
    at_rows, evidences = zip(*solved, strict=True)
    return sum(evidences) + _site_terms(sites, regression.weights, np.array(at_rows) + model.offset[:, None])


@dataclass(frozen=True)
class Fit:
    """The posterior given `sites`. Arrays have a row for each latent class, but the two variances are summed over them.

    `weights` is the diagonal of W, `prior` is as `Model.prior` has it, and `resolved` is the posterior of the weights'
    part of each row's log odds.
    """

    model: Model
    basis: Basis
    sites: Sites
    noise: Array
    weights: Array
    prior: tuple[Array, Array, float]
    factors: list[Factor]
    mean: Array
    weight_variances: Array
    dense_covariance: Array
    resolved: Normal
    gaussian_evidence: float

    @classmethod
    def of(cls, model: Model, basis: Basis, sites: Sites) -> "Fit":
        """Factor, solve and invert, for each latent class."""
        regression, design = _Regression.of(model, basis, sites), basis.design

        def solve(s: int) -> tuple:
            blocks = np.empty(design.tree.blocks[-1])
            factor, mean, at_rows, evidence = regression.solve(s, blocks)
            variances = factor.invert(blocks)
            return (
                factor,
                mean,
                variances,
                factor.dense_covariance(blocks),
                at_rows,
                design.variances(blocks),
                evidence,
            )

        factors, mean, variances, covariances, at_rows, row_variances, evidences = zip(
            *run_all(solve, range(len(model.offset))), strict=True
        )
        resolved = Normal(np.array(at_rows) + model.offset[:, None], np.maximum(row_variances, 1e-300))
        posterior = list(factors), np.array(mean), total(variances), total(covariances), resolved
        return cls(
            model,
            basis,
            sites,
            regression.noise,
            regression.weights,
            regression.prior,
            *posterior,
            sum(evidences),
        )

    @property
    def evidence_of_sites(self) -> float:
        """The log density of the sites' values, short of a constant."""
        return self.gaussian_evidence + _site_terms(self.sites, self.weights, self.resolved.mean)

    def covariance_of(self, k: int) -> Array:
        """Return the k-th term's posterior covariance, summed over the classes; for a sparse term, its diagonal."""
        numbering = self.basis.numbering
        return (
            self.weight_variances[numbering.places[k]]
            if self.model.terms[k].is_sparse
            else self.dense_covariance[numbering.among_dense(k)]
        )

    def contribution(self, k: int) -> Array:
        """Return the k-th term's posterior mean at the rows, ``(rows, latent classes)``."""
        own, place = np.zeros(self.mean.shape[::-1]), self.basis.numbering.places[k]
        own[place] = self.mean[:, place].T
        return self.basis.design.times(own)

    def explained(self, k: int) -> float:
        """Return the degrees of freedom that the k-th term uses, for each latent class."""
        shrunk = np.vdot(self.covariance_of(k), self.model.terms[k].precision()[0]) / len(self.mean)
        return self.basis.numbering.sizes[k] - float(shrunk)

    @property
    def rows(self) -> Rows:
        """The rows."""
        return self.basis.rows

    @cached_property
    def freedom(self) -> Array:
        """One less each row's leverage."""
        return np.maximum(1 - self.weights * self.resolved.variance, _LEAST_FREEDOM)

    @cached_property
    def degrees_of_freedom(self) -> float:
        """The effective number of weights, over all the classes."""
        return float(np.sum(1 - self.freedom))

    @cached_property
    def residual(self) -> Array:
        """C⁻¹ z: each site's residual times its weight."""
        return self.weights * (self.sites.value - self.resolved.mean)

    @cached_property
    def cavity(self) -> Normal:
        """What the other rows say of each row's log odds."""
        variance = self.resolved.variance / self.freedom
        return Normal(self.resolved.mean - variance * self.residual, variance + self.noise)

    @cached_property
    def marginal(self) -> Normal:
        """The posterior of each row's log odds, its own noise included."""
        variance = 1 / (1 / self.cavity.variance + self.sites.precision)
        return Normal(self.resolved.mean + self.noise * self.residual, variance)

    @cached_property
    def tilted(self) -> Tilted:
        """The likelihood's answer to the cavities."""
        return tilt(self.rows, self.model.likelihood, self.cavity, self.marginal)

    @cached_property
    def usage(self) -> Usage:
        """What the terms need to know to choose their bases."""
        residual_precision, variance = (
            (self.weights * self.freedom).max(axis=0),
            self.resolved.variance.min(axis=0) + self.noise,
        )
        return Usage(self.rows, self.weights.max(axis=0), residual_precision, variance)

    @cached_property
    def log_evidence(self) -> float:
        """The sites' Gaussian evidence, with each site's density given its cavity exchanged for the likelihood's."""
        exchange = self.resolved.variance * self.residual**2 / self.freedom - np.log(self.freedom)
        return self.gaussian_evidence + float(np.sum(self.tilted.log_mass + exchange / 2))


@dataclass(frozen=True)
class Derivatives:
    """The log evidence's `gradient` in the hyperparameters, and its average `information`.

    Each latent class's mean of the weights changes with the hyperparameters by L⁻ᵀ times its `whitened_shifts`.
    """

    gradient: Array
    information: Array
    whitened_shifts: list[Array]


def _through_dispersion(fit: Fit) -> Array:
    """Return dC r for the dispersion, which is taken to multiply each site's variance by the design effect."""
    likelihood, sd = fit.model.likelihood, fit.sites.precision**-0.5
    growth = (1 - likelihood.dispersion) * (1 - 1 / likelihood.design_effect(fit.rows.cluster))
    return growth * sd * np.clip(fit.residual * sd, -_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)


def derivatives(fit: Fit) -> Derivatives:
    """Return the gradient ½ (rᵀ dC r − tr C⁻¹ dC) and the information ½ (dC r)ᵀ C⁻¹ (dC r), where r = C⁻¹ z.

    dC r is Φ T + N, where T comes through the prior, and N through the rows' own variances. Since
    Φᵀ C⁻¹ Φ = K⁻¹ − K⁻¹ (L Lᵀ)⁻¹ K⁻¹, only N needs a pass over the rows, and few hyperparameters have one.
    """
    model, basis, n = fit.model, fit.basis, len(fit.model.parameters)
    gradient, through_prior = np.zeros(n), np.zeros((*fit.mean.shape, n))
    by_noise = (fit.residual**2 - fit.weights * fit.freedom).sum(axis=0) / 2
    squares, felt, through_rows = (fit.weights * fit.residual**2).sum(axis=0), list[int](), []
    for k, (term, part) in enumerate(zip(model.terms, model.slices, strict=True)):
        place, jacobian = basis.numbering.places[k], term.noise_jacobian(fit.rows.points, basis.features[k])
        gradient[part], through_prior[:, place, part] = term.derivatives(
            fit.mean[:, place], fit.covariance_of(k)
        )
        gradient[part] += by_noise @ jacobian
        for j in np.flatnonzero(squares @ jacobian**2 > _FELT_INFORMATION):
            felt.append(part.start + j)
            through_rows.append(jacobian[:, j] * fit.residual)
    if len(model.likelihood.parameters):
        gradient[-1] = fit.tilted.score.sum()
        felt.append(n - 1)
        through_rows.append(_through_dispersion(fit))

    def information(s: int) -> tuple[Array, Array]:
        diagonal, dense, _ = fit.prior
        scaled = diagonal[:, None] * through_prior[s]
        scaled[-len(dense) :] = dense @ through_prior[s, -len(dense) :]
        whole = through_prior[s].T @ scaled
        if felt:
            by_row = np.array([each[s] for each in through_rows])
            weighted = by_row * fit.weights[s]
            whole[np.ix_(felt, felt)] += weighted @ by_row.T
            scaled[:, felt] -= basis.design.transposed_times(np.ascontiguousarray(weighted.T))
        whitened = fit.factors[s].forward(scaled)
        return (whole - whitened.T @ whitened) / 2, whitened

    informations, whitened = zip(*run_all(information, range(len(through_prior))), strict=True)
    return Derivatives(gradient, total(informations), list(whitened))
