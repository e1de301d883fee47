"""Effects, contrasts, and suggestions with weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import survey, three_classes

from probsurf import BetaKernelProcess, CalibratedKernelProcess


@pytest.fixture(scope="module")
def fits():
    return {}


@pytest.fixture
def model(estimator, fits):
    """Each estimator, fitted once to ``survey(60)``."""
    if (kind := type(estimator())) not in fits:
        fits[kind] = estimator().fit(*survey(60))
    return fits[kind]


def test_an_effect_is_the_average_over_the_training_trials(model):
    x, _, trials = survey(60)
    found = model.effect(0, [0.2, 0.7], n_draws=4000, random_state=0)
    points = np.column_stack([np.repeat([0.2, 0.7], 60), np.tile(x[:, 1], 2)])
    expected = model.average(points, np.tile(trials, 2), points[:, 0], random_state=1, n_draws=4000)
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-4)
    np.testing.assert_allclose(found.std, expected.std, rtol=0.15)
    assert found.to_frame().x0.tolist() == [0.2, 0.7]


def test_an_effect_over_many_rows_is_drawn_from_a_few():
    x, y, trials = survey(6000, d=3)
    model = CalibratedKernelProcess().fit(x, y, trials)
    found, expected = model.effect(1, [0.3]), model.average(np.where([0, 1, 0], 0.3, x), trials, n_draws=500)
    assert found.mean == pytest.approx(expected.mean, abs=expected.std[0] / 3)
    assert found.draws.mean() == pytest.approx(found.mean[0], abs=expected.std[0] / 5)
    assert found.std == pytest.approx(expected.std, rel=0.2)


def test_effects_of_dates_on_several_classes(multiclass):
    x, counts = three_classes(90)
    days = np.datetime64("2026-01-01") + (100 * x[:, 0]).astype("timedelta64[D]")
    model = multiclass().fit(pd.DataFrame({"day": days, "y": x[:, 1]}), counts)
    found = model.effect("day", days[:3], n_draws=50)
    np.testing.assert_array_equal(found.names, days[:3])
    np.testing.assert_allclose(found.mean.sum(axis=1), 1, rtol=1e-5)
    assert found.draws.shape == (50, 3, 3)
    np.testing.assert_array_equal(model.effect("day", days[:3].astype(str), n_draws=50).mean, found.mean)


@pytest.mark.parametrize("kind", ["difference", "ratio", "odds_ratio"])
def test_a_contrast_pairs_the_draws(model, kind):
    near = np.array([[0.5, 0.5], [0.5, 0.51], [0.1, 0.9]])
    found, neutral = model.contrast(near, near[:1], kind, random_state=0), kind != "difference"
    assert (found.draws[:, 0] == neutral).all()
    assert found.std[1] < 0.3 * found.std[2]
    p = model.sample_surfaces(near, 2000, random_state=1)
    p = p / (1 - p) if kind == "odds_ratio" else p
    expected = p[:, 2] / p[:, 0] if neutral else p[:, 2] - p[:, 0]
    np.testing.assert_allclose(
        found.quantile([0.25, 0.75])[:, 2], np.quantile(expected, [0.25, 0.75]), atol=0.2 * expected.std()
    )


def test_a_contrast_of_regions_averages_each_side_first():
    x, y, trials = survey(60)
    model, base, west = CalibratedKernelProcess().fit(x, y, trials), x * [1, 0], x[:, 0] < 0.5
    found = model.contrast(base, x, weights=trials, groups=west)
    np.testing.assert_allclose(
        found.mean, model.average(base, trials, west).mean - model.average(x, trials, west).mean
    )
    assert (found.interval()[1] < 0).all()
    assert (found.exceedance(-0.5) > 0.99).all()
    assert found.to_frame().group.tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.effect("agee"), "closest names are .'age'"),
        (lambda m, X: m.effect("sex", ["x"]), "no such level"),
        (lambda m, X: m.effect("age", [np.nan]), "values"),
        (lambda m, X: m.effect("age", []), "values must be a list"),
        (lambda m, X: m.contrast(X, X[:2]), "baseline must have one row, or one for each"),
        (lambda m, X: m.contrast(X, X, "odds"), "kind"),
        (lambda m, X: m.contrast(X, X).predictive(5), "not probabilities"),
        (lambda m, X: m.contrast(X, X, n_draws=10**9), "over the limit"),
        (lambda m, X: m.suggest(X, weights=[0] * 4), "all zero"),
        (lambda m, X: m.suggest(X, "maximum", weights=[1] * 4), "weights apply to"),
    ],
)
def test_bad_arguments(call, message):
    X = pd.DataFrame({"age": [1, 2, 3, 4], "sex": list("fmfm")})
    with pytest.raises(ValueError, match=message):
        call(BetaKernelProcess().fit(X, [1, 2, 3, 4], trials=9), X)


@pytest.mark.parametrize("goal", ["uncertainty", "level"])
def test_suggestions_go_where_the_weight_is(goal):
    x = np.linspace(0, 10, 41)[:, None]
    model = BetaKernelProcess(lengthscale=1).fit(x[::4], [5] * 11, trials=10)
    for town in 2, 8:
        picked = model.suggest(x, goal, n=2, weights=np.abs(x[:, 0] - town) < 1, random_state=0)
        assert (np.abs(x[picked] - town) < 1.3).all()
