"""The one interface of every estimator's posterior."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import survey, three_classes
from scipy import stats

from probsurf import BetaKernelProcess, DirichletKernelProcess

QUERIES = np.random.default_rng(9).random((7, 2))


def check_consistency(posterior, shape):
    draws = posterior.sample(20_000, random_state=0)
    assert draws.shape == (20_000, *shape)
    assert (np.abs(draws.mean(axis=0) - posterior.mean) < 0.1 * posterior.std).all()
    np.testing.assert_allclose(draws.std(axis=0), posterior.std, rtol=0.15)
    lower, upper = posterior.interval(0.8)
    np.testing.assert_allclose(((draws > lower) & (draws < upper)).mean(axis=0), 0.8, atol=0.06)
    np.testing.assert_allclose((draws > 0.4).mean(axis=0), posterior.exceedance(0.4), atol=0.04)
    np.testing.assert_array_equal(posterior.sample(3, random_state=1), posterior.sample(3, random_state=1))

    counts = posterior.predictive(12)
    k = np.arange(13).reshape(-1, *[1] * len(shape))
    pmf = np.exp(counts.logpmf(k))
    np.testing.assert_allclose(pmf.sum(axis=0), 1)
    np.testing.assert_allclose((k * pmf).sum(axis=0), 12 * posterior.mean)
    np.testing.assert_allclose(((k - counts.mean) ** 2 * pmf).sum(axis=0), counts.variance)
    return draws


def test_two_classes(estimator):
    check_consistency(estimator().fit(*survey(50)).posterior(QUERIES), (7,))


def test_more_classes(multiclass):
    posterior = multiclass().fit(*three_classes(80)).posterior(QUERIES)
    np.testing.assert_allclose(check_consistency(posterior, (7, 3)).sum(axis=-1), 1, rtol=1e-5)
    assert list(posterior.to_frame().columns)[:4] == ["mean_0", "mean_1", "mean_2", "std_0"]


def test_dirichlet_estimators_describe_both_of_two_classes():
    posterior = DirichletKernelProcess().fit(*survey(50)).posterior(QUERIES)
    np.testing.assert_allclose(check_consistency(posterior, (7, 2)).sum(axis=-1), 1)


def test_tiny_shapes_give_finite_draws():
    model = DirichletKernelProcess(
        prior="fixed", prior_strength=3e-3, prior_mean=[0.2, 0.3, 0.5], lengthscale=1
    )
    draws = model.fit([[0]], [[1, 1, 1]]).posterior([[99]]).sample(10_000, random_state=0)
    np.testing.assert_allclose(draws.mean(axis=0), [[0.2, 0.3, 0.5]], atol=4 * 0.5 / 100)


@pytest.mark.parametrize("t", [0, 1e-9, 0.3, 1])
def test_exceedance_and_the_ends_of_the_quantiles(t):
    posterior = BetaKernelProcess().fit(*survey(50)).posterior(QUERIES)
    np.testing.assert_allclose(posterior.exceedance(t), stats.beta.sf(t, posterior.alpha, posterior.beta))
    np.testing.assert_allclose(
        posterior.quantile(t), stats.beta.ppf(t, posterior.alpha, posterior.beta), rtol=1e-7
    )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_come_back_in_the_library_they_came_in(frame):
    table = frame({"dose": [1.0, 2, 3]})
    out = BetaKernelProcess().fit(table, [0, 2, 5], trials=5).posterior(table).to_frame()
    assert isinstance(out, frame)
    assert list(out.columns) == ["mean", "std", "lower", "upper", "extrapolated"]


@pytest.mark.parametrize(
    ("method", "argument", "name"),
    [
        ("interval", 95, "level"),
        ("quantile", -1, "p"),
        ("exceedance", 20, "t"),
        ("sample", 0, "n_draws"),
        ("predictive", 2.5, "trials"),
        ("predictive", [1, 2], "trials"),
    ],
)
def test_bad_arguments_are_named(method, argument, name):
    with pytest.raises(ValueError, match=f"^{name} "):
        getattr(BetaKernelProcess().fit(*survey(20)).posterior(QUERIES), method)(argument)
