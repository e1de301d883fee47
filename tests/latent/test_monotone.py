"""Monotone curves, floors and ceilings."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import real, survey, three_classes, with_header
from scipy.special import expit, ndtr

import probsurf
from probsurf import CalibratedKernelProcess as Model
from probsurf import Linear
from probsurf.latent.likelihood import Likelihood
from probsurf.latent.monotone import fitting
from probsurf.latent.monotone.curves import Curves
from probsurf.latent.monotone.hamiltonian import sample
from probsurf.latent.monotone.joint import Joint, Mode
from probsurf.latent.monotone.observed import Counts
from probsurf.latent.rows import Rows
from probsurf.latent.terms.mesh import Direction, Mesh
from probsurf.posterior.recording import Recording

RISING = {0: "increasing"}
DOSES = np.linspace(0, 1, 6)[:, None]


def rows_of(points, y, trials):
    return Rows(points, np.column_stack([trials - y, y]).astype(float), np.full(len(y), float(trials)))


def test_the_joint_density_has_its_gradient():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.random((30, 3)), rng.integers(2, size=30)])
    mesh = Mesh((Direction(2, 4), Direction(3, 2, 0, True)), (Direction(0, 4, 1), Direction(1, 4, -1)))
    likelihood = Likelihood(np.array([-3.0]), 15, recording=Recording(0.1, 0.9, 1, (1, 10), (1, 10)))
    counts = Counts([mesh], rows_of(points, rng.integers(11, size=30), 10), likelihood)
    joint = Joint([Curves.over(mesh, np.full(4, 0.5))], counts, 0.6)
    state = np.append(rng.normal(0, 0.3, sum(joint.members.shape)), counts.start)[:, None] + np.zeros(16)
    step = 1e-5 * rng.standard_normal(state.shape)
    rise = (joint(state + step)[0] - joint(state - step)[0]) / 2
    np.testing.assert_allclose((joint(state)[1] * step).sum(axis=0), rise, rtol=0.01, atol=1e-7)


def test_the_chains_match_weighted_draws_from_the_prior():
    rng, y, mesh = np.random.default_rng(0), np.array([0, 0, 2, 1, 4, 4]), Mesh((), (Direction(0, 16, 1),))
    curves, n = Curves.over(mesh, np.array([0.5])), 300_000
    mode = Mode.of([curves], Counts([mesh], rows_of(DOSES, y, 4), Likelihood(np.empty(0))))
    states, has_mixed = sample(mode.joint, mode.state, mode.root, 32, lambda state: state[:1], rng)
    ours = expit(mesh.times(DOSES, mode.joint.weights(states)))

    prior = mode.joint.hyperprior
    logs = rng.normal(prior.mean, prior.sd, (n, len(prior.mean)))
    variables = rng.standard_normal((len(curves.groups), n)) * np.exp(mode.joint.members @ logs.T)
    p = expit(mesh.times(DOSES, curves(variables)[0]))
    weights = (p.T**y * (1 - p.T) ** (4 - y)).prod(axis=1) * (
        (1 + np.exp(logs) / 10) ** (-10 * prior.rate)
    ).prod(axis=1)
    assert has_mixed
    for level in 0.05, 0.5, 0.95:
        right = np.quantile(p, level, axis=1, weights=weights, method="inverted_cdf")
        # Four standard errors, for a thousand effective draws.
        assert np.abs((ours < right[:, None]).mean(axis=1) - level).max() < 4 * np.sqrt(
            level * (1 - level) / 1000
        )


def test_the_normal_likelihood_agrees_with_the_counts_own(monkeypatch):
    x, y, trials = survey(200, 1, truth=lambda x: 0.2 + 0.6 * expit(12 * x[:, 0] - 5))
    exact = Model(monotone=RISING).fit(x, y, trials).posterior(DOSES)
    monkeypatch.setattr(fitting, "_MOST_ROWS", 0)
    model = Model(monotone=RISING).fit(x, y, trials)
    assert model._model.surface
    assert (np.abs(model.posterior(DOSES).mean - exact.mean) < 0.4 * exact.std).all()
    np.testing.assert_allclose(model.posterior(DOSES).std, exact.std, rtol=0.25)


def people(n=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((n, 4)), columns=["t", "u", "x", "y"]).assign(
        sex=rng.choice(["f", "m"], n)
    )
    p = expit(
        3 * np.minimum(table.t, 0.5)
        - 2 * table.u
        + np.sin(5 * table.x)
        + table.y
        + 0.6 * (table.sex == "m")
        - 1
    )
    return table, rng.binomial(10, p), p.to_numpy()


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        ("t", {"floor": "auto", "ceiling": 0.98}),
        ("t u", {"monotone": {"t": "increasing", "u": "decreasing"}}),
        ("t x sex", {}),
        ("t x y sex", {"space": {("x", "y"): "plane"}, "floor": "auto"}),
        ("t u x y", {"monotone": {"t": "increasing", "u": "decreasing", "y": "increasing"}}),
        ("t u sex", {"terms": ["t", Linear("u"), "sex"], "specificity": (97, 100)}),
    ],
)
def test_everything_is_monotone_also_far_beyond_the_data(columns, settings, tmp_path):
    table, y, _ = people(150)
    table, settings = table[columns.split()], {"monotone": {"t": "increasing"}} | settings
    model = Model(**settings).fit(table, y, trials=10)
    steps = np.concatenate([[-1e9, -30, -3], np.linspace(-1, 2, 60), [5, 40, 1e9]])
    starts = pd.concat(
        [table[:2], table[:1].map(lambda value: "new" if isinstance(value, str) else value + 4)]
    )
    for name, direction in settings["monotone"].items():
        line = starts.iloc[np.arange(3).repeat(len(steps))].assign(**{name: np.tile(steps, 3)})
        posterior = model.posterior(line)
        values = np.vstack([posterior.mean, *posterior.interval(0.99), model.sample_surfaces(line, 200, 0)])
        rises = np.diff(values.reshape(-1, 3, len(steps))) * (1 if direction == "increasing" else -1)
        assert rises.min() > -1e-12
        assert rises.sum(axis=2)[0, :2].min() > 0.1
    model.save(tmp_path / "model")
    for other in probsurf.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.posterior(line).interval(), posterior.interval())
        assert other.summary() == model.summary()


def test_curves_beside_a_field_and_a_slope_cover_the_truth():
    table, y, p = people()
    terms = ["t", Linear("u"), ("x", "y"), "sex"]
    model = Model(monotone={"t": "increasing"}, terms=terms).fit(table, y, trials=10)
    lower, upper = model.posterior(table).interval()
    assert np.mean((lower < p) & (p < upper)) > 0.88
    assert np.mean(upper - lower) < 0.15
    found = model.coefficients()
    assert found.names.tolist() == ["u", "sex=f", "sex=m"]
    assert (np.abs(found.mean - [-2, 0, 0.6]) <= 3 * found.std).all()
    assert found.std.max() < 0.15


def test_the_evidence_says_which_of_many_inputs_changes_the_slope():
    table = pd.DataFrame(
        product(DOSES[:, 0], "fm", "rs", [15, 20, 25, 30]), columns=["t", "sex", "strain", "heat"]
    )
    p = expit(np.where(table.strain == "r", 2, 8) * (table.t - 0.5))
    model = Model(monotone={"t": "increasing"}).fit(
        table, np.random.default_rng(0).binomial(30, p), trials=30
    )
    assert np.abs(model.posterior(table).mean - p).max() < 0.09


def test_data_that_go_the_other_way_are_pointed_out():
    with pytest.warns(UserWarning, match="The data fall with 'x0'"):
        Model(monotone=RISING).fit(DOSES, [19, 16, 12, 7, 3, 1], trials=20)


def test_two_drugs_that_add_in_dose():
    a, b = (each.ravel() for each in np.meshgrid(*[[0, 0.1, 0.3, 1, 3, 10]] * 2))
    p = 0.05 + 0.95 * (a + b / 2) ** 1.5 / (1 + (a + b / 2) ** 1.5)
    model = Model(space={(0, 1): "log"}, monotone=dict.fromkeys([0, 1], "increasing"), floor="auto")
    model.fit(np.c_[a, b], np.round(200 * p), trials=200)
    np.testing.assert_allclose(model.posterior(np.c_[a, b]).mean, p, atol=0.03)
    assert model.crossing(0.5, at={1: 0}, relative=True).estimate == pytest.approx(1, rel=0.12)


@pytest.mark.parametrize("monotone", [RISING, None])
def test_a_forced_choice_stays_between_its_floor_and_its_ceiling(monotone):
    x = np.linspace(-4, 4, 17)[:, None]
    y = np.round(400 * (0.5 + 0.44 * ndtr(x[:, 0])))
    y[0] = 180
    model = Model(monotone=monotone, floor=0.5, ceiling="auto").fit(x, y, trials=400)
    assert model.posterior(3 * x).quantile(0).min() >= 0.5
    assert (model.floor_, model.ceiling_) == pytest.approx((0.5, 0.94), abs=0.015)
    assert model.crossing(0.5, relative=True, window=[-2, 2]).estimate == pytest.approx(0, abs=0.15)
    np.testing.assert_allclose(model.posterior(x).predictive(400).mean, 400 * model.posterior(x).mean)


def test_results_are_of_the_positive_class_when_it_comes_first():
    y, settings = np.array([5, 6, 9, 20, 33, 39]), {"monotone": RISING, "floor": 0.1}
    usual = Model(**settings).fit(DOSES, y, trials=40).posterior(DOSES)
    first = Model(**settings, pos_label=0).fit(DOSES, 40 - y, trials=40)
    assert (np.abs(first.posterior(DOSES).mean - usual.mean) < 0.3 * usual.std).all()
    np.testing.assert_allclose(first.predict_proba(DOSES).sum(axis=1), 1)
    assert "rising" in str(first.terms_[0])


def test_a_steep_curve_above_a_floor_does_not_run_away():
    x = np.append(np.random.default_rng(0).random(20), np.ones(40))[:, None]
    y = np.where(x[:, 0] > 0.5, 1, np.arange(60) % 2)
    assert Model(floor=0.5).fit(x, y).posterior([[1]]).interval()[0] > 0.9


def test_budworm_matches_a_logistic_regression():
    moths = real("budworm.csv")
    model = Model(space={"dose": "log"}, monotone={"dose": "increasing"})
    model.fit(moths[["dose", "sex"]], moths.numdead, trials=moths.total)
    potency = model.crossing(at={"sex": "F"}) / model.crossing(at={"sex": "M"})
    assert (potency.estimate, *potency.interval()) == pytest.approx((2.05, 1.3, 3.2), rel=0.12)
    assert 50 < model.crossing(0.99, at={"sex": "M"}).estimate < 150


def test_a_damaged_mesh_is_refused(tmp_path):
    Model(monotone=RISING).fit(DOSES, np.arange(6), trials=5).save(path := tmp_path / "model")
    path.write_bytes(with_header(path, '"size": 16', '"size": 99'))
    with pytest.raises(probsurf.ModelFileError, match="mesh's weights"):
        probsurf.load(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {0: "up"}}, "'increasing'"),
        ({"monotone": {"dose": "increasing"}}, "names the column 'dose'"),
        ({"monotone": [0]}, "must be a mapping"),
        ({"monotone": RISING, "space": {(0, 1): "plane"}}, "plain number"),
        ({"monotone": RISING, "terms": [Linear(0)]}, "not as Linear"),
        ({"floor": 0.6, "ceiling": 0.4}, "must be the lower"),
        ({"floor": 0.5, "sensitivity": 0.9}, "not both"),
        ({"ceiling": "learn"}, "unless it is 'auto'"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        Model(**settings).fit(*survey(30))


@pytest.mark.parametrize("settings", [{"monotone": RISING}, {"floor": 0.2}])
def test_more_classes_are_refused(settings):
    with pytest.raises(ValueError, match="two classes"):
        Model(**settings).fit(*three_classes(30))


def test_other_inputs_keep_their_interaction_beside_a_monotone_one():
    rng = np.random.default_rng(0)
    x, site = rng.random((1000, 2)), rng.integers(20, size=1000)
    X = pd.DataFrame({"dose": x[:, 0], "age": x[:, 1], "site": site.astype(str)})
    p = expit(3 * x[:, 0] - 1.5 + 3 * rng.normal(size=20)[site] * (x[:, 1] - 0.5))
    model = Model(monotone={"dose": "increasing"}).fit(X, rng.binomial(10, p), trials=10)
    lower, upper = model.posterior(X).interval()
    assert np.mean((lower < p) & (p < upper)) > 0.85
    assert ("age", "site") in [term.inputs for term in model.terms_]
