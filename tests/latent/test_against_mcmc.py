"""The calibrated model's posterior, against a long run of Metropolis chains on the same model."""

import numpy as np
import pytest
from helpers import KERNELS, dense_weights
from scipy.special import betaln, expit

from probsurf import CalibratedKernelProcess
from probsurf.latent.climb import Start, climb
from probsurf.latent.rows import Rows
from probsurf.latent.sites import Normal
from probsurf.latent.terms import Smooth
from probsurf.latent.terms.unevenness import local_amplitude
from probsurf.sums import Placement

CHAINS, STEPS, HYPERPARAMETERS = 200, 1200, 2000


def curve(rng):
    x = rng.random((40, 1))
    return {}, x, rng.binomial(4, expit(2 * np.sin(6 * x[:, 0]))), 4


def rare_labels(rng):
    x = rng.random((50, 2))
    return {}, x, rng.binomial(1, expit(4 * x[:, 0] - 4)), 1


def groups(rng):
    x = np.arange(24)[:, None] % 8
    return {"space": {0: "category"}}, x, rng.binomial(6, rng.beta(2, 3, 8)[x[:, 0]]), 6


def covariance(model, points):
    """The prior covariance of the log odds. A smooth term's is its kernel's, with no centres."""
    total = 1e-8 * np.eye(len(points))
    for term in model.terms:
        if isinstance(term, Smooth):
            x, scales = points[:, term.axes], 1 / term.metric(term.parameters).inverse
            sd = np.exp(term.parameters[0]) * local_amplitude(x, term.parameters[1 + len(term.ends) :])
            total += dense_weights(x, x, KERNELS[term.kernel.code], scales) * sd * sd[:, None]
            continue
        features, precision = term.combine(points, Placement(), np.eye(term.n_weights)), term.precision()[0]
        total += features @ np.linalg.solve(np.diag(precision) if term.is_sparse else precision, features.T)
        total += np.diag(term.noise(points, term.features(points, Placement())))
    return total


def prior_draws(model, rng):
    prior = model.hyperprior
    draws = rng.normal(prior.mean, prior.sd, (8 * HYPERPARAMETERS, len(prior.mean)))
    is_inside = ((prior.low < draws) & (draws < prior.high)).all(axis=1)
    is_kept = is_inside & (rng.exponential(size=len(draws)) > 10 * np.log1p(np.exp(draws) / 10) @ prior.rate)
    return [model.at(each) for each in draws[is_kept][:HYPERPARAMETERS]]


def standardised(roots, offset, y, m):
    """Laplace's approximation of u, where the log odds are offset + root · u: its mode and its covariance's root."""
    u = np.zeros((*roots.shape[:2], 1))
    for _ in range(12):
        p = expit(offset + roots @ u)
        precision = np.eye(len(y)) + roots.mT @ (m * p * (1 - p) * roots)
        step = np.linalg.solve(precision, roots.mT @ (y[:, None] - m * p) - u)
        u += step / np.maximum(1, np.abs(roots @ step).max(axis=1, keepdims=True) / 2)
    return u, np.linalg.cholesky(np.linalg.inv(precision))


def chain_means(models, points, y, m, rng):
    """Each chain's means of f, f², p and p².

    A chain holds one of the models, and a standardised v. That only makes it mix fast: its target is exact.
    """
    roots, offset = (
        np.array([np.linalg.cholesky(covariance(each, points)) for each in models]),
        models[0].offset,
    )
    strengths = np.array([1 / max(each.likelihood.dispersion, 1e-7) - 1 for each in models])[:, None]
    modes, scales = standardised(roots, offset, y, m)
    log_jacobians = np.linalg.slogdet(scales)[1]

    def state(k, v):
        u = modes[k] + scales[k] @ v[..., None]
        f = np.clip(offset + (roots[k] @ u)[..., 0], -100, 100)
        a, b = strengths[k] * expit(f), strengths[k] * expit(-f)
        logs = betaln(a + y, b + m - y) - betaln(a, b) + (v**2 - u[..., 0] ** 2) / 2
        return k, v, f, logs.sum(axis=1) + log_jacobians[k]

    now, sums = state(rng.integers(len(models), size=CHAINS), np.zeros((CHAINS, len(y)))), 0
    for step in range(STEPS):
        k, v, _, height = now
        if step % 2 and len(models) > 1:
            new = state(rng.integers(len(models), size=CHAINS), v)
        else:  # a rotation towards a fresh draw leaves a standard normal as it is
            angle = rng.uniform(0, np.pi / 2, (CHAINS, 1))
            new = state(k, np.cos(angle) * v + np.sin(angle) * rng.normal(size=v.shape))
        is_taken = new[-1] - height > -rng.exponential(size=CHAINS)
        now = [np.where(is_taken, a.T, b.T).T for a, b in zip(new, now, strict=True)]
        if step >= STEPS // 3:
            sums = sums + np.array([f := now[2], f**2, p := expit(f), p**2])
    return sums / (STEPS - STEPS // 3)


@pytest.fixture(params=[curve, rare_labels, groups], scope="module")
def problem(request):
    settings, x, y, m = request.param(np.random.default_rng(0))
    estimator = CalibratedKernelProcess(**settings).fit(x, y, trials=m)
    return estimator, x, estimator._model.surface.model, estimator._model.chart.points(x * 1.0), y, m


def test_expectation_propagation_at_fixed_hyperparameters(problem):
    _, _, model, points, y, m = problem
    rows = Rows(points, np.column_stack([m - y, y]) * 1.0, np.full(len(y), float(m)))
    start = Start.from_guess(rows, model, Normal(np.zeros((1, len(y))), np.ones((1, len(y)))), 0.1)
    found = climb(model, start, Placement(), tolerance=1e-4, tunes=False).fit.marginal
    f, squares = chain_means([model], points, y, m, np.random.default_rng(1))[:2]
    sd, error = np.sqrt(squares.mean(axis=0) - f.mean(axis=0) ** 2), f.std(axis=0) / np.sqrt(CHAINS)
    assert (np.abs(found.mean[0] - f.mean(axis=0)) < 4 * error + 0.02 * sd).all()
    assert (np.abs(np.sqrt(found.variance[0]) - sd) < 4 * error + 0.03 * sd).all()


def test_the_reported_posterior_with_the_hyperparameters_integrated_out(problem):
    """The reported one is an approximation that leans to caution, so it is wider more often than narrower."""
    estimator, x, model, points, y, m = problem
    rng = np.random.default_rng(2)
    p, squares = chain_means(prior_draws(model, rng), points, y, m, rng)[2:].mean(axis=1)
    posterior, sd = estimator.posterior(x), np.sqrt(squares - p**2)
    assert np.sqrt(np.mean(((posterior.mean - p) / sd) ** 2)) < 0.2
    assert (posterior.std > 0.75 * sd).all()
    assert 0.95 < np.median(posterior.std / sd) < 1.25
