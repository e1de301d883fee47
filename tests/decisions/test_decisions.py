"""Joint draws, and what is built on them."""

import numpy as np
import pandas as pd
import pytest
from helpers import survey, three_classes, waves
from scipy.special import expit

from probsurf import BetaKernelProcess, CalibratedKernelProcess, DirichletKernelProcess, TwinBetaKernelProcess

POINTS = np.array([[0.2, 0.2], [0.205, 0.2], [0.9, 0.8], [0.2, 0.2], [1.6, 0.5], [1.601, 0.5]])


def grid(n):
    centres = (np.arange(n) + 0.5) / n
    return np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2)


def check_surfaces(model, slack):
    posterior, draws = model.posterior(POINTS), model.sample_surfaces(POINTS, 4000, random_state=0)
    assert draws.shape == (4000, *posterior.mean.shape)
    for p in 0.1, 0.5, 0.9:
        np.testing.assert_allclose((draws < posterior.quantile(p)).mean(axis=0), p, atol=slack)
    np.testing.assert_array_equal(draws[:, 0], draws[:, 3])
    correlation = np.corrcoef(draws.reshape(4000, 6, -1)[..., 0].T)
    assert min(correlation[0, 1], correlation[4, 5]) > 0.95
    assert abs(correlation[0, 2]) < 0.5
    np.testing.assert_allclose(
        model.sample_surfaces(POINTS[2:3], 4000, random_state=0), draws[:, 2:3], atol=1e-5
    )
    return draws


@pytest.mark.parametrize("n", [150, 3500])
def test_surfaces_of_two_classes(estimator, n):
    check_surfaces(estimator().fit(*survey(n, most=3)), 0.04)


def test_surfaces_of_more_classes_sum_to_one(multiclass):
    draws = check_surfaces(
        multiclass().fit(*three_classes()), 0.1 if multiclass is CalibratedKernelProcess else 0.04
    )
    np.testing.assert_allclose(draws.sum(axis=-1), 1)


def test_correlation_follows_the_shared_data():
    model = BetaKernelProcess(lengthscale=1).fit([[0], [0.1], [3]], [400, 400, 400], trials=1000)
    correlation = np.corrcoef(model.sample_surfaces([[-1], [1], [3]], 2000, random_state=0).T)
    assert correlation[0, 1] > 0.95  # two length scales apart, but informed by the same rows
    assert abs(correlation[1, 2]) < 0.15


def test_an_averages_interval_survives_a_finer_grid(estimator):
    model = estimator().fit(*survey(150))
    coarse, fine = (np.diff(model.average(grid(n), random_state=0).interval(), axis=0) for n in (15, 60))
    assert fine == pytest.approx(coarse, rel=0.1)


def test_calibrated_averages_cover_the_truth():
    cells = grid(12)
    districts, people = (cells[:, 0] > 0.5) + 2 * (cells[:, 1] > 0.3), 1 + 5 * cells[:, 0]
    truth = np.bincount(districts, people * waves(cells)) / np.bincount(districts, people)
    covered = []
    for seed in range(60):
        lower, upper = (
            CalibratedKernelProcess()
            .fit(*survey(100, seed=seed))
            .average(cells, people, districts)
            .interval()
        )
        covered.append((lower < truth) & (truth < upper))
    assert 0.9 <= np.mean(covered) <= 0.98


def test_averages_of_several_classes_as_a_frame():
    model, cells = DirichletKernelProcess().fit(*three_classes()), grid(6)
    groups, weights = np.where(cells[:, 0] < 0.5, "west", "east"), (cells[:, 1] > 0.5) * 2.0
    found = model.average(cells, weights, groups, random_state=0)
    np.testing.assert_allclose(
        found.mean[1], model.posterior(cells[(groups == "west") & (weights > 0)]).mean.mean(axis=0)
    )
    np.testing.assert_allclose(found.draws.mean(axis=0), found.mean, atol=0.005)
    assert found.to_frame(exceed=[0.2]).group.tolist() == ["east", "west"]


def doses(seed):
    return survey(60, d=1, seed=seed, truth=lambda x: expit(10 * (x[:, 0] - 0.4)))


def test_calibrated_crossings_cover_the_median_dose():
    lower, upper = np.transpose(
        [CalibratedKernelProcess().fit(*doses(s)).crossing(n_draws=1000).interval() for s in range(60)]
    )
    assert np.mean((lower < 0.4) & (upper > 0.4)) >= 0.9
    assert np.mean(upper - lower) < 0.06


def test_a_crossing_agrees_with_the_posterior(estimator):
    model = estimator().fit(*doses(0))
    found = model.crossing(0.5, random_state=0)
    lower, upper = found.interval()
    posterior = model.posterior([[lower], [found.estimate], [upper]])
    assert posterior.mean[1] == pytest.approx(0.5, abs=0.01)
    assert posterior.exceedance(0.5)[0] < 0.04
    assert posterior.exceedance(0.5)[2] > 0.5
    assert found.never == 0
    beyond = model.crossing(0.5, window=[0.7, 1], random_state=0)
    assert beyond.never > 0.99
    assert np.isnan(beyond.estimate)


def test_boundaries_lie_on_the_threshold(estimator):
    model = estimator(threshold=0.4).fit(*survey())
    found = model.boundary(5, random_state=0)
    assert len(found.draws) == 5
    assert np.median(np.abs(model.posterior(np.vstack(found.mean)).mean - 0.4)) < 1e-3


@pytest.mark.parametrize("kind", [BetaKernelProcess, TwinBetaKernelProcess])
@pytest.mark.parametrize("settings", [{}, {"prior": "adaptive", "ess": "shepard"}])
def test_partial_fit_equals_a_fresh_fit(kind, settings):
    x, y, trials = survey(120)
    x[100:110], x[110:] = x[:10], 2 * x[110:]
    model = kind(**settings).partial_fit(x[:60], y[:60], trials[:60])
    tuned = model.lengthscale_.copy()
    model.partial_fit(x[60:], y[60:], trials[60:])
    fresh = kind(lengthscale=tuned, **settings).fit(x, y, trials)
    np.testing.assert_array_equal(model.lengthscale_, tuned)
    np.testing.assert_array_equal(model.posterior(POINTS).alpha, fresh.posterior(POINTS).alpha)


def test_calibrated_partial_fit_uses_the_new_data_without_retuning():
    x, y, trials = survey(400)
    model = CalibratedKernelProcess().fit(x[:340], y[:340], trials[:340])
    before, scales = model.posterior(grid(8)).std, model.lengthscale_
    after = model.partial_fit(x[340:], y[340:], trials[340:]).posterior(grid(8))
    fresh = CalibratedKernelProcess().fit(x, y, trials).posterior(grid(8))
    np.testing.assert_array_equal(model.lengthscale_, scales)
    assert after.std.mean() < 0.96 * before.mean()
    assert (np.abs(after.mean - fresh.mean) < fresh.std).all()


@pytest.mark.parametrize("settings", [{}, {"prior": "adaptive", "ess": "shepard"}])
def test_starting_from_the_prior_alone(settings):
    model = BetaKernelProcess(lengthscale=0.2, **settings).partial_fit(np.empty((0, 2)), [])
    assert model.posterior(POINTS).extrapolated.all()
    np.testing.assert_allclose(model.posterior(POINTS).mean, 0.5)
    assert len(model.suggest(POINTS, n=2)) == 2
    assert model.summary().facts["locations"] == 0
    assert model.partial_fit(POINTS[:1], [1]).posterior(POINTS).mean[0] > 0.6


def test_partial_fit_takes_new_categories_and_loses_nothing_on_an_error():
    table = pd.DataFrame({"age": [1.0, 2, 3, 4], "site": list("zzab")})
    model = BetaKernelProcess(lengthscale=1, prior="noninformative").partial_fit(table[:2], [1, 2], trials=5)
    with pytest.raises(ValueError, match="more successes"):
        model.partial_fit(table[2:], [3, 9], trials=5)
    model.partial_fit(table[2:], [3, 4], trials=5)
    fresh = BetaKernelProcess(lengthscale=1, prior="noninformative").fit(table, [1, 2, 3, 4], trials=5)
    np.testing.assert_allclose(model.posterior(table).alpha, fresh.posterior(table).alpha)


def test_each_goal_looks_where_it_should(estimator):
    x, y, trials = survey(
        150, d=1, most=60, truth=lambda x: 0.1 + 0.7 * np.exp(-(((x[:, 0] - 0.55) / 0.25) ** 2))
    )
    model, candidates = estimator().fit(x, y, trials), np.linspace(0, 1, 101)[:, None]

    def suggested(*goal, **options):
        return candidates[model.suggest(candidates, *goal, random_state=0, **options), 0]

    assert np.abs(suggested("maximum", n=3) - 0.55).max() < 0.12
    assert abs(suggested("minimum")[0] - 0.55) > 0.3
    assert np.abs(np.abs(suggested("level", level=0.45, n=2) - 0.55) - 0.21).max() < 0.09
    assert np.ptp(suggested("uncertainty", n=4, trials=500)) > 0.2
    assert (
        model.posterior(suggested("maximum", n=5, safety=(0.4, 0.05))[:, None]).exceedance(0.4) <= 0.05
    ).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.sample_surfaces(POINTS, 0), "n_draws"),
        (lambda m: m.sample_surfaces(POINTS, 10**10), "n_draws.*limit"),
        (lambda m: m.sample_surfaces(POINTS, 1, "seed"), "random_state"),
        (lambda m: m.average(POINTS, [1, 2]), "weights must be"),
        (lambda m: m.average(POINTS, -np.ones(6)), "weights has -1 in row 0"),
        (lambda m: m.average(POINTS, [0, 1, 1, 1, 1, 1], list("abbbbb")), "zero in the group 'a'"),
        (lambda m: m.average(POINTS, groups=["a", None] * 3), "groups has None in row 1"),
        (lambda m: m.crossing(), "one numeric input"),
        (lambda m: m.suggest(POINTS, "best"), "goal"),
        (lambda m: m.suggest(POINTS, n=7), "n is 7"),
        (lambda m: m.suggest(POINTS, "maximum", level=0.3), "level applies"),
        (lambda m: m.suggest(POINTS, safety=0.3), "safety must be a pair"),
        (lambda m: m.suggest(POINTS, safety=(0.001, 0.001)), "No candidate is within safety"),
        (lambda m: m.suggest(POINTS, "maximum", label="cat"), "label must name"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(BetaKernelProcess().fit(*survey(30)))


@pytest.mark.parametrize("goal", ["uncertainty", "level"])
def test_a_shortlist_of_many_candidates_gives_the_same_suggestion(goal, monkeypatch):
    x = np.r_[np.linspace(0, 0.55, 30), np.linspace(0.85, 1, 8)][:, None]
    model = CalibratedKernelProcess().fit(x, np.rint(30 * x[:, 0] ** 2), trials=30)
    candidates = np.linspace(0, 1, 4000)[:, None]
    options = {"goal": goal, "weights": candidates[:, 0] > 0.4, "trials": 30, "random_state": 0}
    among_all = candidates[model.suggest(candidates, **options)]
    monkeypatch.setattr("probsurf.decisions.suggestions._MOST_WEIGHED", 400)
    assert candidates[model.suggest(candidates, **options)] == pytest.approx(among_all, abs=0.05)
    assert (candidates[model.suggest(candidates, n=3, safety=(0.1, 0.05), **options)] < 0.35).all()
