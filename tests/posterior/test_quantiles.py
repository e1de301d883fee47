"""Beta and beta-binomial quantiles against arbitrary precision and SciPy."""

import itertools

import mpmath
import numpy as np
import pytest
from scipy import special, stats
from scipy.special import expit

from probsurf.posterior import Predictive
from probsurf.posterior.beta_quantile import logit_quantiles

LEVELS = np.array([1e-9, 1e-3, 0.025, 0.3, 0.5, 0.8, 0.975, 1 - 1e-6])


def test_moderate_shapes_match_scipy():
    a, b = 10 ** np.random.default_rng(0).uniform(-1, 6, (2, 20_000))
    ours = special.expit(logit_quantiles(a, b, special.ndtri(LEVELS)))
    theirs = special.betaincinv(a[:, None], b[:, None], LEVELS)
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=0)
    np.testing.assert_allclose(ours[:, 1:-1], theirs[:, 1:-1], atol=2e-9, rtol=0)


def mass_below(a, b, t):
    """P(logit < t), by integrating the logit's density at 40 digits."""
    with mpmath.workdps(40):
        a, b, t = mpmath.mpf(a), mpmath.mpf(b), mpmath.mpf(t)
        log_beta = mpmath.loggamma(a) + mpmath.loggamma(b) - mpmath.loggamma(a + b)
        mode, width = mpmath.log(a / b), min(1, mpmath.sqrt(1 / a + 1 / b))
        cuts = sorted(mode + sign * width * 4**k for k in range(11) for sign in (-1, 1))
        cuts = [cuts[0] - 1e5, *(cut for cut in cuts if cut < t), t]

        def density(u):
            return mpmath.exp(-a * mpmath.log1p(mpmath.exp(-u)) - b * mpmath.log1p(mpmath.exp(u)) - log_beta)

        return float(mpmath.quad(density, cuts, method="gauss-legendre", maxdegree=4))


@pytest.mark.parametrize(("a", "b"), list(itertools.product([1e-3, 0.4, 30, 1e5, 1e12], repeat=2)))
def test_extreme_shapes_invert_the_distribution_function(a, b):
    levels = [0.025, 0.6, 0.9995]
    logits = logit_quantiles(np.array([a]), np.array([b]), special.ndtri(levels))[0]
    np.testing.assert_allclose([mass_below(a, b, t) for t in logits], levels, atol=1e-8)


def test_quantiles_are_finite_and_ordered_for_any_shapes():
    a, b = 10 ** np.random.default_rng(1).uniform(-6, 15, (2, 50_000))
    logits = logit_quantiles(a, b, np.linspace(-7, 7, 15))
    assert np.isfinite(logits).all()
    assert (np.diff(logits) > 0).all()


def test_rough_quantiles_are_within_a_hundredth_of_a_deviation():
    a, b = 10 ** np.random.default_rng(2).uniform(-1, 3, (2, 5000))
    z = np.linspace(-3.5, 3.5, 15)
    error = logit_quantiles(a, b, z, rough=True) - logit_quantiles(a, b, z)
    deviation = np.sqrt(special.polygamma(1, a) + special.polygamma(1, b))
    assert np.abs(error / deviation[:, None]).max() < 0.01


@pytest.mark.parametrize("trials", [0, 1, 25, 700, 30_000])
def test_counts_match_the_summed_pmf(trials):
    a, b = 10 ** np.random.default_rng(trials).uniform(-3, 5, (2, 150))
    counts = Predictive(np.full(150, float(trials)), a, b)
    k = np.arange(trials + 1)[:, None]
    expected = stats.betabinom.logpmf(k, trials, a, b)
    np.testing.assert_allclose(counts.logpmf(k), expected, atol=1e-7, rtol=1e-9)
    cdf = np.cumsum(np.exp(expected), axis=0)
    for level in 1e-4, 0.025, 0.5, 0.975:
        np.testing.assert_array_equal(counts.quantile(level), (cdf < level).sum(axis=0))


@pytest.mark.parametrize("level", [0.025, 0.5, 0.975])
def test_a_billion_trials_reach_both_limits(level):
    n = 1e9
    a, b = np.array([1e-3, 0.5, 1, 3, 40.0]), np.array([2, 0.5, 1, 1e-2, 70.0])
    wide = Predictive(np.full(5, n), a, b).quantile(level)
    np.testing.assert_allclose(wide, n * special.betaincinv(a, b, level), atol=100)

    p = np.array([1e-9, 1e-4, 0.3])
    narrow = Predictive(np.full(3, n), 1e15 * p, 1e15 * (1 - p)).quantile(level)
    np.testing.assert_allclose(narrow, stats.binom.ppf(level, n, p), atol=1)


def test_impossible_counts_have_no_probability():
    counts = Predictive(np.array([5.0]), np.array([2.0]), np.array([3.0]))
    assert np.isneginf(counts.logpmf([[-1], [6], [2.5]])).all()


def test_many_rough_quantiles_at_small_shapes_are_within_a_hundredth_of_a_deviation():
    a, b = (each.ravel() for each in np.meshgrid(*[np.r_[np.geomspace(0.01, 8, 25), 1e3, 1e9]] * 2))
    z = np.linspace(-4.5, 4.5, 203)
    rough, exact = (expit(logit_quantiles(a, b, z, rough=rough)) for rough in (True, False))
    assert (np.abs(rough - exact).max(axis=1) < 0.01 * np.sqrt(a * b / (a + b + 1)) / (a + b)).all()
