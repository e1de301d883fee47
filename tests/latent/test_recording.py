"""Imperfect tests and pools."""

import numpy as np
import pytest
from helpers import real, survey, three_classes, waves
from scipy.optimize import minimize_scalar

import probsurf
from probsurf import BetaKernelProcess, CalibratedKernelProcess, diagnostics
from probsurf.posterior.recording import Recording

TEST = {"sensitivity": 0.8, "specificity": 0.9}


def pooled_survey(n=500, seed=0):
    """Inputs, positive pools out of 8, the pools' sizes and the true probability."""
    rng = np.random.default_rng(seed)
    x, sizes = rng.random((n, 2)), rng.integers(1, 25, n)
    p = waves(x) / 8
    return x, rng.binomial(8, 0.1 + 0.7 * (1 - (1 - p) ** sizes)), sizes, p


def test_results_are_of_the_truth_and_future_counts_of_the_test():
    x, y, sizes, p = pooled_survey()
    model = CalibratedKernelProcess(**TEST).fit(x, y, trials=8, exposure=sizes)
    posterior = model.posterior(x)
    lower, upper = posterior.interval()
    assert posterior.mean.mean() == pytest.approx(p.mean(), rel=0.1)
    assert np.mean((lower < p) & (p < upper)) > 0.88
    assert posterior.predictive(8, sizes).mean.sum() == pytest.approx(y.sum(), rel=0.02)
    np.testing.assert_allclose(posterior.predictive(1).mean, 0.1 + 0.7 * posterior.mean)
    check = diagnostics.cross_validate(CalibratedKernelProcess(**TEST), x, y, 8, exposure=sizes)
    assert check.coverage > 0.94
    assert check.held_out["expected"].sum() == pytest.approx(y.sum(), rel=0.02)


def test_the_positive_class_may_come_first():
    x, y, sizes, _ = pooled_survey(150)
    usual = CalibratedKernelProcess(**TEST).fit(x, y, trials=8, exposure=sizes).posterior(x)
    first = CalibratedKernelProcess(**TEST, pos_label=0).fit(x, 8 - y, trials=8, exposure=sizes).posterior(x)
    np.testing.assert_allclose(first.mean, usual.mean, rtol=0.02)
    np.testing.assert_allclose(first.predictive(5, 9).mean, usual.predictive(5, 9).mean, rtol=0.02)


def test_exposures_follow_their_rows_through_sorting_adding_and_saving(tmp_path):
    x, y, sizes, _ = pooled_survey(120)
    x[::2], trials = x[0], np.where(np.arange(120) % 7, 8, 0)
    y = np.minimum(y, trials)
    model = CalibratedKernelProcess().fit(x[:40], y[:40], trials[:40])
    model.partial_fit(x[40:], y[40:], trials[40:], exposure=sizes[40:]).save(tmp_path / "model")
    rows, sizes[:40] = (loaded := probsurf.load(tmp_path / "model")).training_.rows, 1
    kept = np.column_stack([rows.x, rows.counts[:, 1], rows.exposure])
    assert sorted(kept.tolist()) == sorted(np.column_stack([x, y, sizes])[trials > 0].tolist())
    np.testing.assert_array_equal(
        loaded.posterior(x).predictive(3, 4).mean, model.posterior(x).predictive(3, 4).mean
    )


@pytest.mark.parametrize("strength", [3, 500, 1e8])
def test_the_recorded_chance_has_the_moments_of_draws(strength):
    p = np.random.default_rng(0).beta(0.1 * strength, 0.9 * strength, 400_000)
    q = 0.05 + 0.85 * (1 - (1 - p) ** 6)
    ((b, a),) = Recording(0.05, 0.9).shapes(np.array([[0.9, 0.1]]) * strength, np.array([6.0]))
    assert (a / (a + b), a * b / (a + b) ** 2 / (a + b + 1)) == pytest.approx((q.mean(), q.var()), rel=0.01)


def test_fewer_positives_than_false_ones_mean_next_to_none():
    x = np.random.default_rng(0).random((100, 2))
    posterior = CalibratedKernelProcess(**TEST).fit(x, [4] * 100, trials=50).posterior(x)
    assert 0 < posterior.mean.max() < 0.02


def test_west_nile_pools_match_the_maximum_likelihood():
    pools = real("west_nile_pools.csv")
    sizes, hit = pools.est_pool_n, pools.wnv_pos == 1

    def loss(p):
        return -np.log1p(-((1 - p) ** sizes[hit])).sum() - sizes[~hit].sum() * np.log1p(-p)

    model = CalibratedKernelProcess().fit(pools[["lon", "lat"]], hit, exposure=sizes)
    best = minimize_scalar(loss, bounds=(1e-5, 0.1), options={"xatol": 1e-8}).x
    assert model.average(pools[["lon", "lat"]], sizes).mean[0] == pytest.approx(best, rel=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: CalibratedKernelProcess(sensitivity=0.5, specificity=0.5).fit(*survey()),
            "no better than chance",
        ),
        (lambda: CalibratedKernelProcess(specificity=(100, 85)).fit(*survey()), "correct at most tested"),
        (lambda: CalibratedKernelProcess(sensitivity=85).fit(*survey()), "sensitivity"),
        (lambda: CalibratedKernelProcess(**TEST).fit(*three_classes()), "apply to two classes"),
        (lambda: CalibratedKernelProcess().fit(*survey(), exposure=0), "exposure.*must be positive"),
        (lambda: CalibratedKernelProcess().fit(*three_classes(), exposure=2), "with two classes"),
        (lambda: CalibratedKernelProcess().fit(*survey(most=99)[:2]), "no number of trials"),
        (lambda: BetaKernelProcess().fit(*survey()).posterior([[0, 0]]).predictive(5, 2), "calibrated model"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_small_validation_study_widens_the_interval_until_it_covers(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.random((200, 2))
    y = rng.binomial(50, 0.1 + 0.7 * 0.2, 200)  # a flat 20%, which says nothing of the test
    exact, unsure = (
        CalibratedKernelProcess(sensitivity=0.8, specificity=each).fit(x, y, trials=50)
        for each in (0.94, (47, 50))
    )
    assert exact.average(x).interval()[0] > 0.2
    false = rng.beta(4, 48, 100_000)  # by the study alone
    low, high = np.quantile((y.mean() / 50 - false) / (0.8 - false), [0.05, 0.95])
    lower, upper = unsure.average(x).interval()
    assert 0.03 < lower < low < high < upper < 0.4
    unsure.save(tmp_path / "model")
    assert "95%" in probsurf.load(tmp_path / "model").summary().facts["specificity"]


def test_the_data_overrule_a_study_that_has_more_false_positives_than_there_are_positives():
    x = np.random.default_rng(0).random((200, 2))
    model = CalibratedKernelProcess(specificity=(17, 20)).fit(x, [1, 2] * 100, trials=50)
    assert model.posterior(x).predictive(1).mean.mean() == pytest.approx(0.03, rel=0.2)


def test_the_baseline_of_a_check_knows_the_sizes_of_the_pools():
    rng = np.random.default_rng(0)
    x, sizes = rng.random((150, 2)), rng.choice([1, 40], 150)
    y = rng.binomial(8, 1 - 0.97**sizes)
    check = diagnostics.cross_validate(CalibratedKernelProcess(), x, y, 8, exposure=sizes)
    assert check.baseline_log_loss == pytest.approx(check.log_loss, rel=0.01)
