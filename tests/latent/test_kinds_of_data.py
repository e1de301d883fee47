"""Kinds of ordinary data on which a smoother can be sure and wrong."""

import numpy as np
import pandas as pd
import pytest
from rough_fields import matern_field
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from probsurf import CalibratedKernelProcess, Periodic, load


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def scores(model, X, p):
    """The RMSE and the coverage."""
    posterior = model.posterior(X)
    lower, upper = posterior.interval()
    return np.sqrt(np.mean((posterior.mean - p) ** 2)), np.mean((lower < p) & (p < upper))


def held_out(rng, X, p, trials, **settings):
    """The scores on the last 500 rows of a fit to the others."""
    p = np.asarray(p)
    model = CalibratedKernelProcess(**settings).fit(X[:-500], rng.binomial(trials, p[:-500]), trials=trials)
    assert model.converged_
    return scores(model, X[-500:], p[-500:])


def kriged(x, y, trials, queries, nu, reach):
    """The posterior mode under the true Matérn prior, by dense Newton steps."""

    def covariance(a, b):
        z = np.sqrt(8 * nu) / reach * cdist(a, b)
        return np.exp(-z) * (1 + z * (nu == 1.5))

    prior, p = covariance(x, x), np.full(len(x), 0.5)
    for _ in range(4):
        weights = trials * p * (1 - p)
        alpha = np.linalg.solve(prior + np.diag(1 / weights), logit(p) + (y - trials * p) / weights)
        p = expit(prior @ alpha)
    return expit(covariance(queries, x) @ alpha)


@pytest.mark.parametrize(("nu", "reach"), [(0.5, 0.2), (1.5, 0.08)])
def test_rough_fields_are_fitted_as_well_as_by_their_true_prior(rng, nu, reach):
    results = []
    for x, queries in rng.random((5, 2, 1000, 2)):
        field = matern_field(nu, reach, rng)
        y, p = rng.binomial(20, expit(field(x))), expit(field(queries))
        best = np.sqrt(np.mean((kriged(x, y, 20, queries, nu, reach) - p) ** 2))
        results.append([*scores(CalibratedKernelProcess().fit(x, y, trials=20), queries, p), best])
    rmse, covered, best = np.mean(results, axis=0)
    assert rmse < 1.03 * best
    assert 0.92 < covered < 0.98


def test_a_well_measured_site_keeps_its_own_rate(rng):
    x = rng.random((60, 2))
    p = expit(matern_field(0.5, 0.3, rng)(x))
    model = CalibratedKernelProcess().fit(x, y := rng.binomial(1000, p), trials=1000)
    assert scores(model, x, p)[0] < 2 * np.std(y / 1000 - p)


def test_a_field_that_reaches_further_one_way_is_stretched(rng):
    x = rng.random((2000, 2))
    y = rng.binomial(20, expit(matern_field(1, 0.08, rng)(x / [1, 4])))
    across, along = CalibratedKernelProcess().fit(x, y, trials=20).terms_[0].ranges.values()
    assert 2.5 < along / across < 6


@pytest.mark.parametrize(("d", "waves"), [(1, 45), (2, 5)])
def test_a_strong_signal_at_a_short_scale_is_found(rng, d, waves):
    x = rng.random((4500, d))
    p = expit(2 * np.sin(2 * np.pi * waves * x).prod(axis=1))
    rmse, covered = held_out(rng, x, p, 1)
    assert rmse < 0.65 * p.std()
    assert covered > 0.88


def test_a_map_is_kept_in_a_year_that_is_new(rng):
    sites = pd.DataFrame({"x": rng.random(500), "y": rng.random(500), "year": rng.integers(2010, 2016, 500)})
    p = expit(2 * np.cos(4 * sites.y) + sites.x - 1)
    model = CalibratedKernelProcess().fit(sites, rng.binomial(40, p), trials=40)
    assert scores(model, sites.assign(year=2018), p)[0] < 0.04


def test_a_curve_goes_on_from_where_it_ended():
    distance = np.arange(1.0, 21)[:, None]
    model = CalibratedKernelProcess().fit(
        distance, np.rint(5000 * expit(3 - 2 * np.log(distance[:, 0]))), 5000
    )
    end, beyond = model.posterior([[20]]), model.posterior([[30]])
    assert beyond.mean < 2 * end.mean
    assert beyond.std > 3 * end.std
    assert beyond.extrapolated


@pytest.mark.parametrize(("optimum", "trials"), [(17, 1), (14, 1), (17, 10)])
def test_a_species_does_not_return_beyond_its_niche(rng, optimum, trials, tmp_path):
    x = rng.uniform([10, 0, 0], [25, 1, 1], (900, 3))
    p = expit(1 + x[:, 1] - ((x[:, 0] - optimum) / 2) ** 2)
    model = CalibratedKernelProcess().fit(x, rng.binomial(trials, p), trials=trials)
    assert (model.terms_[0].inputs, model.terms_[0].kind) == (("x0",), "quadratic")
    assert scores(model, x, p)[1] > 0.9
    warmer = [[celsius, 0.5, 0.5] for celsius in (24, 26, 28, 35)]
    posterior = model.posterior(warmer)
    assert (posterior.mean < [0.002, 0.002, 0.01, 0.05]).all()
    assert posterior.extrapolated.tolist() == [False, True, True, True]
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").posterior(warmer).mean, posterior.mean)


def test_a_peak_on_a_plateau_is_not_taken_to_vanish(rng):
    x = rng.random((600, 3))
    p = expit(-1.5 + 3 * np.exp(-(((x[:, 0] - 0.5) / 0.15) ** 2)))
    model = CalibratedKernelProcess().fit(x, rng.binomial(10, p), trials=10)
    assert model.posterior([[-0.1, 0.5, 0.5], [1.1, 0.5, 0.5]]).mean.min() > 0.1


def test_doses_over_orders_of_magnitude_are_signal(rng):
    doses, p = 5.0 ** np.arange(9)[:, None], expit(np.linspace(-4, 4, 9))
    model = CalibratedKernelProcess().fit(doses, rng.binomial(150, p), trials=150)
    assert scores(model, doses, p)[0] < 0.035
    assert model.posterior(doses[-1:] / 2).mean > 0.9


def test_sites_far_apart_keep_their_own_detail(rng):
    within = rng.random((1000, 2))
    x = within + 1e4 * rng.integers(3, size=(1000, 1))
    rmse, covered = held_out(rng, x, expit(4 * within[:, 1] - 2), 5)
    assert rmse < 0.05
    assert covered > 0.85


def test_where_every_test_was_negative_nothing_is_surely_high(rng):
    x = rng.random((6, 2))
    model = CalibratedKernelProcess().fit(x, [0] * 6, trials=300)
    assert model.posterior(x).mean.max() < 1.5 / 300
    assert model.posterior(rng.uniform(-1, 2, (200, 2))).interval()[0].max() < 1 / 300


def test_a_column_of_noise_changes_nothing(rng):
    x = rng.random((400, 3))
    p = expit(matern_field(1, 0.3, rng)(x[:, :2]) - 1)
    y = rng.binomial(40, rng.beta(15 * p, 15 * (1 - p)))
    plain, noisy = (CalibratedKernelProcess(space={(0, 1): "plane"}).fit(x[:, :d], y, 40) for d in (2, 3))
    queries = rng.random((300, 3))
    before, after = plain.posterior(queries[:, :2]), noisy.posterior(queries)
    assert np.mean(np.abs(after.mean - before.mean) / before.std) < 0.2
    assert noisy.dispersion_ == pytest.approx(plain.dispersion_, rel=0.15)
    assert not noisy.posterior(queries + np.array([0, 0, 0.3])).extrapolated.any()


def test_a_new_value_of_an_input_that_matters_is_extrapolated(rng):
    x = rng.random((1200, 6))
    model = CalibratedKernelProcess().fit(x, rng.binomial(1, expit(1.5 - 25 * (x[:, 2] - 0.6) ** 2)))
    assert model.posterior(x).extrapolated.mean() < 0.02
    x[:, 2] = -0.3
    assert model.posterior(x).extrapolated.all()


def test_each_level_has_a_map_that_is_shrunk_to_the_shared_one(rng):
    n = 15_000
    table = pd.DataFrame({"x": rng.random(n), "y": rng.random(n), "who": rng.integers(40, size=n)})
    shared, own = np.sin(5 * table.x), 1.5 * rng.normal(size=40)[table.who] * (table.y - 0.5)
    rmse, covered = held_out(
        rng, table, expit(shared + own), 1, space={("x", "y"): "plane", "who": "category"}
    )
    assert rmse < 0.55 * np.std(expit(shared + own) - expit(shared))
    assert covered > 0.9


def subjects(rng, shapes, n=2000, n_levels=80):
    """A table of times and subjects, and chances whose log odds weight some shapes differently for each subject."""
    t, who = rng.random(n), rng.integers(n_levels, size=n)
    weights = rng.normal(size=(len(shapes(t)), n_levels))[:, who]
    return pd.DataFrame({"t": t, "who": who.astype(str)}), expit(np.sum(shapes(t) * weights, axis=0))


def test_levels_that_differ_in_one_shared_way_learn_its_shape(rng, monkeypatch):
    X, p = subjects(rng, lambda t: [1.2 * np.sin(7 * t)])
    error, cover = held_out(np.random.default_rng(0), X, p, 8)
    monkeypatch.setattr("probsurf.latent.search.factors", lambda fit: ())
    assert error < 0.75 * held_out(np.random.default_rng(0), X, p, 8)[0]
    assert cover > 0.9


def test_levels_with_more_detail_than_polynomials_can_draw(rng):
    X, p = subjects(rng, lambda t: 0.3 * np.cos(np.arange(4, 64, 4)[:, None] * t), 3000, 12)
    error, cover = held_out(rng, X, p, 30)
    assert error < 0.05
    assert cover > 0.9


def test_a_new_level_is_drawn_as_a_curve_like_the_others(rng, tmp_path):
    X, p = subjects(rng, lambda t: [3 * (t - 0.5)])
    CalibratedKernelProcess().fit(X, rng.binomial(8, p), trials=8).save(tmp_path / "model")
    model, new = load(tmp_path / "model"), pd.DataFrame({"t": [0.1, 0.15, 0.9, 0.1], "who": [*"aaab"]})
    draws = logit(model.sample_surfaces(new, 1000, random_state=0))
    np.testing.assert_allclose(draws.std(axis=0), 3 * np.abs(new.t - 0.5), rtol=0.25)
    np.testing.assert_allclose(np.corrcoef(draws.T)[0, :3], [1, 1, -1], atol=0.15)


def test_tens_of_thousands_of_levels_beat_their_raw_rates(rng):
    levels, p = np.arange(20_000)[:, None], expit(rng.normal(-1, 0.7, 20_000))
    y = rng.binomial(30, p)
    model = CalibratedKernelProcess(space={0: "category"}).fit(levels, y, trials=30)
    rmse, covered = scores(model, levels, p)
    assert rmse < 0.9 * np.std(y / 30 - p)
    assert 0.94 < covered < 0.96
    assert model.posterior([[-1]]).std[0] == pytest.approx(p.std(), rel=0.1)


def test_the_whole_globe(rng):
    directions = rng.normal(size=(3000, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    places = np.degrees([np.arctan2(directions[:, 1], directions[:, 0]), np.arcsin(directions[:, 2])]).T
    p = expit(np.cos(directions @ rng.normal(0, 4, (3, 30)) + rng.uniform(0, 7, 30)).sum(axis=1) / 4)
    rmse, covered = held_out(rng, places, p, 20, space={(0, 1): "sphere"})
    assert rmse < 0.05
    assert covered > 0.91


def test_a_map_that_moves_with_the_season(rng):
    x = rng.random((4000, 3)) * [1, 1, 365]
    p = expit(1.5 * np.sin(4 * x[:, 0] + 2 * np.pi * x[:, 2] / 365) + x[:, 1] - 1)
    rmse, covered = held_out(rng, x, p, 5, space={(0, 1): "plane", 2: Periodic(365)})
    assert rmse < 0.03
    assert covered > 0.9


def test_joint_draws_have_the_margins_spread_where_detail_is_left_out(rng):
    x = rng.random((1000, 2))
    model = CalibratedKernelProcess().fit(
        x, rng.binomial(30, expit(matern_field(0.5, 0.1, rng)(x))), trials=30
    )
    queries = rng.uniform(-0.2, 1.2, (40, 2))
    draws = model.sample_surfaces(np.vstack([queries, queries + 1e-5]), 2000, random_state=0)
    np.testing.assert_allclose(draws[:, :40].std(axis=0), model.posterior(queries).std, rtol=0.1)
    assert np.std(draws[:, :40] - draws[:, 40:]) < 0.2 * draws.std(axis=0).min()


def factorial(rng, n):
    x, table = rng.integers(4, size=(n, 3)), rng.normal(size=(4, 4, 4))
    return x, table[tuple(x.T)], dict.fromkeys(range(3), "category")


def a_slope_for_each_pair_of_levels(rng, n):
    x = np.column_stack([rng.uniform(-1, 1, n), rng.integers(2, size=(n, 2))])
    return x, 2 * x[:, 0] * (-1) ** (x[:, 1] + x[:, 2]), dict.fromkeys([1, 2], "category")


def a_product_in_one_group(rng, n):
    x = np.column_stack([rng.uniform(-1, 1, (n, 2)), rng.integers(2, size=n)])
    return x, 3 * x.prod(axis=1), {2: "category"}


def a_fine_map_among_other_inputs(rng, n):
    x = rng.random((n, 4))
    return x, 1.5 * np.sin(35 * x[:, 1]) * np.sin(35 * x[:, 3]), None


@pytest.mark.parametrize(
    "problem",
    [factorial, a_slope_for_each_pair_of_levels, a_product_in_one_group, a_fine_map_among_other_inputs],
)
def test_what_no_two_inputs_show_smoothly_is_found(rng, problem):
    x, log_odds, space = problem(rng, 3500)
    rmse, covered = held_out(rng, x, expit(log_odds), 20, space=space)
    assert rmse < 0.3 * expit(log_odds).std()
    assert covered > 0.88


def test_people_who_share_some_flags_are_no_cluster(rng):
    x = rng.integers(2, size=(3000, 4))
    assert held_out(rng, x, expit(3 * (x.sum(axis=1) % 2) - 1.5), 1)[0] < 0.05


@pytest.mark.parametrize(("n", "trials"), [(300, 1), (10, 30), (4, 1000)])
def test_separated_classes_are_not_doubted_far_from_their_boundary(n, trials):
    x = np.linspace(0, 1, n)[:, None]
    posterior = CalibratedKernelProcess().fit(x, trials * (x[:, 0] > 0.5), trials).posterior([[0]])
    assert posterior.mean < posterior.interval()[1] < 10 / (n * trials)


@pytest.mark.parametrize("n_levels", [8, 60])
def test_partial_fit_believes_a_new_level_that_is_unlike_the_others(rng, n_levels):
    x = np.column_stack([rng.random(3000), rng.integers(n_levels, size=3000)])
    model = CalibratedKernelProcess(space={1: "category"}).fit(x, rng.binomial(20, expit(x[:, 0] - 1)), 20)
    new = np.column_stack([rng.random(100), np.full(100, n_levels)])
    model.partial_fit(new, rng.binomial(20, p := expit(new[:, 0] + 1)), 20)
    assert scores(model, new, p)[0] < 0.025


def test_flags_that_fill_little_of_their_table():
    x = np.repeat([[0, 0, 0, 0], [1, 1, 1, 1]], 2, axis=0)
    mean = CalibratedKernelProcess().fit(x, [10, 12, 40, 38], trials=50).posterior(x).mean
    np.testing.assert_allclose(mean, [0.22, 0.22, 0.78, 0.78], atol=0.06)
