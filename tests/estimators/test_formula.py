"""The calibrated model with terms and a dispersion that the user gives, and its coefficients."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import probsurf
from probsurf import CalibratedKernelProcess, Linear


@pytest.fixture(scope="module")
def people():
    rng, n = np.random.default_rng(0), 3000
    X = pd.DataFrame(
        {
            "x": rng.random(n),
            "y": rng.random(n),
            "income": rng.lognormal(7, 1, n),
            "net": rng.integers(2, size=n),
        }
    )
    X["sex"] = rng.choice(["f", "m"], n)
    return X, rng.binomial(1, expit(np.sin(6 * X.x) - 2e-4 * X.income - 0.6 * X.net + 0.7 * (X.sex == "m")))


def test_linear_terms_alone_are_a_logistic_regression(people):
    X, y = people[0][["income", "net"]], people[1]
    model = CalibratedKernelProcess(terms=[Linear("income"), Linear(1)]).fit(X, y)
    design = np.column_stack([np.ones(len(X)), X / [1000, 1]])
    peer = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-9).fit(design, y)
    p = peer.predict_proba(design)[:, 1]
    errors = np.sqrt(np.linalg.inv(design.T * p * (1 - p) @ design).diagonal()[1:]) / [1000, 1]
    found = model.coefficients()
    assert found.names.tolist() == ["income", "net"]
    assert (np.abs(found.mean - peer.coef_[0, 1:] / [1000, 1]) < 0.1 * errors).all()
    np.testing.assert_allclose(found.std, errors, rtol=0.05)
    assert f"odds ratio {np.exp(found.mean[1]):.3g} (95%" in model.summary()
    assert "for each step of 1000" in model.summary()


def test_coefficients_beside_a_map_survive_saving(people, tmp_path):
    terms = [("x", "y"), Linear("net"), "sex"]
    model = CalibratedKernelProcess(terms=terms).fit(*people)
    found = model.coefficients()
    assert found.names.tolist() == ["net", "sex=f", "sex=m"]
    assert (np.abs(found.mean - [-0.6, 0, 0.7]) <= 3 * found.std).all()
    assert found.std.max() < 0.1
    X = people[0][:9]
    np.testing.assert_array_equal(model.posterior(X).mean, model.posterior(X.assign(income=1e9)).mean)
    model.save(tmp_path / "model")
    loaded = probsurf.load(tmp_path / "model")
    assert clone(loaded).terms == terms
    np.testing.assert_array_equal(loaded.coefficients().draws, found.draws)
    other = CalibratedKernelProcess(terms=terms, pos_label=0).fit(*people)
    np.testing.assert_allclose(other.coefficients().mean, -found.mean)
    assert f"odds ratio {np.exp(-found.mean[0]):.3g}" in other.summary()


def test_the_terms_are_the_users_and_no_others():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(-1, 1, 600), "sex": rng.choice(["f", "m"], 600)})
    y = rng.binomial(20, p := expit(np.where(X.sex == "m", 2 * X.dose + 0.5, -X.dose)))
    additive, apart = (
        CalibratedKernelProcess(terms=terms).fit(X, y, 20) for terms in (["dose", "sex"], [("dose", "sex")])
    )
    assert {term.inputs for term in additive.terms_} == {("dose",), ("sex",)}
    assert {term.inputs for term in apart.terms_} == {("dose",), ("sex",), ("dose", "sex")}
    assert np.std(apart.posterior(X).mean - p) < 0.02
    assert apart.coefficients().mean[1] == pytest.approx(0.5 + 3 * X.dose.mean(), abs=0.15)


def test_a_given_dispersion_scales_the_variance():
    x = np.linspace(0, 1, 200)[:, None]
    y = np.random.default_rng(0).binomial(41, expit(x[:, 0] - 0.5))
    binomial, dispersed = (
        CalibratedKernelProcess(terms=[Linear(0)], dispersion=rho).fit(x, y, 41) for rho in (0, 0.05)
    )
    assert (binomial.dispersion_, dispersed.dispersion_) == (0, 0.05)
    assert dispersed.coefficients().std / binomial.coefficients().std == pytest.approx(np.sqrt(3), rel=0.06)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": ["incom"]}, "terms names the column 'incom'.*'income'"),
        ({"terms": "income"}, "terms must be 'auto' or a list"),
        ({"terms": ["x"], "space": {("x", "y"): "plane"}}, "splits the plane"),
        ({"terms": [Linear("sex")]}, "needs a plain number"),
        ({"terms": [Linear("x"), ("x", "y")]}, "'x' is Linear and also in another term"),
        ({"terms": [("x", "y", "income", "net", "sex")]}, "too many inputs"),
        ({"dispersion": 1}, "under 1"),
        ({"dispersion": "none"}, "dispersion"),
    ],
)
def test_bad_settings(people, settings, message):
    with pytest.raises(ValueError, match=message):
        CalibratedKernelProcess(**settings).fit(*people)


def test_a_model_of_curves_has_no_coefficients():
    with pytest.raises(ValueError, match="use effect"):
        CalibratedKernelProcess().fit([[1], [2], [3]], [1, 2, 3], trials=5).coefficients()
