"""The sphere, periodic inputs, planes, categories and times."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import dense_weights, real, survey
from matplotlib.figure import Figure
from sklearn.metrics.pairwise import haversine_distances

from probsurf import (
    BetaKernelProcess,
    CalibratedKernelProcess,
    DirichletKernelProcess,
    Periodic,
    TwinBetaKernelProcess,
    load,
    plots,
)

SPACE = {("lon", "lat"): "sphere", "hour": Periodic(24), ("east", "north"): "plane"}


def mixed(n):
    x, y, trials = survey(n, d=5)
    table = pd.DataFrame(
        (x - [0.5, 0.5, 0, 0, 0]) * [360, 180, 24, 10, 3], columns=["lon", "lat", "hour", "east", "north"]
    )
    return table.assign(site=np.resize(["a", "b", "c"], n)), y, trials


@pytest.mark.parametrize("algorithm", ["exact", "tree", "product"])
def test_a_mix_of_spaces_against_the_formula(algorithm):
    table, y, trials = mixed(300)
    scales = [5000, 5000, 6, 4, 4, 0.8]
    model = BetaKernelProcess(space=SPACE, lengthscale=scales, prior="noninformative", algorithm=algorithm)
    chord = 2 * 6371.0088 * np.sin(haversine_distances(np.radians(table[["lat", "lon"]])) / 2)
    hours = 24 / np.pi * np.sin(np.pi * np.subtract.outer(*[table.hour.to_numpy()] * 2) / 24)
    other_site = np.not_equal.outer(*[table.site.to_numpy(str)] * 2)
    weights = np.exp(-((chord / 5000) ** 2) - (hours / 6) ** 2 - other_site / 0.8**2)
    weights *= dense_weights(*[table[["east", "north"]].to_numpy()] * 2, "gaussian", 4)
    np.testing.assert_allclose(model.fit(table, y, trials).posterior(table).alpha, 1 + weights @ y, rtol=1e-8)


@pytest.mark.parametrize(
    ("space", "size", "scale"), [({(0, 1): "sphere"}, [40, 20], 900), ({0: Periodic(24)}, [24, 1], [6, 0.3])]
)
def test_spaces_run_on_the_grid(space, size, scale):
    x, y, trials = survey(3000)
    fast, exact = (
        BetaKernelProcess(space=space, lengthscale=scale, algorithm=a).fit(x * size, y, trials)
        for a in ("grid", "exact")
    )
    assert fast.algorithm_ == "grid"
    np.testing.assert_allclose(fast.posterior(x * size).mean, exact.posterior(x * size).mean, atol=1e-5)


@pytest.mark.parametrize("kind", [BetaKernelProcess, TwinBetaKernelProcess, CalibratedKernelProcess])
def test_one_place_has_one_answer(kind):
    table, y, trials = mixed(150)
    model = kind(space=SPACE).fit(table, y, trials)
    here, there = (
        table[:2].assign(lon=[180, 10], lat=[5, 90], hour=0),
        table[:2].assign(lon=[-180, 77], lat=[5, 90], hour=24),
    )
    np.testing.assert_array_equal(model.posterior(here).interval(), model.posterior(there).interval())
    np.testing.assert_array_equal(*(model.sample_surfaces(rows, 2, random_state=0) for rows in (here, there)))
    assert model.lengthscale_[0] == model.lengthscale_[1]
    assert model.lengthscale_[3] == model.lengthscale_[4]


@pytest.mark.parametrize("kind", [DirichletKernelProcess, CalibratedKernelProcess])
def test_word_order_across_the_date_line(kind):
    languages = real("wals_word_order.csv")
    model = kind(space={("lon", "lat"): "sphere"}).fit(languages[["lon", "lat"]], languages.word_order)
    p = model.predict_proba(pd.DataFrame({"lon": [180, -180, 179.99, -179.99], "lat": -17}))
    np.testing.assert_array_equal(p[0], p[1])
    np.testing.assert_allclose(p[2], p[3], atol=0.01)
    assert 100 < model.lengthscale_[0] < 5000


def test_wind_from_the_north(smoother):
    weather = real("nyc_weather.csv").dropna()
    model = smoother(space={"wind_dir": Periodic(360)}).fit(weather[["wind_dir"]], weather.rain)
    north, again, east, west = model.posterior(pd.DataFrame({"wind_dir": [0, 360, 60, 290]})).mean
    assert north == again
    assert east > 2 * west


def test_swapped_coordinates_are_suspected():
    with pytest.raises(ValueError, match=r"142 in row 1, column 'lat'.*swapped"):
        BetaKernelProcess(space={("lon", "lat"): "sphere"}).fit(
            pd.DataFrame({"lon": [3, 4], "lat": [50, 142]}), [0, 1]
        )


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_space_with_time(smoother, frame):
    x, y, trials = survey(400, d=3, truth=lambda x: 0.1 + 0.8 * (x[:, 2] > 0.5) * x[:, 0])
    columns = {
        "lon": 20 * x[:, 0],
        "lat": 10 * x[:, 1],
        "day": np.datetime64("2020-01-01") + (700 * x[:, 2]).astype(int),
    }
    model = smoother(space={("lon", "lat"): "sphere"}).fit(frame(columns), y, trials)
    days = np.array(["2020-03-01", "2021-09-01"], "datetime64[ns]")
    np.testing.assert_allclose(
        model.posterior(frame({"lon": [18, 18], "lat": [5, 5], "day": days})).mean, [0.1, 0.82], atol=0.1
    )


@pytest.mark.parametrize("dtype", ["str", "category", "object"])
def test_categories_borrow_strength_and_a_new_one_is_extrapolated(smoother, dtype):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.random(300), "site": pd.Series(np.resize(["low", "high", "mid"], 300), dtype=dtype)}
    )
    y = rng.binomial(20, 0.4 * table.age + np.resize([0.1, 0.5, 0.3], 300))
    posterior = (
        smoother()
        .fit(table, y, trials=20)
        .posterior(pd.DataFrame({"age": 0.5, "site": ["low", "mid", "high", "new"]}))
    )
    np.testing.assert_allclose(posterior.mean[:3], [0.3, 0.5, 0.7], atol=0.05)
    assert posterior.extrapolated.tolist() == [False, False, False, True]


def test_categories_alone_and_by_position(smoother):
    model = smoother(space={0: "category"}).fit([[10], [20], [30]], [900, 100, 800], trials=1000)
    np.testing.assert_allclose(model.posterior([[20], [30]]).mean, [0.1, 0.8], atol=0.15)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"lonn": "category"}, r"'lonn'.*closest.*'lon'"),
        ({9: "category"}, "column 9"),
        ({"lon": "sphere"}, "two columns"),
        ({"lon": "torus"}, "must be one of"),
        ({("lon", "lat"): "sphere", "lat": Periodic(1)}, "twice"),
        (["lon"], "mapping"),
    ],
)
def test_bad_spaces_are_named(space, message):
    with pytest.raises(ValueError, match=message):
        BetaKernelProcess(space=space).fit(*mixed(10))


def test_a_region_across_the_date_line_is_one_piece(smoother):
    x, y, trials = survey(150, truth=lambda x: 0.1 + 0.8 * x[:, 1])
    places = np.column_stack([(350 + 20 * x[:, 0]) % 360 - 180, 10 * x[:, 1]])
    model = smoother(space={(0, 1): "sphere"}).fit(places, y, trials)
    np.testing.assert_allclose(model.bounds_[0], [170, 190], atol=0.5)
    (curve,) = model.boundary(0).mean
    assert np.ptp(curve[:, 0]) > 19
    shown = plots.surface(model, ax=Figure().add_subplot())["data"].get_offsets()
    np.testing.assert_allclose(np.sort(shown[:, 0]), np.sort(170 + 20 * x[:, 0]))


@pytest.mark.parametrize("as_given", [np.array, lambda times: pd.Index(np.array(times)).tolist()])
def test_dates_and_durations_as_settings(as_given):
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=101)})
    ten_days = as_given([np.timedelta64(10, "D")])
    model = BetaKernelProcess(lengthscale=ten_days).fit(days, np.arange(101), trials=100)
    assert model.lengthscale_ == Periodic(ten_days[0]).period == 864_000
    window = as_given([np.datetime64("2020-02-01"), np.datetime64("2020-03-30")])
    assert abs(model.crossing(window=window).estimate - days.day[50]) < pd.Timedelta(hours=1)


def test_a_missing_date_is_named():
    with pytest.raises(ValueError, match="row 1, column 'day'"):
        BetaKernelProcess().fit(pd.DataFrame({"day": [datetime.date(2020, 1, 1), None, pd.NaT]}), [0, 1, 1])


def test_binned_categories_can_be_saved(tmp_path):
    X = pd.DataFrame({"age": pd.cut([1, 5, 12, 18], [0, 10, 20])})
    (model := BetaKernelProcess().fit(X, [1, 2, 8, 9], trials=10)).save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    assert model.predict(X).tolist() == [0, 0, 1, 1]
