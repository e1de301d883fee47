"""The calibrated process, and the cross-validated checks."""

import numpy as np
import pytest
from helpers import real, survey, three_classes, waves
from scipy.special import betaln, expit, logit, logsumexp

from probsurf import BetaKernelProcess, CalibratedKernelProcess, diagnostics
from probsurf.calibrated.cells import Cells
from probsurf.calibrated.evidence import derivatives
from probsurf.calibrated.fitting import Fitter, Guess
from probsurf.calibrated.forms import Form
from probsurf.calibrated.marginal import log_evidence
from probsurf.sums import Placement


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
    assert model.forms_["additive"] > 0.5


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


def test_the_evidences_gradient_matches_differences():
    x, counts = three_classes(25)
    training = BetaKernelProcess(lengthscale=1).fit(x, counts[:, :2])._training
    cells = Cells.of(training.data)
    fitter, form = (
        Fitter(cells, np.zeros(1), Placement()),
        Form.all(training.space, None, cells, np.full(2, 0.1), 99)[0],
    )
    sites = fitter.sites(Guess(*np.zeros((2, 1, len(cells.points)))))
    vector = form.prior(cells)[0] + np.random.default_rng(0).normal(-0.2, 0.3, len(form.prior(cells)[0]))

    def fit(vector):  # with every point a centre, the expansion is the exact Gaussian process
        return fitter.fit(
            form, vector, form.expansion(vector, [cells.points[:, s.axes] for s in form.slots]), sites
        )

    differences = [
        (fit(vector + h).log_evidence - fit(vector - h).log_evidence) / 2e-4
        for h in 1e-4 * np.eye(len(vector))
    ]
    np.testing.assert_allclose(derivatives(fit(vector), cells.cluster).gradient, differences, atol=1e-4)


def test_loaloa_counts_are_covered():
    villages = real("loaloa.csv")
    estimators = [CalibratedKernelProcess(), BetaKernelProcess()]
    ours, published = diagnostics.compare(
        estimators, villages[["LONGITUDE", "LATITUDE"]], villages.NO_INF, villages.NO_EXAM
    ).values()
    assert published.coverage < 0.92 <= ours.coverage <= 0.98


def test_checks_of_any_estimator(estimator):
    x, y, trials = survey(120)
    check = diagnostics.cross_validate(estimator(), x, y, trials, n_splits=3, n_bins=4)
    p = waves(x)
    assert (
        -(y * np.log(p) + (trials - y) * np.log1p(-p)).sum() / trials.sum()
        < check.log_loss
        < check.baseline_log_loss
    )
    assert check.brier == pytest.approx(np.average(p * (1 - p), weights=trials), abs=0.02)
    assert check.reliability["trials"].sum() == trials.sum()
    np.testing.assert_allclose(check.reliability["predicted"], check.reliability["observed"], atol=0.1)
    assert check.coverage > 0.85


def test_checks_keep_locations_together_and_blocks_are_harder():
    x, y, trials = survey(100)
    model = BetaKernelProcess(lengthscale=0.1)
    labels = np.concatenate([np.arange(m) < k for k, m in zip(y, trials, strict=True)])
    totals = diagnostics.cross_validate(model, x, y, trials)
    assert diagnostics.cross_validate(model, np.repeat(x, trials, axis=0), labels).log_loss == totals.log_loss
    assert diagnostics.cross_validate(model, x, y, trials, blocks=3).log_loss > totals.log_loss
    assert "Brier score" in repr(diagnostics.compare([model, model], x, y, trials))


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


def test_the_evidence_of_the_counts_matches_integration():
    x, y, trials = overdispersed(30, 0, 0.1, d=1)
    training = BetaKernelProcess(lengthscale=1).fit(x, y, trials)._training
    cells, (failures, y) = Cells.of(training.data), training.data.counts.T
    fitter = Fitter(cells, np.zeros(1), Placement())
    line = Form.all(training.space, None, cells, np.ones(1), 9)[-1]
    guess, weights = Guess(*np.zeros((2, 1, 30))), np.stack(np.mgrid[-4:4:0.02, -4:4:0.02], axis=-1)
    errors = []
    for rho, slope in (0.05, 1), (0.3, 1), (0.3, 4):
        vector = np.array([logit(rho), np.log(slope)])
        fit = fitter.settle(fitter.fit(line, vector, line.expansion(vector, []), fitter.sites(guess)), guess)
        p, strength = expit(weights @ fit.features), 1 / rho - 1
        logs = betaln(y + strength * p, failures + strength * (1 - p)) - betaln(
            strength * p, strength * (1 - p)
        )
        errors.append(
            log_evidence(fit, fitter) - logsumexp(logs.sum(axis=-1) - (weights**2).sum(axis=-1) / 2)
        )
    assert np.ptp(errors) < 1.5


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
    assert grown.partial_fit([[8.1]], [3], 50).forms_ == fresh.forms_


@pytest.mark.parametrize("most", [10**5, 10**10])
def test_sharp_edges_under_many_trials_are_not_taken_for_noise(most):
    for seed in range(4):
        rng = np.random.default_rng(seed)
        x = rng.random((300, 2))
        p, trials = expit(60 * np.sin(x @ rng.normal(0, 5, 2) + 1)), rng.integers(1, most, 300)
        model = CalibratedKernelProcess().fit(x, rng.binomial(trials, p), trials)
        assert np.abs(model.posterior(x).mean - p).mean() < 0.005
