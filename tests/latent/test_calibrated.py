"""The calibrated process, through its public interface."""

import numpy as np
import pandas as pd
import pytest
from awkward_problems import awkward, coverage
from helpers import real, survey, three_classes, waves
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

from probsurf import BetaKernelProcess, CalibratedKernelProcess, diagnostics
from probsurf.latent import climb


def judge(model, d=2, truth=waves):
    queries = np.random.default_rng(99).random((1000, d))
    posterior, p = model.posterior(queries), truth(queries)
    lower, upper = posterior.interval()
    return np.sqrt(np.mean((posterior.mean - p) ** 2)), np.mean((lower < p) & (p < upper))


def overdispersed(n, seed, rho, d=2):
    rng = np.random.default_rng(seed)
    return survey(
        n,
        d,
        seed,
        most=80,
        truth=lambda x: rng.beta(waves(x) * (1 / rho - 1), (1 - waves(x)) * (1 / rho - 1)),
    )


def test_it_is_more_accurate_than_the_published_model_and_covers():
    ours, published = (
        np.mean([judge(kind().fit(*survey(300, seed=seed))) for seed in range(8)], axis=0)
        for kind in (CalibratedKernelProcess, BetaKernelProcess)
    )
    assert ours[0] < 0.6 * published[0]
    assert ours[1] > 0.92


def test_the_edge_of_a_slope_is_not_flattened():
    x = np.linspace(0, 1, 50)[:, None]
    model = CalibratedKernelProcess().fit(x, np.rint(200 * expit(3 * x[:, 0] - 1.5)), trials=200)
    np.testing.assert_allclose(model.posterior([[0], [1]]).mean, expit([-1.5, 1.5]), atol=0.005)
    assert model.terms_[0].kind == "slope"


@pytest.mark.parametrize(("n", "d"), [(400, 2), (20_000, 2), (4000, 4)], ids=["rows", "pooled", "streamed"])
def test_overdispersion_is_estimated_and_carried(n, d):
    model = CalibratedKernelProcess().fit(*overdispersed(n, 0, 0.08, d))
    assert model.dispersion_ == pytest.approx(0.08, rel=0.25)
    assert judge(model, d)[1] > 0.85
    x, y, trials = overdispersed(3000, 1, 0.08, d)
    lower, upper = model.posterior(x).predictive(trials).interval(0.9)
    assert 0.89 < np.mean((lower <= y) & (y <= upper)) < 0.96


def test_binomial_counts_and_labels_show_no_dispersion():
    assert CalibratedKernelProcess().fit(*survey(500)).dispersion_ < 0.01
    assert CalibratedKernelProcess().fit(*survey(100, most=1)).dispersion_ == 0


@pytest.mark.parametrize("d", [2, 4])
def test_every_row_counts_beyond_the_cells(d):
    small, large = (judge(CalibratedKernelProcess().fit(*survey(n, d, most=3)), d) for n in (3000, 48_000))
    assert large[0] < 0.45 * small[0]
    assert large[1] > 0.85


def test_intervals_widen_away_from_the_data():
    model = CalibratedKernelProcess().fit(*survey(200, d=1, truth=lambda x: expit(6 * x[:, 0] - 3)))
    posterior = model.posterior([[0.9], [1.5], [3], [1e6]])
    width = np.diff(posterior.interval(), axis=0)[0]
    assert width[0] < width[1] <= width[2]
    assert width[3] > 0.9
    assert posterior.extrapolated.tolist() == [False, True, True, True]


def test_loaloa_counts_are_covered():
    villages = real("loaloa.csv")
    estimators = [CalibratedKernelProcess(), BetaKernelProcess()]
    ours, published = diagnostics.compare(
        estimators, villages[["LONGITUDE", "LATITUDE"]], villages.NO_INF, villages.NO_EXAM
    ).values()
    assert published.coverage < 0.92 <= ours.coverage <= 0.98


@pytest.mark.parametrize("trials", [1000, 10**6])
def test_cleanly_separated_counts_are_fitted_closely(trials):
    x = np.random.default_rng(1).random((40, 2))
    inside = np.abs(x.mean(axis=1) - 0.5) < 0.17
    assert (
        np.abs(CalibratedKernelProcess().fit(x, inside * trials, trials).posterior(x).mean - inside).mean()
        < 0.002
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_rough_surface_is_not_taken_for_noisy_places(seed):
    rng = np.random.default_rng(seed)
    centres, level, near = (
        rng.uniform([9, 4], [15, 7], (50, 2)),
        rng.normal(-2.5, 2.2, 50),
        np.arange(66) % 50,
    )
    places, p = centres[near] + rng.normal(0, 0.03, (66, 2)), np.minimum(expit(level[near]), 0.5)
    model = CalibratedKernelProcess(space={(0, 1): "sphere"}).fit(places, rng.binomial(130, p), trials=130)
    assert np.corrcoef(model.posterior(places).mean, p)[0, 1] > 0.85


def test_a_third_of_the_loaloa_villages_still_give_a_map():
    villages = real("loaloa.csv")
    X, some = villages[["LONGITUDE", "LATITUDE"]], villages[::3]
    model = CalibratedKernelProcess(space={tuple(X): "sphere"}).fit(X[::3], some.NO_INF, some.NO_EXAM)
    assert np.corrcoef(model.posterior(X).mean, villages.NO_INF / villages.NO_EXAM)[0, 1] > 0.6


@pytest.mark.parametrize("with_a_number", [False, True])
def test_one_row_for_each_category_is_signal(with_a_number):
    rng = np.random.default_rng(0)
    p = rng.beta(2, 5, 120)
    X = np.column_stack([np.arange(120), rng.random(120)])[:, : 1 + with_a_number]
    model = CalibratedKernelProcess(space={0: "category"}).fit(X, rng.binomial(200, p), trials=200)
    lower, upper = model.posterior(X).interval()
    assert np.mean((lower < p) & (p < upper)) > 0.88
    assert np.mean(upper - lower) < 0.15


def test_partial_fit_retunes_once_the_data_outgrow_the_box():
    dose, y = np.arange(1.0, 9)[:, None], np.array([0, 2, 5, 10, 25, 40, 46, 49])
    grown = CalibratedKernelProcess().fit(dose[:4], y[:4], 50).partial_fit(dose[4:], y[4:], 50)
    fresh = CalibratedKernelProcess().fit(dose, y, 50)
    np.testing.assert_array_equal(grown.predict_proba(dose), fresh.predict_proba(dose))
    assert grown.partial_fit([[8.1]], [9], 10).dispersion_ == fresh.dispersion_


@pytest.mark.parametrize("most", [10**5, 10**10])
def test_sharp_edges_under_many_trials_are_not_taken_for_noise(most):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.random((300, 2))
        p, trials = expit(60 * np.sin(x @ rng.normal(0, 5, 2) + 1)), rng.integers(1, most, 300)
        model = CalibratedKernelProcess().fit(x, rng.binomial(trials, p), trials)
        assert np.abs(model.posterior(x).mean - p).mean() < 0.005


def test_partial_fit_tunes_a_number_of_times_that_grows_as_the_log_of_the_rows():
    x, y, trials = survey(400, d=1)
    x[:2, 0] = 0, 1
    model, dispersions = CalibratedKernelProcess().fit(x[:50], y[:50], trials[:50]), set()
    for rows in np.split(np.arange(50, 400), 70):
        dispersions.add(model.partial_fit(x[rows], y[rows], trials[rows]).dispersion_)
    assert 6 <= len(dispersions) <= 12
    fresh = CalibratedKernelProcess().fit(x, y, trials).posterior(x)
    assert np.abs((model.posterior(x).mean - fresh.mean) / fresh.std).max() < 0.5


def test_a_fit_that_stops_early_says_so(monkeypatch):
    assert CalibratedKernelProcess().fit(*survey()).converged_
    monkeypatch.setattr(climb, "MOST_ROUNDS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = CalibratedKernelProcess().fit(*survey())
    assert not model.converged_
    assert any(caution.pressing for caution in model.cautions())


def test_awkward_inputs_are_covered():
    covered = np.array([coverage(CalibratedKernelProcess(), awkward(seed))[0] for seed in range(5000, 5080)])
    assert np.count_nonzero(covered < 0.7) <= 5  # a rate of 2% gives more one time in 200
    assert covered.mean() > 0.92


def test_the_summary_gives_each_term_its_size_and_its_range_with_a_unit():
    rng, n = np.random.default_rng(0), 1500
    table = pd.DataFrame(
        {"lon": rng.uniform(30, 34, n), "lat": rng.uniform(-2, 2, n), "noise": rng.random(n)}
    )
    table["sex"] = rng.choice(["f", "m"], n)
    p = expit(np.sin(3 * table.lon) * np.cos(3 * table.lat) + 0.8 * (table.sex == "m"))
    model = CalibratedKernelProcess(space={("lon", "lat"): "sphere"}).fit(
        table, rng.binomial(20, p), trials=20
    )
    place, sex, *others = model.terms_
    assert (place.inputs, sex.inputs, sex.kind) == (("lon", "lat"), ("sex",), "levels")
    assert (place.size, sex.size) == pytest.approx((0.5, 0.4), abs=0.06)
    assert 50 < place.ranges["lon and lat"] < 150  # a quarter of a wave is 58 km
    assert max(term.size for term in others if term.inputs == ("noise",)) < 0.03
    text = str(model.summary())
    assert " km" in str(place)
    assert str(place) in text
    assert "noise: a trend: next to none" in text


@pytest.mark.parametrize("kind", ["smooth", "sphere", "classes", "hot spot"])
def test_a_large_map_is_interpolated_within_the_bound(kind, monkeypatch):
    x, y, trials = survey(400)
    y[0], trials[0] = (5000, 5000) if kind == "hot spot" else (y[0], trials[0])
    data = three_classes(400) if kind == "classes" else (x, y, trials)
    model = CalibratedKernelProcess(space={(0, 1): "sphere"} if kind == "sphere" else None).fit(*data)
    cells = np.stack(np.meshgrid(np.linspace(0.3, 1.25, 700), np.linspace(0.4, 0.7, 250)), axis=-1).reshape(
        -1, 2
    )
    ours = model.posterior(cells)
    monkeypatch.setattr("probsurf.latent.interpolation._FEWEST_POINTS", np.inf)
    exact = model.posterior(cells)
    np.testing.assert_allclose(ours.mean, exact.mean, atol=1e-5, rtol=0)
    np.testing.assert_allclose(ours.std, exact.std, rtol=1e-3)
    np.testing.assert_array_equal(ours.extrapolated, exact.extrapolated)
    assert np.mean(np.abs(ours.mean - exact.mean) > 1e-13) > 0.5 or kind == "hot spot"
