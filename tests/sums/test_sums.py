"""Every algorithm against the dense formula."""

import numpy as np
import pytest
from helpers import KERNELS, dense_weights, survey
from hypothesis import given
from hypothesis import strategies as st

from probsurf import BetaKernelProcess, DirichletKernelProcess
from probsurf.data.metric import Metric
from probsurf.sums import COARSE, FINE, KernelSums, LocalSources, Own, grid
from probsurf.sums.kernels import make_kernel
from probsurf.sums.lattice import Lattice

ALGORITHMS = ["exact", "tree", "grid", "product"]


def metric_of(scales):
    return Metric(np.array(scales, dtype=float), np.arange(1, len(scales) + 1))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("algorithm", "d"), [(a, d) for a in ALGORITHMS for d in (1, 2, 3, 7) if a != "grid" or d < 4]
)
def test_sums_and_slopes_leave_one_out(algorithm, d, kernel):
    rng = np.random.default_rng(d)
    x, columns = rng.random((333, d)), rng.integers(0, 4, (333, 3)).astype(float)
    scales = rng.uniform(0.3, 0.5, d) * (3 if kernel == "wendland" and d > 2 else 1)

    def dense(scales):
        weights = dense_weights(x, x, kernel, scales)
        np.fill_diagonal(weights, 0)
        return (weights @ columns).T

    sums = KernelSums(LocalSources(x, columns), make_kernel(kernel, d), algorithm, n_counts=3)
    ours = sums(x, metric_of(scales), own=Own(np.arange(333), columns), slopes=True)
    tolerance = 5e-6 if algorithm == "grid" else 1e-10
    exact = dense(scales)
    assert (np.abs(ours[0] - exact).sum(axis=0) <= tolerance * (exact.sum(axis=0) + 1)).all()
    for j, step in enumerate(np.exp(1e-5 * np.eye(d))):
        slope = (dense(scales * step) - dense(scales / step)) / 2e-5
        np.testing.assert_allclose(ours[1 + j], slope, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("tolerance", [COARSE, FINE])
@pytest.mark.parametrize("margin", [0, 0.125])
def test_the_envelope_bounds_one_sources_error(kernel, d, tolerance, margin):
    rng, built, metric = np.random.default_rng(0), make_kernel(kernel, d), metric_of([0.25] * d)
    region = np.array([[0, 1.0]] * d)
    for _ in range(8):
        density = grid.nodes_per_scale(built, d, tolerance.grid) * metric.inverse * rng.uniform(1, 1.5, d)
        source = rng.uniform(0.4, 0.6, (1, d))
        queries = np.clip(source + rng.normal(size=(5000, d)) * 10 ** rng.uniform(-3, 0, (5000, 1)), 0, 1)
        plan = grid.Plan.make(region, metric, built, density, built.reach(1e-14), margin=margin)
        masses = Lattice.spread(source, np.ones((1, 1)), region, density)
        values, bound = grid.convolve(masses, plan, metric, built, 1, False).gather(queries)
        error = np.abs(values - dense_weights(queries, source, kernel, 0.25)[:, 0])
        assert (error <= np.abs(bound) + 1e-10).all()


@st.composite
def hard_cases(draw):
    """Clusters, isolated rows, a far outlier, trials from 1 to 1e6, rare events and queries outside."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    d, n = draw(st.integers(1, 3)), 1200
    x = rng.random((5, d))[rng.integers(5, size=n)] + rng.normal(
        0, draw(st.sampled_from([0.003, 0.05])), (n, d)
    )
    x[:30] = rng.random((30, d))
    x[0] += draw(st.sampled_from([0, 3, 1e4]))
    trials = np.rint(10 ** rng.uniform(0, draw(st.sampled_from([0, 2, 6])), n)).astype(int)
    successes = rng.binomial(trials, draw(st.sampled_from([1e-4, 0.5])) * rng.random(n))
    queries = np.vstack([x[:200], rng.uniform(-0.5, 1.5, (400, d))])
    scale = draw(st.sampled_from([0.02, 0.1, 0.6] if d < 3 else [0.3, 0.8]))
    return (
        x,
        np.column_stack([trials - successes, successes]),
        queries,
        scale,
        draw(st.sampled_from([1e-3, 2])),
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("algorithm", ["tree", "grid", "product"])
@given(case=hard_cases())
def test_the_error_bound_holds_in_hard_cases(algorithm, kernel, case):
    x, counts, queries, scale, strength = case
    settings = {"kernel": kernel, "lengthscale": scale, "prior": "fixed", "prior_strength": strength}
    model = DirichletKernelProcess(algorithm=algorithm, prior_mean=0.25, **settings).fit(x, counts)
    alpha = model.posterior(queries).alpha
    exact = dense_weights(queries, x, kernel, scale) @ counts + strength * np.array([0.75, 0.25])
    assert (alpha > 0).all()
    np.testing.assert_allclose(alpha.sum(axis=1), exact.sum(axis=1), rtol=1e-3)
    np.testing.assert_allclose(
        alpha[:, 1] / alpha.sum(axis=1), exact[:, 1] / exact.sum(axis=1), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("kernel", KERNELS)
@given(case=hard_cases())
def test_the_grid_leaves_isolated_rows_out_cleanly(kernel, case):
    x, counts, _, scale, floor = case
    counts, d = counts.astype(float), x.shape[1]
    sums = KernelSums(LocalSources(x, counts), make_kernel(kernel, d), "grid", 2, floor)
    ours = sums(x, metric_of([scale] * d), own=Own(np.arange(len(x)), counts))[0].T
    weights = dense_weights(x, x, kernel, scale)
    np.fill_diagonal(weights, 0)
    exact = weights @ counts
    assert (ours >= 0).all()
    assert (np.abs(ours - exact).sum(axis=1) <= 5e-6 * (exact.sum(axis=1) + floor)).all()


@pytest.mark.parametrize(
    "settings", [{"prior": "adaptive"}, {"ess": "shepard"}, {"prior": "adaptive", "ess": "shepard"}]
)
@given(case=hard_cases())
def test_the_bound_survives_the_priors_and_shepards_ratios(settings, case):
    x, counts, queries, scale, _ = case
    fast, exact = (
        BetaKernelProcess(lengthscale=scale, algorithm=algorithm, **settings)
        .fit(x, counts)
        .posterior(queries)
        for algorithm in ("grid", "exact")
    )
    np.testing.assert_allclose(fast.mean, exact.mean, atol=1e-5, rtol=0)
    np.testing.assert_allclose(fast.alpha + fast.beta, exact.alpha + exact.beta, rtol=1e-3)


def test_the_grid_answers_dense_data_itself(monkeypatch):
    x, y, trials = survey(40_000)
    model = BetaKernelProcess(lengthscale=0.05).fit(x, y, trials)
    exact = BetaKernelProcess(lengthscale=0.05, algorithm="exact").fit(x, y, trials).posterior(x[:300])
    assert model.algorithm_ == "grid"
    monkeypatch.delattr(LocalSources, "pairwise")
    np.testing.assert_allclose(model.posterior(x).mean[:300], exact.mean, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("n", "d", "scale", "expected"),
    [(50, 2, 0.1, "exact"), (20_000, 5, 0.01, "tree"), (2000, 150, 3, "product")],
)
def test_auto_picks_by_cost(n, d, scale, expected):
    assert BetaKernelProcess(lengthscale=scale).fit(*survey(n, d)).algorithm_ == expected


def test_sampled_tuning_finds_a_length_scale_as_good_as_the_best():
    x, y, trials = survey(120_000)
    model = BetaKernelProcess(isotropic=True).fit(x, y, trials)
    small = BetaKernelProcess(isotropic=True).fit(x[:3000], y[:3000], trials[:3000])
    assert (model.lengthscale_ < 0.7 * small.lengthscale_).all()
    assert model.loss_curve([0.8, 1, 1.25]).argmin() == 1
