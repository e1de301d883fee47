"""The partition-of-unity classifier: its bases, samplers, evidence and defaults."""

import itertools

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from helpers import DATA, real, spirals, survey
from scipy import stats
from scipy.special import expit, gammaln, log_softmax
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator

import probsurf
from probsurf import PartitionOfUnityClassifier
from probsurf.data.locations import Locations
from probsurf.partition import evidence, sampling
from probsurf.partition.bases import TensorBasis
from probsurf.partition.chain import Target, gammas
from probsurf.partition.collapsed import CollapsedChain, Trials
from probsurf.partition.hamiltonian import HamiltonianChain
from probsurf.partition.likelihood import exact_terms, pooled_terms
from probsurf.partition.metropolis import MetropolisChain, basis_columns

SQUARE = [[0, 1], [0, 1]]
CHAINS = {
    "collapsed": lambda target, rng: CollapsedChain(target, Trials.of(target), rng),
    "hamiltonian": lambda target, rng: HamiltonianChain(
        target, exact_terms(target), exact_terms(target), rng
    ),
    "metropolis": lambda target, rng: MetropolisChain(target, basis_columns(target), 1.0, rng),
}


def target_of(x, counts, degrees, alpha, kind="bernstein"):
    return Target(TensorBasis(kind, degrees), Locations(x, x, np.asarray(counts, dtype=float)), alpha)


@pytest.mark.parametrize("kind", ["bernstein", "spline", "step"])
@pytest.mark.parametrize("degrees", [(0,), (40,), (3, 17), (2, 0, 5)])
def test_the_bases_are_partitions_of_unity(kind, degrees):
    x = np.vstack([np.random.default_rng(0).uniform(-0.2, 1.2, (200, len(degrees))), np.ones(len(degrees))])
    design = TensorBasis(kind, degrees).design(x, x)
    values = design.matrix() @ np.eye(design.n_functions)
    assert values.min() > -1e-15
    np.testing.assert_allclose(values.sum(axis=1), 1)
    if kind == "bernstein" and len(degrees) == 1:
        np.testing.assert_allclose(
            values, stats.binom.pmf(range(degrees[0] + 1), degrees[0], x.clip(0, 1)), atol=1e-13
        )


@pytest.mark.parametrize(("sampler", "weight"), [("auto", 1), ("auto", 1 + 1e-9), ("metropolis", 1)])
def test_the_reference_posterior(sampler, weight):
    data, expected = (pd.read_csv(DATA / "bernstein" / name) for name in ("data.csv", "posterior.csv"))
    model = PartitionOfUnityClassifier(degree=5, alpha=1, bounds=SQUARE, sampler=sampler, n_draws=1000)
    posterior = model.fit(data[["x1", "x2"]], data.label, sample_weight=weight).posterior(
        expected[["x1", "x2"]]
    )
    assert model.sampler_ == ("hamiltonian" if weight != 1 else sampler.replace("auto", "collapsed"))
    np.testing.assert_allclose(posterior.mean, expected["mean"], atol=0.02)
    np.testing.assert_allclose(posterior.std, expected.sd, atol=0.01)
    np.testing.assert_allclose(posterior.interval(), [expected.lower, expected.upper], atol=0.045)


def enumerate_exactly(target):
    """The log evidence and the coefficients' mean, summed over every assignment of trials to functions."""
    phi, counts = target.design.matrix(), target.data.counts.astype(int)
    trials = [(i, s) for (i, s), count in np.ndenumerate(counts) for _ in range(count)]
    total, mean, q = 0, 0, counts.shape[1]
    shapes_before = np.full(q, target.alpha)
    for assignment in itertools.product(range(phi.shape[1]), repeat=len(trials)):
        shapes, weight = np.full((phi.shape[1], q), target.alpha), 1.0
        for (i, s), j in zip(trials, assignment, strict=True):
            weight *= phi[i, j]
            shapes[j, s] += 1
        log_beta = gammaln(shapes).sum(axis=1) - gammaln(shapes.sum(axis=1))
        weight *= np.exp((log_beta - gammaln(shapes_before).sum() + gammaln(shapes_before.sum())).sum())
        total, mean = total + weight, mean + weight * shapes / shapes.sum(axis=1, keepdims=True)
    return np.log(total), mean / total


TINY = np.array([[0.1, 0.2], [0.4, 0.9], [0.8, 0.3], [0.9, 0.9]])
TINY_CASES = pytest.mark.parametrize(
    ("counts", "alpha"),
    [
        ([[2, 0], [0, 1], [0, 1], [1, 0]], 0.5),
        ([[2, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0]], 1.0),
        ([[2, 0], [0, 2], [0, 1], [0, 0]], 2.5),
        ([[2, 0], [1, 1], [1, 0], [1, 0]], (4.0, 0.5)),
    ],
)


@TINY_CASES
@pytest.mark.parametrize("name", CHAINS)
def test_samplers_match_exact_enumeration(name, counts, alpha):
    target = target_of(TINY, counts, (1, 1), alpha)
    chain = CHAINS[name](target, np.random.default_rng(0))
    chain.warm_up(100)
    draws = np.moveaxis(chain.run(6000, 1)[None], (0, 1), (-2, -1))
    error = np.abs(draws.mean(axis=(-2, -1)) - enumerate_exactly(target)[1])
    assert (error < 4 * array_stats.mcse(draws)).all()
    assert error.max() < 0.025


@TINY_CASES
@pytest.mark.parametrize(
    ("method", "effort", "precision"), [("by_particles", 500, 0.01), ("by_tempering", 400, 0.05)]
)
def test_the_evidence_matches_exact_enumeration(method, effort, precision, counts, alpha):
    target, rng = target_of(TINY, counts, (1, 1), alpha), np.random.default_rng(0)
    estimates = [getattr(evidence, method)(target, rng, effort) for _ in range(10)]
    assert stats.sem(estimates) < precision
    assert np.mean(estimates) == pytest.approx(enumerate_exactly(target)[0], abs=4 * stats.sem(estimates))


def test_the_two_estimates_of_the_evidence_agree_on_many_trials():
    x, y, trials = survey(300, most=10)
    target, rng = (
        target_of(x, np.column_stack([trials - y, y]), (5, 5), 1.0, "spline"),
        np.random.default_rng(0),
    )
    assert evidence.by_particles(target, rng, 400) == pytest.approx(
        evidence.by_tempering(target, rng, 3000), abs=1.5
    )


def test_steering_by_pooled_trials_leaves_the_posterior_exact():
    x, y, _ = survey(6000, d=1, most=1)
    target, rng = target_of(x, np.column_stack([1 - y, y]), (3,), 1.0), np.random.default_rng(0)
    exact, pooled = exact_terms(target), pooled_terms(target)
    assert len(pooled.count) < 100
    means, errors = [], []
    for guide in exact, pooled:
        chain = HamiltonianChain(target, exact, guide, rng)
        chain.warm_up(60)
        draws = chain.run(400, 1)[..., 1].T[:, None]
        means.append(draws.mean(axis=(1, 2)))
        errors.append(array_stats.mcse(draws))
    assert (np.abs(means[0] - means[1]) < 4 * np.hypot(*errors)).all()


@pytest.mark.parametrize("name", CHAINS)
def test_simulation_based_calibration(name):
    rng, basis, ranks = np.random.default_rng(1), TensorBasis("spline", (3,)), []
    for _ in range(200):
        x, truth = rng.random((12, 1)), rng.beta(1, 1, 4)
        y = rng.binomial(2, basis.design(x, x).matrix() @ truth)
        chain = CHAINS[name](target_of(x, np.column_stack([2 - y, y]), (3,), 1.0, "spline"), rng)
        chain.warm_up(20)
        ranks.append((chain.run(9, 50 if name == "metropolis" else 8)[..., 1] < truth).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=10)).pvalue > 0.002


def test_swapping_the_labels_mirrors_the_posterior():
    x, y, _ = survey(160, most=1)
    one, other = (PartitionOfUnityClassifier(degree=4, alpha=1).fit(x, labels) for labels in (y, 1 - y))
    error = one.posterior(x).std * np.sqrt(1 / one.ess_ + 1 / other.ess_)
    assert (np.abs(one.posterior(x).mean + other.posterior(x).mean - 1) < 4.5 * error).all()


def test_defaults_converge_repeat_and_ignore_the_threads():
    x, y, _ = survey(160, most=1)
    model, again = (PartitionOfUnityClassifier(n_jobs=n_jobs).fit(x, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(model.draws_, again.draws_)
    assert model.converged_
    assert model.rhat_ < 1.01
    assert model.ess_ >= 4000
    assert array_stats.ess(model.draws_[..., 0, 1]) > 2000
    assert sum(model.degree_posterior_.values()) == pytest.approx(1)
    assert max(model.degree_posterior_, key=model.degree_posterior_.get) == model.degree_


def test_hitting_the_cap_is_reported(monkeypatch):
    monkeypatch.setattr(sampling, "WORK_CAP", 1e6)
    with pytest.warns(ConvergenceWarning, match="cap"):
        model = PartitionOfUnityClassifier(degree=4, alpha=1).fit(*survey(100))
    assert not model.summary().facts["converged"]


def test_gamma_draws_have_the_right_distribution():
    for shape in 1, 1.3, 40, 1e7:
        draws = gammas(np.full(200_001, float(shape)), np.random.default_rng(0))
        assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.001


def test_spirals_beat_gradient_boosting():
    (x, y), (queries, held_out) = spirals(500, 0), spirals(10_000, 1)
    models = (
        PartitionOfUnityClassifier(n_draws=100),
        GradientBoostingClassifier(random_state=0),
        HistGradientBoostingClassifier(),
    )
    ours, *theirs = (log_loss(held_out, model.fit(x, y).predict_proba(queries)) for model in models)
    assert ours <= min(theirs)
    assert models[0].basis_ != "bernstein"
    assert models[0].topology().uncertified < 0.01


def test_a_million_putts():
    golf = real("golf_broadie.csv")
    model = PartitionOfUnityClassifier(random_state=0).fit(golf[["distance_ft"]], golf.successes, golf.tries)
    assert (model.sampler_, model.converged_) == ("hamiltonian", True)
    np.testing.assert_allclose(
        model.posterior(golf[["distance_ft"]]).mean, golf.successes / golf.tries, atol=0.02
    )


def test_the_sharp_sampler_matches_weighted_draws_from_the_prior():
    rng, x = np.random.default_rng(0), np.array([[0.1], [0.3], [0.5], [0.55], [0.9]])
    counts = np.array([[2, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 3]])
    target = target_of(x, counts, (3,), 1.0, "sharp")
    prior = rng.dirichlet(np.ones(3), (400_000, 4))
    weights = np.exp(
        (counts * log_softmax(128 * np.log(target.design.matrix() @ prior), axis=2)).sum(axis=(1, 2))
    )
    chain = CHAINS["hamiltonian"](target, rng)
    chain.warm_up(100)
    draws = np.moveaxis(chain.run(3000, 1)[None], (0, 1), (-2, -1))
    error = np.hypot(
        array_stats.mcse(draws), draws.std(axis=(-2, -1)) * np.linalg.norm(weights) / weights.sum()
    )
    assert (np.abs(draws.mean(axis=(-2, -1)) - np.average(prior, axis=0, weights=weights)) < 4 * error).all()
    estimates = [evidence.by_tempering(target, rng, 400) for _ in range(8)]
    assert np.mean(estimates) == pytest.approx(np.log(weights.mean()), abs=0.1 + 4 * stats.sem(estimates))


def test_a_noiseless_ring_is_drawn_as_sharply_as_boosting_draws_it(tmp_path):
    x = np.random.default_rng(0).uniform(-1, 1, (5600, 2))
    y = np.abs(np.hypot(*x.T) - 0.55) < 0.2
    model, peer = PartitionOfUnityClassifier(n_draws=100), HistGradientBoostingClassifier()
    ours, theirs = (
        log_loss(y[600:], each.fit(x[:600], y[:600]).predict_proba(x[600:])) for each in (model, peer)
    )
    assert ours < 0.5 * theirs
    assert model.topology().most_probable == (3, 2, 0)
    centre = model.posterior([[0, 0]])
    assert 0.5 / 600 < centre.interval()[1] < 30 / 600  # no surer than the trials allow
    assert model.sample_surfaces([[0, 0]], 400).mean() == pytest.approx(centre.mean[0], rel=1e-3)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        probsurf.load(tmp_path / "model").predict_proba(x[:9]), model.predict_proba(x[:9])
    )


def test_default_intervals_cover_what_the_chosen_basis_cannot_draw():
    def ripple(x):
        return expit(np.sin(9 * x[:, 0] ** 2) + 3 * np.abs(x[:, 1] - 0.4) - 1)

    queries, covered = np.random.default_rng(9).random((500, 2)), []
    for seed in range(3):
        model = PartitionOfUnityClassifier(n_draws=300).fit(*survey(300, seed=seed, most=20, truth=ripple))
        lower, upper = model.posterior(queries).interval()
        covered.append((lower < ripple(queries)) & (ripple(queries) < upper))
    assert 0.92 < np.mean(covered) < 0.99


def test_a_hot_spot_of_rare_events_is_found(tmp_path):
    def hot_spot(x):
        return 0.001 + 0.008 * np.exp(-(((x[:, 0] - 0.3) / 0.1) ** 2))

    model = PartitionOfUnityClassifier(n_draws=100).fit(*survey(200, d=1, most=600, truth=hot_spot))
    model.save(tmp_path / "model")
    lower, upper = probsurf.load(tmp_path / "model").posterior([[0.3], [0.8]]).interval()
    assert lower[1] < 0.001 < upper[1] < lower[0] < 0.009 < upper[0]


@pytest.mark.parametrize(("n", "trials"), [(100, 1000), (3000, 1000), (3000, 30)])
def test_pooling_does_not_stall_a_chain_on_many_trials(n, trials):
    rng = np.random.default_rng(0)
    y = rng.binomial(trials, 0.2 + (x := rng.random((n, 2)))[:, 0] / 2)
    target = target_of(x, np.column_stack([trials - y, y]), (1, 1), 1.0)
    chain = sampling.choose(target, "auto", None)[1](rng)
    chain.warm_up(60)
    assert chain._step > 0.5


def test_a_given_degree_is_exactly_that_model():
    x, y, trials = survey(100)
    model = PartitionOfUnityClassifier(basis="spline", degree=4, bounds=SQUARE, n_draws=50).fit(x, y, trials)
    draws = model.draws_[..., 1].reshape(200, -1) @ TensorBasis("spline", (4, 4)).design(x, x).matrix().T
    np.testing.assert_allclose(
        model.posterior(x).interval(), np.quantile(draws, [0.025, 0.975], axis=0), atol=1e-6
    )


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_many_trials_without_a_success(alpha):
    x = np.random.default_rng(0).random((30, 2))
    model = PartitionOfUnityClassifier(degree=0, alpha=alpha).fit(x, [0] * 30, trials=10_000)
    assert model.converged_
    assert model.posterior(x[:1]).mean[0] == pytest.approx(alpha / 300_000, rel=0.1)


def on_the_circle(angles):
    return stats.vonmises.pdf(angles, 6, np.arange(12) * np.pi / 6) / stats.vonmises.pdf(
        angles, 6, np.arange(12) * np.pi / 6
    ).sum(axis=1, keepdims=True)


def test_a_users_partition_on_the_circle(tmp_path):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, (400, 1))
    model = PartitionOfUnityClassifier(basis=on_the_circle).fit(
        angles, rng.random(400) < 0.5 + 0.4 * np.cos(angles[:, 0])
    )
    model.save(tmp_path / "model")
    posterior = probsurf.load(tmp_path / "model", basis=on_the_circle).posterior([[0], [4 * np.pi], [np.pi]])
    assert posterior.mean[0] == pytest.approx(posterior.mean[1])
    np.testing.assert_allclose(posterior.mean, [0.9, 0.9, 0.1], atol=0.1)
    assert not posterior.extrapolated.any()


def test_queries_outside_take_the_nearest_point_inside():
    model = PartitionOfUnityClassifier(degree=3, alpha=1, bounds=SQUARE, n_draws=50).fit(*survey(100))
    posterior = model.posterior([[1, 0.5], [7, 0.5]])
    assert posterior.mean[0] == posterior.mean[1]
    assert posterior.extrapolated.tolist() == [False, True]


@pytest.mark.parametrize(
    ("settings", "d", "message"),
    [
        ({"degree": 8}, 6, "531,441 functions.*too large"),
        ({}, 13, "13 inputs.*too large"),
        ({"basis": lambda x: x}, 2, "sums to 1"),
        ({"basis": lambda x: np.column_stack([2 * x, 1 - 2 * x])}, 1, "never negative"),
        ({"basis": lambda x: x[:, 0]}, 1, "must return shape"),
        ({"basis": "fourier"}, 1, "basis must be"),
        ({"degree": 2.5}, 1, "degree must be"),
        ({"alpha": 0}, 1, "alpha must be"),
        ({"kappa": -1}, 1, "kappa must be"),
        ({"sampler": "nuts"}, 1, "sampler must be"),
        ({"n_draws": 10**9, "degree": 1}, 1, "Lower n_draws"),
    ],
)
def test_bad_settings_are_named(settings, d, message):
    with pytest.raises(ValueError, match=message):
        PartitionOfUnityClassifier(**settings).fit(*survey(20, d))


@pytest.mark.filterwarnings("ignore")
def test_check_estimator_within_the_size_limit():
    results = check_estimator(PartitionOfUnityClassifier(n_draws=50, alpha=1), on_fail=None)
    failures = {r["check_name"]: str(r["exception"]) for r in results if r["status"] == "failed"}
    assert list(failures) == ["check_sample_weight_equivalence_on_dense_data"], failures
    assert "In 30 inputs" in failures["check_sample_weight_equivalence_on_dense_data"]
