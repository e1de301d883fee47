"""The likelihood, the terms and the objective, against their definitions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, gamma, gammaln, kv, logit, logsumexp
from scipy.stats import betabinom, binom, norm

from probsurf.latent.basis import build
from probsurf.latent.evidence import Fit, Model, derivatives
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.margins import logistic_moments
from probsurf.latent.rows import Rows
from probsurf.latent.sites import Normal, tilt
from probsurf.latent.terms import Effects, Multilevel, Parabolas, Polynomials, Slopes, Smooth, Usage
from probsurf.sums import Placement
from probsurf.sums.kernels import GAUSSIAN, MATERN52, Kernel

BOX, PLANE = np.array([[0.0, 1], [0, 1]]), np.arange(2)


def likelihood_of(rho):
    return Likelihood(logit([rho]) if rho else np.empty(0))


def log_likelihood(y, m, f, rho):
    """Without the binomial coefficient."""
    p, strength = expit(f), 1 / (rho or 1) - 1
    logs = betabinom.logpmf(y, m, strength * p, strength * expit(-f)) if rho else binom.logpmf(y, m, p)
    return logs - (gammaln(m + 1) - gammaln(y + 1) - gammaln(m - y + 1))


def rows_of(points, y, m):
    return Rows(points, np.column_stack([m - y, y]).astype(float), m.astype(float))


def settled(model, basis):
    guess = Normal(np.zeros((1, len(basis.rows))), np.ones((1, len(basis.rows))))
    fit = Fit.of(model, basis, tilt(basis.rows, model.likelihood, guess, guess).sites)
    for _ in range(25):
        fit = Fit.of(model, basis, fit.sites.towards(fit.tilted.sites, 0.8))
    return fit


def with_basis(terms, rows, rho):
    usage = Usage(rows, rows.trials / 5, rows.trials / 8, np.full(len(rows), 0.05))
    terms, basis = build([term.rebuilt(usage) for term in terms], usage, Placement(), {})
    return Model(np.zeros(1), tuple(terms), likelihood_of(rho)), basis


@pytest.mark.parametrize("rho", [0, 0.001, 0.2])
def test_tilted_moments_match_a_fine_grid(rho):
    rng, n = np.random.default_rng(0), 60
    m = np.rint(10 ** rng.uniform(0.3, 3, n))
    mean, sd = rng.normal(-1, 1.5, n), rng.uniform(0.05, 1, n)
    y = rng.binomial(m.astype(int), expit(mean + sd * rng.normal(size=n)))
    cavity = Normal(mean[None], sd[None] ** 2)
    tilted = tilt(rows_of(np.zeros((n, 1)), y, m), likelihood_of(rho), cavity, cavity)
    z = np.linspace(-7, 7, 4001)[:, None]
    f = mean + sd * z
    logs = log_likelihood(y, m, f, rho) + norm.logpdf(z) + np.log(z[1] - z[0])
    share = np.exp(logs - logsumexp(logs, axis=0))
    centre = (share * f).sum(axis=0)
    variance = (share * (f - centre) ** 2).sum(axis=0)
    precision = tilted.sites.precision[0] + sd**-2
    matched = (tilted.sites.precision[0] * tilted.sites.value[0] + mean / sd**2) / precision
    np.testing.assert_allclose(tilted.log_mass[0], logsumexp(logs, axis=0), atol=2e-3)
    np.testing.assert_allclose((matched - centre) / np.sqrt(variance), 0, atol=5e-3)
    np.testing.assert_allclose(1 / precision, np.minimum(variance, sd**2), rtol=0.01)


@pytest.mark.parametrize("rho", [0, 0.1])
def test_the_evidence_matches_integration(rho):
    rng = np.random.default_rng(1)
    x, m = rng.random((30, 1)), rng.integers(1, 20, 30)
    y = rng.binomial(m, expit(3 * x[:, 0] - 2))
    model, basis = with_basis([Slopes.over(BOX[:1], x).at(np.log([2.0]))], rows_of(x, y, m), rho)
    intercept, slope = np.mgrid[-4:4:0.04, -4:8:0.04]
    logs = log_likelihood(y, m, intercept[..., None] + slope[..., None] * (x[:, 0] - 0.5), rho).sum(axis=-1)
    exact = logsumexp(logs + norm.logpdf(intercept, 0, 1.5) + norm.logpdf(slope, 0, 2)) + 2 * np.log(0.04)
    assert settled(model, basis).log_evidence == pytest.approx(exact, abs=0.02)


TERMS = {
    "smooth": Smooth.over(PLANE, PLANE + 1, Kernel(GAUSSIAN), 0.6, 100),
    "uneven smooth": Smooth.over(PLANE, PLANE + 1, Kernel(MATERN52), 0.6, 100).made_uneven(),
    "multilevel": Multilevel.over(PLANE, 0, 0.8),
    "uneven multilevel": Multilevel.over(PLANE, 0, 0.8).made_uneven(),
    "a field for each level": Multilevel.over(np.arange(3), 1, 0.5, 0.4),
    "parabolas": Parabolas.over(PLANE, 0.8 * BOX, np.array([0.3, 0.5]), np.array([0.2, 0.3]), np.ones(2)),
    "polynomials": Polynomials.over(0.8 * BOX, np.arange(3)),
    "polynomials with a factor": Polynomials.over(BOX, np.arange(3)).with_factors(np.ones((3, 1)), [0.3], 1),
    "effects": Effects.over(np.array([2])),
}


@pytest.mark.parametrize("name", TERMS)
def test_the_gradient_matches_differences(name):
    rng = np.random.default_rng(2)
    x, m = np.column_stack([rng.random((150, 2)), rng.integers(4, size=150)]), rng.integers(1, 30, 150)
    y = rng.binomial(m, expit(np.sin(6 * x[:, 0]) + x[:, 1] - x[:, 2] / 3))
    model, basis = with_basis([Slopes.over(BOX, x), TERMS[name]], rows_of(x, y, m), 0.02)
    model = model.at(model.parameters + rng.normal(0, 0.1, len(model.parameters)))
    directions = rng.normal(size=(3, len(model.parameters)))
    heights = [
        [settled(model.at(model.parameters + step * each), basis).log_evidence for step in (-1e-3, 1e-3)]
        for each in directions
    ]
    gradient = derivatives(settled(model, basis)).gradient
    np.testing.assert_allclose(directions @ gradient, np.diff(heights)[:, 0] / 2e-3, rtol=0.01, atol=0.05)


@pytest.mark.parametrize("nu", [0.5, 1.5])
def test_the_levels_add_up_to_a_matern_field(nu):
    rng, distances = np.random.default_rng(3), np.array([0.01, 0.03, 0.06, 0.1, 0.2])
    x = rng.uniform(0, 0.8, (400, 1)) + np.append(0, distances)
    field = Multilevel.over(np.arange(1), 0, 1.0, 0.06)
    field = field.at(np.append(field.parameters[:2], np.log(nu - 0.45)))
    rows = rows_of(x.reshape(-1, 1), np.zeros(x.size), np.ones(x.size))
    field = field.rebuilt(Usage(rows, *np.full((2, x.size), 1e4), np.full(x.size, 1e-3)))
    roots = field.combine(rows.points, Placement(), np.diag(field.precision()[0] ** -0.5)).reshape(
        *x.shape, -1
    )
    correlation = np.mean(np.vecdot(roots[:, :1], roots[:, 1:]), axis=0)
    z = 2 * nu / np.sqrt(nu + 0.5) * distances / field.ranges[0]
    np.testing.assert_allclose(correlation, 2 ** (1 - nu) / gamma(nu) * z**nu * kv(nu, z), atol=0.04)


@pytest.mark.parametrize("reach", [0.15, 0.6])
def test_a_polynomial_has_the_variance_that_the_kernel_gives_it(reach):
    x = np.column_stack([(np.arange(1000) + 0.5) / 2000, np.zeros(1000)])
    term = Polynomials.over(BOX[:1] / 2, PLANE).at(np.log([2, reach]))
    term = term.rebuilt(Usage(rows_of(x, x[:, 1], x[:, 1] + 1), *np.ones((3, len(x)))))
    features, covariance = term.features(x, Placement()), 4 * np.exp(-(((x[:, :1] - x[:, 0]) / reach) ** 2))
    projected = np.diag(features.values.T @ covariance @ features.values) / len(x) ** 2
    np.testing.assert_allclose(term.prior_variances, projected, rtol=0.01, atol=1e-6)
    np.testing.assert_allclose(term.prior_variances.sum() + term.noise(x, features), 4)


def test_a_thinned_term_grows_back_once_there_is_room():
    rng = np.random.default_rng(4)
    x, m = np.column_stack([rng.random((600, 2)), rng.integers(30, size=600)]), np.full(600, 20)
    whole = Polynomials.over(BOX, np.arange(3))
    sizes = [
        with_basis([Slopes.over(BOX, x), term], rows_of(x, m // 2, m), 0)[0].terms[1].n_weights
        for term in (whole, replace(whole, most_weights=40))
    ]
    assert sizes[0] == sizes[1] > 200


def test_the_information_matches_the_dense_formula():
    rng = np.random.default_rng(5)
    x, m = np.column_stack([rng.random((60, 2)), rng.integers(4, size=60)]), rng.integers(1, 30, 60)
    terms = [Slopes.over(BOX, x), TERMS["smooth"], TERMS["a field for each level"]]
    fit = settled(*with_basis(terms, rows_of(x, rng.binomial(m, expit(np.sin(6 * x[:, 0]))), m), 0))

    def covariance(parameters):
        total = np.diag(1 / fit.sites.precision[0])
        for term in fit.model.at(parameters).terms:
            features, precision = term.features(x, Placement()), term.precision()[0]
            phi = features.times(np.eye(term.n_weights))
            total += phi @ np.linalg.solve(np.diag(precision) if term.is_sparse else precision, phi.T)
            total += np.diag(term.noise(x, features))
        return total

    at, steps = fit.model.parameters, 1e-3 * np.eye(len(fit.model.parameters))
    moves = np.array(
        [(covariance(at + step) - covariance(at - step)) @ fit.residual[0] / 2e-3 for step in steps]
    )
    expected = moves @ np.linalg.solve(covariance(at), moves.T) / 2
    np.testing.assert_allclose(derivatives(fit).information, expected, rtol=0.01, atol=0.02)


def test_the_moments_of_a_probability_match_a_fine_grid():
    mean, sd = np.array(np.meshgrid([-12, -3, 0.5, 8], [0.01, 1, 1.99, 2.01, 6]))
    z = np.linspace(-12, 12, 20_001)
    p, share = expit(mean[..., None] + sd[..., None] * z), norm.pdf(z) * (z[1] - z[0])
    first, rest, variance = logistic_moments(mean, sd)
    np.testing.assert_allclose([first, rest], [p @ share, (1 - p) @ share], rtol=2e-3)
    np.testing.assert_allclose(variance, (p - (p @ share)[..., None]) ** 2 @ share, rtol=0.02)
