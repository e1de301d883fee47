"""Agreement with the R package BKP 0.3.0, and with its paper's figures."""

import json

import numpy as np
import pytest
from helpers import DATA, real, real_path
from sklearn.metrics import brier_score_loss, roc_auc_score

import probsurf

REFERENCE = json.loads((DATA / "bkp.json").read_text())


def fit(case, prefix="", **settings):
    data = REFERENCE["datasets"][case["dataset"]]
    counts = np.array(data["counts"])
    kind = "BetaKernelProcess" if counts.shape[1] == 2 else "DirichletKernelProcess"
    model = getattr(probsurf, prefix + kind)(bounds=data["bounds"], **case["params"], **settings)
    return model.fit(data["x"], counts), data["queries"]


def assert_agrees(model, queries, expected):
    posterior = model.posterior(queries)
    counts = posterior.predictive(25)
    ours = {name: getattr(posterior, name) for name in ("alpha", "beta", "mean", "variance")}
    ours["lower"], ours["upper"] = posterior.interval()
    ours["count_lower"], ours["count_upper"] = counts.interval()
    ours["count_variance"] = counts.variance
    for name, values in expected.items():
        np.testing.assert_allclose(ours[name], values, rtol=1e-8, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("case", REFERENCE["fixed"])
def test_fixed(case):
    for loss, value in case["loss"].items():
        model, queries = fit(case, loss=loss)
        assert model.loss_ == pytest.approx(value, rel=1e-8)
    assert_agrees(model, queries, case["expected"])


@pytest.mark.parametrize("case", REFERENCE["tuned"])
def test_tuned(case):
    assert fit(case)[0].loss_ <= case["loss"] * (1 + 1e-6)


@pytest.mark.parametrize("case", REFERENCE["twin"])
def test_twin(case):
    model, queries = fit(case, "Twin")
    assert model.local_radius_ == pytest.approx(case["local_radius"], rel=1e-8)
    assert_agrees(model, queries, case["expected"])


def test_loaloa_as_in_the_paper():
    villages = real("loaloa.csv")
    train = villages.iloc[np.loadtxt(real_path("loaloa_training_rows.txt"), dtype=int)]
    test, inputs = villages.drop(train.index), ["LONGITUDE", "LATITUDE"]
    model = probsurf.BetaKernelProcess(
        prior="noninformative", loss="brier", isotropic=True, bounds=[[7.8, 15.3], [3.1, 7.0]]
    ).fit(train[inputs], train.NO_INF, trials=train.NO_EXAM)
    np.testing.assert_allclose(model.lengthscale_ / [7.5, 3.9], 0.0486, atol=5e-5)
    assert model.loss_ == pytest.approx(0.00943, abs=5e-6)
    errors = model.posterior(test[inputs]).mean - test.NO_INF / test.NO_EXAM
    assert np.mean(errors**2) == pytest.approx(0.0073, abs=5e-5)


def test_warbler_as_in_the_paper():
    routes = real("mourning_warbler.csv")
    train, test = routes[routes.split == "training"], routes[routes.split == "testing"]
    climate = [name for name in routes if name.startswith("wc")]
    model = probsurf.BetaKernelProcess(prior="fixed", prior_strength=0.1, loss="log_loss", isotropic=True)
    p = model.fit(train[climate], train.y).posterior(test[climate]).mean
    assert roc_auc_score(test.y, p) == pytest.approx(0.888, abs=0.005)
    assert brier_score_loss(test.y, p) == pytest.approx(0.069, abs=0.002)


def test_the_rim_keeps_its_observed_rate():
    shots = real("nba_shots.csv")
    court = shots[["x_ft", "y_ft"]]
    rim = np.hypot(shots.x_ft, shots.y_ft - 5.25) < 1
    assert shots.made[rim].mean() == pytest.approx(0.76, abs=0.02)
    model = probsurf.BetaKernelProcess().fit(court, shots.made)
    assert model.posterior(court[rim]).mean.mean() == pytest.approx(0.76, abs=0.03)
