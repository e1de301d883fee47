"""The published processes' options."""

import numpy as np
import pandas as pd
import pytest
from helpers import KERNELS, dense_weights, survey, three_classes, waves
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.gaussian_process.kernels import RBF

from probsurf import BetaKernelProcess, DirichletKernelProcess, TwinBetaKernelProcess
from probsurf.process.losses import Criterion
from probsurf.process.twinning import twin

QUERIES = np.random.default_rng(9).random((40, 2))


@pytest.mark.parametrize("loss", ["deviance", "brier"])
@pytest.mark.parametrize("ess", ["none", "shepard"])
@pytest.mark.parametrize("prior", ["empirical", "adaptive"])
@pytest.mark.parametrize("kernel", ["matern32", lambda h: 1 / (1 + h**4)])
def test_gradients_match_differences(kernel, prior, ess, loss):
    x, counts = three_classes(60)
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "site": [*"uvw" * 15, *"ABCDEFGHIJKLMNO"]})
    model = DirichletKernelProcess(kernel=kernel, prior=prior, ess=ess, lengthscale=[0.03, 0.05, 0.9]).fit(
        table, counts
    )
    criterion, metric = Criterion(model._process, loss), model._metric
    differences = [
        (criterion.loss(metric, step) - criterion.loss(metric, 1 / step)) / 2e-6
        for step in np.exp(1e-6 * np.eye(3))
    ]
    np.testing.assert_allclose(criterion(metric, slopes=True).gradient, differences, rtol=1e-4, atol=1e-8)


def test_deviance_is_the_cross_entropy_weighted_by_trials():
    x, y, trials = survey(80)
    weights = dense_weights(x, x, "gaussian", 0.2) - np.eye(80)
    p = (1 + weights @ y) / (2 + weights @ trials)
    expected = -(y * np.log(p) + (trials - y) * np.log1p(-p)).sum() / trials.sum()
    assert BetaKernelProcess(lengthscale=0.2, prior="noninformative").fit(
        x, y, trials
    ).loss_ == pytest.approx(expected)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("seed", range(3))
def test_tuning_finds_the_lowest_of_several_minima(kernel, seed):
    def two_scales(x):
        return 0.5 + 0.25 * np.sin(4 * x[:, 0]) + 0.06 * (1 + seed) * np.sin(300 * x[:, 0])

    model = BetaKernelProcess(kernel=kernel).fit(*survey(400, d=1, seed=seed, truth=two_scales))
    scales = np.geomspace(0.001, 1.4, 80)
    assert model.loss_ <= model.loss_curve(scales / model.lengthscale_[0]).min() * (1 + 1e-6)


@pytest.mark.parametrize("ess", ["none", "shepard"])
def test_a_users_function_of_distance_is_tuned_like_a_built_in(ess):
    own, built_in = (
        BetaKernelProcess(kernel=k, ess=ess).fit(*survey()) for k in (lambda h: np.exp(-h * h), "gaussian")
    )
    np.testing.assert_allclose(own.posterior(QUERIES).mean, built_in.posterior(QUERIES).mean, atol=1e-3)


@pytest.mark.parametrize("kernel", [lambda a, b: np.exp(-cdist(a, b, "sqeuclidean") / 18), RBF(3)])
def test_a_users_function_of_pairs_sees_the_inputs_own_units(kernel):
    x, y, trials = survey()
    own = BetaKernelProcess(kernel=kernel).fit(20 * x + 5, y, trials)
    built_in = BetaKernelProcess(lengthscale=18**0.5).fit(20 * x + 5, y, trials)
    np.testing.assert_allclose(own.posterior(20 * QUERIES).alpha, built_in.posterior(20 * QUERIES).alpha)
    assert own.loss_ == pytest.approx(built_in.loss_)


def test_a_users_prior_gets_the_inputs_as_they_were_given():
    def prior(table):
        return np.column_stack([np.ones(len(table)), table["dose"]])

    model = BetaKernelProcess(prior=prior, lengthscale=1).fit(pd.DataFrame({"dose": [1.0]}), [2], trials=5)
    posterior = model.posterior(pd.DataFrame({"dose": [1.0, 90.0]}))
    np.testing.assert_allclose([posterior.alpha, posterior.beta], [[3, 90], [4, 1]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": "cubic"}, "kernel must be one of"),
        ({"kernel": lambda h: 2 + 0 * h}, "between 0 and 1"),
        ({"kernel": lambda h: 0.5}, "returned shape"),
        ({"kernel": np.tanh, "algorithm": "grid"}, "kernel of your own"),
        ({"lengthscale": -1}, "lengthscale must be positive"),
        ({"lengthscale": [1, 2, 3]}, "lengthscale must be a number or 2"),
        ({"isotropic": "yes"}, "isotropic"),
        ({"bounds": [[0, 1]]}, r"bounds must have shape \(2, 2\)"),
        ({"bounds": [[0, 1], [1, 1]]}, "bounds has 1 in row 1"),
        ({"prior": "flat"}, "prior must be one of"),
        ({"prior": lambda x: np.zeros((len(x), 2))}, "must be positive"),
        ({"prior": lambda x: np.ones(3)}, "each row and class"),
        ({"prior_mean": 0.3}, "prior='fixed' only"),
        ({"prior": "fixed", "prior_mean": 1.5}, "prior_mean must be"),
        ({"prior": "fixed", "prior_strength": 0}, "prior_strength"),
        ({"ess": "kish"}, "ess"),
        ({"loss": "hinge"}, "loss"),
        ({"threshold": 2}, "threshold"),
        ({"pos_label": "yes"}, "pos_label"),
        ({"algorithm": "fft"}, "algorithm"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        BetaKernelProcess(**settings).fit(*survey(20))


def test_a_frame_of_counts_names_the_classes():
    x, counts = three_classes(40)
    table = pd.DataFrame(counts, columns=["oak", "ash", "elm"])
    model = DirichletKernelProcess().fit(x, table)
    assert model.classes_.tolist() == ["oak", "ash", "elm"]
    assert model.score(x, table[["elm", "oak", "ash"]]) == model.score(x, counts)


def test_twinning_beats_random_subsets_in_energy_distance():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 3))

    def energy(rows):
        return 2 * cdist(points[rows], points).mean() - cdist(points[rows], points[rows]).mean()

    chosen = twin(points, 50, None)
    assert len(set(chosen)) == 50
    assert energy(chosen) < min(energy(rng.choice(2000, 50, replace=False)) for _ in range(10))


def test_the_twin_model_has_the_published_sizes_and_more_error():
    data = survey(5000)
    approximate, full = TwinBetaKernelProcess().fit(*data), BetaKernelProcess().fit(*data)
    assert (approximate.summary().facts["global_subset"], approximate.n_neighbors_) == (70, 25)
    errors = [np.abs(model.posterior(QUERIES).mean - waves(QUERIES)).mean() for model in (full, approximate)]
    assert errors[0] < errors[1] < 0.05


@pytest.mark.parametrize("trials", [10, 10_000, 1_000_000])
@pytest.mark.parametrize("sites", [1, 3, 4, 50])
def test_sites_with_no_events_are_never_surely_high_nor_is_the_next_one_surely_low(sites, trials):
    x = np.random.default_rng(0).random((sites, 2))
    model = BetaKernelProcess().fit(x, [0] * sites, trials=trials)
    (lower, upper), at_sites = model.posterior([[50, 50]]).interval(), model.posterior(x)
    assert at_sites.mean.max() < 0.5 / trials
    assert at_sites.interval()[1].min() > 0.5 / (trials * sites)
    assert lower[0] < 0.01 / trials
    assert upper[0] > 0.5 / sites


@pytest.mark.parametrize("settings", [{}, {"loss": "brier"}, {"ess": "shepard"}, {"kernel": "matern32"}])
@pytest.mark.parametrize(("spread", "most_error"), [(1, 1), (0.2, 0.75), (0, 0.15)])
def test_districts_of_one_row_are_shrunk_as_far_as_they_are_alike(settings, spread, most_error):
    rng = np.random.default_rng(0)
    table, p = pd.DataFrame({"district": np.arange(700).astype(str)}), expit(rng.normal(0, spread, 700))
    y = rng.binomial(50, p)
    posterior = BetaKernelProcess(**settings).fit(table, y, trials=50).posterior(table)
    lower, upper = posterior.interval()
    assert np.linalg.norm(posterior.mean - p) < most_error * np.linalg.norm(y / 50 - p)
    assert np.mean((lower < p) & (p < upper)) > 0.92


@pytest.mark.parametrize("loss", ["deviance", "brier"])
def test_a_row_alone_in_its_level_is_scored_a_trial_at_a_time(loss):
    table, counts = pd.DataFrame({"district": list("abc")}), np.array([[3, 1, 0], [0, 2, 2], [1, 1, 2]])
    settings = {"lengthscale": 0.8, "prior": "noninformative", "loss": loss}
    losses = []
    for row, column in np.argwhere(counts):
        fewer, seen = counts.copy(), np.eye(3)[column]
        fewer[row, column] -= 1
        p = DirichletKernelProcess(**settings).fit(table, fewer).posterior(table).mean[row]
        scatter = ((counts[row] / 4 - seen) ** 2).sum()  # which the location's Brier score leaves out
        one = -np.log(p[column]) if loss == "deviance" else ((p - seen) ** 2).sum() - scatter
        losses += [one] * counts[row, column]
    assert DirichletKernelProcess(**settings).fit(table, counts).loss_ == pytest.approx(np.mean(losses))


def test_cells_of_a_table_with_one_row_each_keep_their_own_rates():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        [(f"d{a}", f"age{b}") for a in range(25) for b in range(20)], columns=["district", "age"]
    )
    p = expit(rng.normal(-1, 1, 500))
    lower, upper = BetaKernelProcess().fit(table, rng.binomial(40, p), trials=40).posterior(table).interval()
    assert 0.92 < np.mean((lower < p) & (p < upper)) < 0.98
