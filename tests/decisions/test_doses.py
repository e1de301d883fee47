"""Log scales, crossings, safety and dose escalation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

from probsurf import BetaKernelProcess, CalibratedKernelProcess, DoseEscalation, TwinBetaKernelProcess, plots
from probsurf.decisions import suggestions

RISING = {0: "increasing"}
STEPS = np.arange(1.0, 7)[:, None]
MODELS = {
    "published": lambda: BetaKernelProcess(lengthscale=0.5, prior="noninformative"),
    "calibrated": CalibratedKernelProcess,
    "monotone": lambda: CalibratedKernelProcess(monotone=RISING),
}


@pytest.mark.parametrize("estimator", [BetaKernelProcess, TwinBetaKernelProcess, CalibratedKernelProcess])
def test_a_log_scale_is_the_logarithm_in_the_inputs_own_unit(estimator):
    logs = np.random.default_rng(0).uniform(-9, 9, (25, 1))
    y = np.round(50 * expit(logs[:, 0] / 2))
    plain, scaled = estimator().fit(logs, y, 50), estimator(space={0: "log"}).fit(np.exp(logs), y, 50)
    np.testing.assert_allclose(scaled.posterior(np.exp(logs)).mean, plain.posterior(logs).mean, atol=2e-3)
    assert np.log(scaled.crossing(0.7).estimate) == pytest.approx(plain.crossing(0.7).estimate, abs=0.03)
    with pytest.raises(ValueError, match="cannot be negative"):
        scaled.posterior([[-1]])


def test_a_control_gives_the_floor_and_is_drawn_at_zero():
    doses = np.array([0, 0.1, 0.3, 1, 3, 10])[:, None]
    y = np.round(500 * (0.2 + 0.8 * doses[:, 0] / (doses[:, 0] + 0.5)))
    model = CalibratedKernelProcess(space={0: "log"}, monotone=RISING, floor="auto").fit(doses, y, 500)
    assert model.floor_ == pytest.approx(0.2, abs=0.02)
    assert model.crossing(0.5, relative=True).estimate == pytest.approx(0.5, rel=0.1)
    assert model.crossing(0.1).interval()[0] == 0
    (ax,) = plots.overview(model).axes
    assert ax.get_xscale() == "symlog"
    np.testing.assert_array_equal(np.sort(ax.collections[-1].get_offsets()[:, 0]), doses[:, 0])


@pytest.mark.parametrize("estimator", [BetaKernelProcess, TwinBetaKernelProcess, CalibratedKernelProcess])
def test_a_control_neither_widens_a_crossing_nor_allows_a_leap(estimator):
    doses = np.array([0, 1, 2, 4, 8, 16.0])[:, None]
    lower, upper = estimator(space={0: "log"}).fit(doses, [0, 3, 10, 25, 40, 47], 50).crossing().interval()
    assert 2.5 < lower < 4 < upper < 6
    assert (
        not estimator(space={0: "log"}).fit(doses[:3], [0, 0, 0], 30)._safe(doses, (0.3, 0.9), None)[4:].any()
    )


def test_a_map_over_log_scales_shows_the_data():
    x = np.array([(a, b) for a in (0, 100, 400, 1600) for b in (2, 8, 32)])
    ax = plots.surface(BetaKernelProcess(space={(0, 1): "log"}).fit(x, np.arange(12), 12))["image"].axes
    np.testing.assert_allclose([ax.get_xlim(), ax.get_ylim()], [[0, 1600], [2, 32]])


def test_draws_that_do_not_cross_count_as_beyond_the_range():
    model = CalibratedKernelProcess(monotone=RISING).fit(STEPS, [1, 4, 9, 13, 18, 19], trials=20)
    whole, cut = model.crossing(0.98), model.crossing(0.98, window=[1, 6])
    assert whole.interval()[0] < 6 < whole.estimate < 8 < whole.interval()[1] < np.inf
    assert cut.interval() == (pytest.approx(whole.interval()[0], abs=0.01), np.inf)
    assert cut.never == pytest.approx(np.mean(~(whole.draws <= 6)), abs=0.002)
    assert model.crossing(0.98, window=[1, 2]).interval() == (2, np.inf)
    assert model.crossing(0.1, window=[5, 6]).interval() == (-np.inf, 5)
    assert (cut - model.crossing(0.5)).interval()[1] == np.inf


@pytest.mark.parametrize("name", MODELS)
def test_crossings_pair_their_draws(name):
    table = pd.DataFrame({"dose": np.tile(STEPS[:, 0], 2), "sex": np.repeat(["f", "m"], 6)})
    model = MODELS[name]().fit(table, np.round(300 * expit(table.dose - 3 - (table.sex == "f"))), trials=300)
    female, male, again = (model.crossing(at={"sex": sex}) for sex in "fmm")
    assert (female - male).estimate == pytest.approx(1, abs=0.2)
    np.testing.assert_array_equal((female / male).draws, female.draws / male.draws)
    assert (again - male).interval() == (0, 0)
    with pytest.raises(ValueError, match="same n_draws and random_state"):
        female / model.crossing(at={"sex": "m"}, random_state=5)
    with pytest.raises(ValueError, match=r"not held: \['dose', 'sex'\]"):
        model.crossing()


def test_crossings_of_dates_are_dates():
    days = pd.DataFrame({"day": pd.date_range("2026-03-01", periods=41)})
    model = CalibratedKernelProcess(monotone=RISING).fit(
        days, np.round(50 * expit(np.arange(-20, 21) / 4)), 50
    )
    half, day = model.crossing(), np.timedelta64(1, "D")
    assert half.interval()[0] < np.datetime64("2026-03-21") < half.interval()[1] < half.estimate + day
    assert (model.crossing(expit(1)) - half).estimate / day == pytest.approx(4, abs=0.3)
    assert np.isnat(model.crossing(0.9999, window=days.day[[0, 40]]).interval()[1])
    assert "2026-03-2" in repr(half)


@pytest.mark.parametrize("name", MODELS)
def test_safety_moves_up_but_never_past_an_unsafe_dose(name):
    def allowed(toxic, treated, safety):
        model = MODELS[name]().fit(STEPS[: len(toxic)], toxic, trials=treated)
        return np.flatnonzero(model._safe(STEPS, safety, None)).tolist()

    assert allowed([0], 30, (0.5, 0.25)) == [0, 1]
    assert allowed([11], 30, (0.5, 0.12)) == [0]
    assert allowed([0, 3], 3, (0.25, 0.95)) == [0]
    assert allowed([3], 3, (0.25, 0.95)) == []


def test_a_level_is_not_sought_in_the_far_tail_of_a_sure_point():
    rng = np.random.default_rng(0)
    draws = ndtr(np.linspace(-1, 6, 30) + 0.5 * rng.standard_normal((400, 1)))
    draws[:4] = 0  # as a normal approximation would have it, however often the last point had succeeded
    (pick,) = suggestions.most_informative(draws[..., None], np.ones(30, bool), 1, 1, 0.75, np.ones(30))
    assert 0.3 < draws[:, pick].mean() < 0.9


def run(trial, *cohorts):
    for position, toxic in cohorts:
        trial.observe(position, toxic, 3)
    return trial.next()


def test_escalation_keeps_its_rules_whatever_happens():
    rng = np.random.default_rng(0)
    for _ in range(300):
        trial, position = DoseEscalation(STEPS[:, 0], target := rng.choice([0.2, 0.3])), 0
        for toxic in rng.binomial(3, rng.random() ** 2, 12):
            before, position = position, trial.observe(position, toxic, 3).next()
            if position is None:
                assert trial.select() is None
                break
            assert position <= before + (toxic / 3 <= target)
            assert trial.treated[trial.select()]


def test_a_trial_starts_low_and_stops_in_plain_words():
    trial = DoseEscalation([10, 20, 40], target=0.3)
    assert (trial.next(), trial.select()) == (0, None)
    assert run(trial, (0, 0), (1, 0), (2, 0)) == 2
    assert run(trial := DoseEscalation([10, 20, 40], target=0.3), (0, 3)) is None
    assert "Stop the trial" in trial.describe()


def test_simulations_find_the_right_dose_and_leave_the_trial_alone():
    trial = DoseEscalation(STEPS[:, 0], target=0.3).observe(0, 3, 3)
    found = trial.simulate([[0.02, 0.06, 0.13, 0.3, 0.5, 0.7], [0.6] * 6], n_trials=500)
    assert found.selected[0, 3] > 0.55
    assert found.treated[0].sum() == pytest.approx(30)
    assert found.toxic[0, 3] / found.treated[0, 3] == pytest.approx(0.3, abs=0.03)
    assert found.stopped[0] == 0 < 0.9 < found.stopped[1]
    assert trial.treated == [3, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("truth", [[0.1, 0.3, 0.6], [[0.1, 0.3, 0.6], [0.5, 0.6, 0.7]]])
def test_a_trial_and_its_simulations_are_tables(truth):
    trial = DoseEscalation([10, 20, 40]).observe(0, 1, 3)
    pd.testing.assert_frame_equal(trial.to_frame(0.8), pd.DataFrame(trial.columns(0.8)))
    found = trial.simulate(truth, n_trials=20)
    table = found.to_frame().pivot(index="scenario", columns="dose")
    assert table.truth.columns.tolist() == [10, 20, 40]
    for name in "truth", "selected", "treated", "toxic":
        np.testing.assert_array_equal(table[name], np.atleast_2d(getattr(found, name)))
    np.testing.assert_allclose(table.selected.sum(axis=1) + table.stopped[40], 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DoseEscalation([2, 1]), "above the one before"),
        (lambda: DoseEscalation([1, 2], target=30), "target"),
        (lambda: DoseEscalation([10, 20]).observe(20, 0, 3), "position"),
        (lambda: DoseEscalation([1, 2]).observe(0, 4, 3), "toxic"),
        (lambda: DoseEscalation([1, 2]).simulate([0.1]), "each of the 2 doses"),
        (lambda: DoseEscalation([1, 2]).simulate([0.1, 0.2], n_trials=10**9), "limit"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
