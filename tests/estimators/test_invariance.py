"""What must change nothing: row order, units, class names, split rows, threads and forks."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import survey, three_classes
from hypothesis import given
from hypothesis import strategies as st

import probsurf
from probsurf import BetaKernelProcess

QUERIES = np.random.default_rng(9).random((50, 2))
SEEDS = st.integers(0, 10_000)
PROCESSES = pytest.mark.parametrize(
    "kind", [getattr(probsurf, name) for name in probsurf.ESTIMATORS if name.startswith(("Dir", "Cal"))]
)


def assert_same_fit(kind, one, other):
    np.testing.assert_array_equal(*(kind().fit(*data).posterior(QUERIES).alpha for data in (one, other)))


def split_in_two(x, counts, rng):
    part = rng.binomial(counts, 0.5)
    return np.vstack([x, x]), np.vstack([part, counts - part])


def shuffled(x, counts, rng):
    order = rng.permutation(len(x))
    return x[order], counts[order]


@PROCESSES
@given(seed=SEEDS)
def test_row_order(kind, seed):
    rng = np.random.default_rng(seed)
    data = split_in_two(*three_classes(60, seed), rng)
    assert_same_fit(kind, data, shuffled(*data, rng))


@given(seed=SEEDS)
def test_split_rows(seed):
    rng, data = np.random.default_rng(seed), three_classes(60, seed)
    assert_same_fit(probsurf.DirichletKernelProcess, data, shuffled(*split_in_two(*data, rng), rng))


@PROCESSES
@given(seed=SEEDS)
def test_rows_split_into_people(kind, seed):
    x, counts = three_classes(60, seed)
    rows, labels = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 3)
    assert_same_fit(kind, (x, counts), shuffled(x[rows], labels, np.random.default_rng(seed)))


@PROCESSES
@given(seed=SEEDS, unit=st.sampled_from([1e-3, 7.0, 1e5]), shift=st.sampled_from([0, -40, 1.7e4]))
def test_units(kind, seed, unit, shift):
    x, counts = three_classes(60, seed)

    def convert(x):
        return (x + shift) * [unit, 1 / unit]

    plain, converted = kind().fit(x, counts), kind().fit(convert(x), counts)
    np.testing.assert_allclose(
        converted.predict_proba(convert(QUERIES)), plain.predict_proba(QUERIES), atol=1e-6
    )
    np.testing.assert_allclose(converted.lengthscale_, plain.lengthscale_ * [unit, 1 / unit], rtol=1e-5)


@PROCESSES
@given(seed=SEEDS, names=st.permutations(["ash", "elm", "oak"]))
def test_class_names(kind, seed, names):
    x, counts = three_classes(80, seed, most=1)
    labels = counts.argmax(axis=1)
    renamed = kind().fit(x, np.array(names)[labels]).predict_proba(QUERIES)
    np.testing.assert_allclose(
        renamed, kind().fit(x, labels).predict_proba(QUERIES)[:, np.argsort(names)], atol=1e-6
    )


def test_pos_label_mirrors_the_posterior(estimator):
    x, y, _ = survey(100, most=1)
    labels = np.array(["alive", "dead"])[y]
    dead, alive = estimator().fit(x, labels), estimator(pos_label="alive", threshold=0.3).fit(x, labels)
    np.testing.assert_allclose(alive.posterior(QUERIES).mean, 1 - dead.posterior(QUERIES).mean, atol=1e-6)
    np.testing.assert_array_equal(alive.predict(QUERIES) == "alive", alive.posterior(QUERIES).mean > 0.3)
    assert alive.summary().facts["positive_class"] == "alive"


@pytest.mark.parametrize("n", [600, 12_000])
def test_threads(smoother, n):
    x, y, trials = survey(n)
    one, five = (smoother(n_jobs=n_jobs).fit(x, y, trials).posterior(x).interval() for n_jobs in (1, 5))
    np.testing.assert_array_equal(one, five)


def fitted_means(seed):
    return BetaKernelProcess().fit(*survey(1500, seed=seed)).posterior(QUERIES).mean


def test_fitting_from_threads():
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(fitted_means, range(4))), list(map(fitted_means, range(4)))
        )


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fitting_after_a_fork():
    expected = fitted_means(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fitted_means, [0]).get(timeout=60), expected)


def test_a_used_model_pickles(estimator):
    model = estimator().fit(*survey(50))
    expected = model.predict_proba(QUERIES)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(QUERIES), expected)


def test_the_library_needs_neither_a_writable_cache_nor_the_command_lines_packages():
    script = """if True:
        import sys, numba.core.caching
        def unwritable(self): raise PermissionError
        for locator in numba.core.caching.CacheImpl._locator_classes: locator.ensure_cache_path = unwritable
        sys.modules.update(dict.fromkeys(["cyclopts", "rich", "duckdb", "matplotlib", "arviz_stats"]))
        from probsurf import BetaKernelProcess
        from probsurf.sums.pairs import _sweep
        model = BetaKernelProcess().fit([[0], [1], [2], [3]], [0, 1, 8, 9], trials=9)
        print(model.predict([[3]]), _sweep.stats.cache_path)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["[1]", "None"]
