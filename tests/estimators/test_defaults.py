"""Inputs on which default settings must be right, for every estimator."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray
from helpers import KERNELS, survey, waves
from scipy.special import expit

import probsurf
from probsurf import (
    BetaKernelProcess,
    CalibratedKernelProcess,
    DirichletKernelProcess,
    PartitionOfUnityClassifier,
)

QUERIES = np.random.default_rng(9).random((300, 2))


def rmse(model, queries, truth):
    return np.sqrt(np.mean((model.posterior(queries).mean - truth) ** 2))


def test_rare_events_are_not_mapped_as_common(smoother):
    rng = np.random.default_rng(0)
    x = rng.random((6, 2))[rng.integers(6, size=300)] + rng.normal(0, 0.02, (300, 2))
    truth = 0.0013 * np.exp(np.sin(9 * x[:, 0]))
    posterior = (
        smoother().fit(x, rng.binomial(400, truth), trials=400).posterior(np.vstack([QUERIES, [50, 50]]))
    )
    assert 0.0007 < np.median(posterior.mean) < 0.003
    lower, upper = posterior.interval()
    assert posterior.extrapolated[-1]
    assert lower[-1] < np.quantile(truth, 0.05) < np.quantile(truth, 0.95) < upper[-1]


def test_person_rows_totals_and_weights_give_one_model(estimator):
    x, y, trials = survey(60)
    labels = np.concatenate([np.arange(m) < k for k, m in zip(y, trials, strict=True)])
    totals = estimator().fit(x, y, trials)
    people = estimator().fit(np.repeat(x, trials, axis=0), labels)
    weighted = estimator().fit(np.vstack([x, x]), np.repeat([1, 0], 60), sample_weight=np.r_[y, trials - y])
    for model in people, weighted:
        np.testing.assert_allclose(model.predict_proba(QUERIES), totals.predict_proba(QUERIES), atol=1e-12)


def test_a_gross_outlier_does_not_flatten_the_fit(smoother):
    x, y, trials = survey(300)
    clean = rmse(smoother().fit(x, y, trials), QUERIES, waves(QUERIES))
    x[0, 0] = 1000
    assert rmse(smoother().fit(x, y, trials), QUERIES, waves(QUERIES)) < 1.2 * clean


def test_irrelevant_inputs_cost_little(smoother):
    x, y, trials = survey(600, d=4)
    queries = np.random.default_rng(1).random((500, 4))
    relevant = rmse(smoother().fit(x[:, :2], y, trials), queries[:, :2], waves(queries))
    assert rmse(smoother().fit(x, y, trials), queries, waves(queries)) < 1.2 * relevant


def test_an_isotropic_surface_keeps_one_length_scale():
    def dome(x):
        return expit(2 - 12 * ((x - 0.5) ** 2).sum(axis=1))

    fits = [BetaKernelProcess(bounds=[[0, 1]] * 2).fit(*survey(seed=seed, truth=dome)) for seed in range(10)]
    assert sum(np.ptp(model.lengthscale_) == 0 for model in fits) >= 7


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bounds", [None, [[1, 6]]])
def test_an_untested_dose_is_not_declared_safe(smoother, kernel, bounds):
    model = smoother(kernel=kernel, bounds=bounds).fit([[1], [2]], [0, 0], trials=3)
    posterior = model.posterior([[6]])
    assert (model.lengthscale_ <= 2 + 1e-9).all()
    assert posterior.extrapolated[0]
    assert posterior.exceedance(0.3)[0] > 0.25


@pytest.mark.parametrize("most", [1, 50])
def test_far_from_the_data_the_interval_spans_the_places(smoother, most):
    x, y, trials = survey(2000, most=most)
    lower, upper = smoother().fit(x, y, trials).posterior([[30, 30]]).interval()
    assert lower[0] < np.quantile(waves(x), 0.025) < np.quantile(waves(x), 0.975) < upper[0]


@pytest.mark.parametrize("most", [1, 10])
def test_a_flat_truth_is_not_marked_extrapolated(smoother, most):
    surveys = (survey(300, seed=seed, most=most, truth=lambda x: np.full(len(x), 0.3)) for seed in range(10))
    posteriors = [smoother().fit(*data).posterior(QUERIES) for data in surveys]
    assert max(posterior.extrapolated.mean() for posterior in posteriors) < 0.05
    assert np.mean([np.abs(posterior.mean - 0.3) for posterior in posteriors]) < 0.07


@pytest.mark.parametrize(
    ("x", "y", "trials"),
    [
        ([[0, 7], [1, 7], [2, 7], [3, 7]], [0, 2, 3, 5], 5),
        ([[0, 1], [1, 0], [2, 2]], [1, 0, 2], [3, 0, 4]),
        ([[1, 2]], [1], [3]),
        ([[1, 2], [3, 1]], [1, 0], None),
        ([[0, 1], [1, 0], [2, 2]], [4, 4, 4], 4),
        ([[0, 1], [1, 0], [2, 2]], [1, 1, 1], None),
    ],
    ids=["constant column", "no trials", "one row", "two rows", "all successes", "one label"],
)
def test_degenerate_data_fit_deterministically(estimator, x, y, trials):
    first, second = (estimator().fit(x, y, trials).posterior(x) for _ in range(2))
    lower, upper = first.interval()
    assert ((lower >= 0) & (lower < upper) & (upper <= 1)).all()
    np.testing.assert_array_equal(first.mean, second.mean)


def test_a_class_never_seen_keeps_a_small_probability(multiclass):
    x = np.linspace(0, 1, 80)[:, None]
    model = multiclass(classes=["a", "b", "c"]).fit(x, np.where(x[:, 0] < 0.5, "a", "c"))
    p = model.predict_proba([[0.1], [0.9]])
    assert ((p[:, 1] > 0) & (p[:, 1] < 0.1)).all()
    assert model.predict([[0.1], [0.9]]).tolist() == ["a", "c"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_in_another_order_are_refused(estimator, frame):
    x, y, trials = survey(40)
    table = frame({"a": x[:, 0], "b": x[:, 1]})
    model = estimator().fit(table, y, trials)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        model.posterior(table[["b", "a"]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0.4, 0.5, 0.1]}, r"y has 0.4 in row 0.*proportions.*sample_weight"),
        ({"y": [0.4, 0.5, 0.1], "trials": None}, r"y has 0.4 in row 0.*proportions"),
        ({"y": [1, 7, 2]}, r"y has 7 in row 1.*more successes than trials"),
        ({"y": [1, -1, 2]}, r"y has -1 in row 1"),
        ({"y": [1, 2, np.nan]}, r"y has NaN in row 2"),
        ({"y": ["a", None, "b"], "trials": None}, r"y has None in row 1"),
        ({"y": ["a", np.nan, "b"], "trials": None}, r"y has NaN in row 1"),
        ({"y": pd.array(["a", pd.NA, "b"]), "trials": None}, r"y has .* in row 1"),
        ({"y": ["a", "a", "a"], "trials": None}, "only one class"),
        ({"y": [1, 2]}, "each of the 3 rows"),
        ({"X": [[0], [np.inf], [2]]}, r"X has inf in row 1, column 0"),
        ({"X": pd.DataFrame({"age": [1, 2, None]})}, r"X has NaN in row 2, column 'age'"),
        ({"X": pd.DataFrame({"age": pd.array([1, 2, None], dtype="Int64")})}, r"in row 2, column 'age'"),
        ({"X": pl.DataFrame({"age": [1, None, 3]})}, r"X has NaN in row 1, column 'age'"),
        ({"X": [["1"], ["two"], ["3"]]}, r"X has 'two' in row 1"),
        ({"X": [["1"], ["1_12"], ["3"]]}, r"X has '1_12' in row 1"),
        ({"X": [0, 1, 2]}, "2D array"),
        ({"trials": [5, np.inf, 5]}, r"trials has inf in row 1"),
        ({"trials": [5, 5.5, 5]}, r"trials has 5.5 in row 1"),
        ({"trials": [5, 5]}, "trials must be"),
        ({"sample_weight": [1, 1, -2]}, r"sample_weight has -2 in row 2"),
        ({"y": [0, 0, 0], "trials": 0}, "zero trials"),
    ],
)
def test_bad_data_are_named(estimator, change, message):
    with pytest.raises(ValueError, match=message):
        estimator().fit(**{"X": [[0], [1], [2]], "y": [1, 2, 3], "trials": 5} | change)


def test_many_whole_numbers_are_questioned(multiclass):
    with pytest.raises(ValueError, match="Are they counts"):
        multiclass().fit(np.arange(30)[:, None], np.arange(30))


def test_a_failed_fit_keeps_the_old_model(estimator):
    model = estimator().fit(*survey(40))
    before = model.predict_proba(QUERIES)
    with pytest.raises(ValueError, match="more successes"):
        model.fit([[0], [1]], [3, 9], trials=5)
    np.testing.assert_array_equal(model.predict_proba(QUERIES), before)


def test_a_dilution_series_is_not_flattened(smoother):
    dose = np.array([0, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000])[:, None]
    y = np.array([0, 0, 1, 3, 8, 20, 32, 37, 39, 40])
    np.testing.assert_allclose(smoother().fit(dose, y, trials=40).posterior(dose).mean, y / 40, atol=0.15)


def test_a_safe_suggestion_does_not_leap(estimator):
    doses = np.arange(1.0, 21)[:, None]
    model = estimator().fit(doses[:6], [0] * 6, trials=10)
    picks = [model.suggest(doses, "maximum", n=3, safety=(0.3, 0.1), random_state=k) for k in range(5)]
    assert doses[picks].max() <= 8
    assert model.suggest([[100]], safety=(0.3, 1)).tolist() == [0]


@pytest.mark.parametrize("argument", ["X", "y", "trials", "sample_weight"])
def test_a_masked_value_is_missing(argument):
    data = {"X": [[1.0], [2], [3]], "y": [0, 1, 3], "trials": [5, 5, 3], "sample_weight": [1, 1, 3]}
    with pytest.raises(ValueError, match=f"{argument} has 3 in row 2.*masked"):
        BetaKernelProcess().fit(**data | {argument: np.ma.masked_equal(data[argument], 3)})


def test_counts_never_go_to_the_other_class():
    with pytest.raises(ValueError, match="y counts the second class, 'well'"):
        BetaKernelProcess(classes=["ill", "well"], pos_label="ill").fit([[0], [1]], [5, 5], trials=100)
    with pytest.raises(ValueError, match="match only some"):
        BetaKernelProcess(classes=["no", "yes"]).fit([[0]], pd.DataFrame({"yes": [5], "No": [95]}))


def test_settings_changed_after_a_fit_are_not_mixed_into_it():
    model = BetaKernelProcess().fit(*survey(30)).set_params(kernel="wendland", threshold=0.2)
    assert model.summary().facts["kernel"] == "gaussian"
    with pytest.raises(ValueError, match="kernel was 'gaussian'"):
        model.partial_fit(*survey(3))
    model.set_params(kernel="gaussian").partial_fit(*survey(3))


def test_limits_are_refused_before_any_work():
    with pytest.raises(ValueError, match="251 inputs"):
        CalibratedKernelProcess().fit(*survey(20, 251))
    with pytest.raises(ValueError, match="No row lies inside bounds"):
        PartitionOfUnityClassifier(bounds=[[0, 1]]).fit([[10], [20]], [1, 2], trials=50)


def test_the_fit_keeps_its_own_copy_of_each_setting(estimator, tmp_path):
    x, y, _ = survey(40, most=1)
    bounds, classes = [[0.0, 1], [0, 1]], np.array([0, 1])
    model = estimator(bounds=bounds, classes=classes).fit(x, y)
    before = model.predict(QUERIES)
    assert model.bounds is bounds
    bounds[0][1], classes[:] = 5, [7, 8]
    model.save(tmp_path / "model")
    assert probsurf.load(tmp_path / "model").bounds == [[0, 1], [0, 1]]
    np.testing.assert_array_equal(model.predict(QUERIES), before)
    assert model.refitted(model.training_.rows).bounds_.tolist() == [[0, 1], [0, 1]]


def test_xarray_and_numpys_strings(tmp_path):
    x, y, trials = survey(40)
    classes = np.array(["no", "yes"], np.dtypes.StringDType())
    BetaKernelProcess(classes=classes).fit(*map(xarray.DataArray, (x, y, trials))).save(tmp_path / "model")
    expected = classes[BetaKernelProcess().fit(x, y, trials).predict(x)]
    assert probsurf.load(tmp_path / "model").predict(xarray.DataArray(x)).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("counts", "is_questioned"),
    [
        ({0: 40, 1: 20, 9: 3}, True),
        ({0: 40, 1: 20, -99: 3, 99: 1}, True),
        ({1: 20, 2: 20, 3: 20, 9: 3}, True),
        ({0: 40, 1: 40, -1: 2}, True),
        ({0: 20, 1: 20, -99: 30}, True),
        ({0: 40, 1: 40, -1: 15}, False),
        ({0: 40, 1: 20, 2: 1}, False),
        ({0: 20, 1: 20, 9: 20}, False),
    ],
)
@pytest.mark.parametrize("verb", ["fit", "partial_fit"])
def test_codes_for_a_missing_answer_are_questioned(counts, is_questioned, verb):
    y = np.repeat(list(counts), list(counts.values()))
    fit = getattr(DirichletKernelProcess(), verb)
    with pytest.raises(ValueError, match="Are they missing") if is_questioned else nullcontext():
        assert len(fit(np.arange(len(y))[:, None], y).classes_) == len(counts)
