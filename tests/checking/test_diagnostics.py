"""The cross-validated checks."""

import numpy as np
import pandas as pd
import pytest
from helpers import survey, waves
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from probsurf import BetaKernelProcess, LocationKFold, diagnostics
from probsurf.checking import scores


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


def households(n=60):
    rng = np.random.default_rng(0)
    homes = pd.DataFrame({"lon": rng.uniform(30, 34, n), "lat": rng.uniform(0, 3, n)})
    people = homes.sample(4 * n, replace=True, random_state=0).assign(age=rng.uniform(0, 70, 4 * n))
    return people, rng.binomial(1, expit(people.lon - 32)), people.index.to_numpy()


def test_folds_and_blocks_go_by_place():
    people, y, _ = households()
    model = BetaKernelProcess(lengthscale=[1, 1, 50])
    held_out = pd.DataFrame(diagnostics.cross_validate(model, people, y).held_out)
    assert held_out.groupby("lon").fold.nunique().max() == 1
    np.testing.assert_array_equal(held_out[["age", "count"]], np.column_stack([people.age, y]))
    blocked = pd.DataFrame(diagnostics.cross_validate(model, people, y, blocks=2, n_splits=4).held_out)
    quarters = [blocked[name] > (blocked[name].min() + blocked[name].max()) / 2 for name in ("lon", "lat")]
    assert blocked.groupby(quarters).fold.unique().map(len).tolist() == [1] * 4


def test_groups_and_folds_of_ones_own():
    people, y, home = households()
    model, X = BetaKernelProcess(lengthscale=20), people[["age"]]
    grouped = diagnostics.cross_validate(model, X, y, groups=home)
    assert pd.Series(grouped.held_out["fold"]).groupby(home).nunique().max() == 1
    for train, test in LocationKFold().split(X, groups=home):
        assert not set(home[train]) & set(home[test])
    east = (people.lon > 32).to_numpy()
    own = diagnostics.cross_validate(model, X, y, folds=np.where(east, "east", "west"))
    np.testing.assert_allclose(
        own.held_out["mean"][east], model.fit(X[~east], y[~east]).posterior(X[east]).mean
    )
    assert own.auc == pytest.approx(roc_auc_score(y, own.held_out["mean"]))
    assert own.log_loss == pytest.approx(log_loss(y, own.held_out["mean"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": [1, 2]}, "groups must have a label for each"),
        ({"groups": np.arange(240) % 3}, "3 groups, too few for 5 folds"),
        ({"groups": np.arange(240), "blocks": 3}, "not both"),
        ({"folds": np.zeros(240)}, "All the trials are in one fold"),
    ],
)
def test_folds_that_cannot_be_made(options, message):
    with pytest.raises(ValueError, match=message):
        diagnostics.cross_validate(BetaKernelProcess(), *households()[:2], **options)


@pytest.mark.parametrize("rho", [1e-6, 0.2])
def test_the_reliability_bars_cover_despite_overdispersion(rho):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.1, 0.9, (8000, 1))
    counts = rng.binomial(40, rng.beta(p * (1 / rho - 1), (1 - p) * (1 / rho - 1)))
    table = scores.reliability(p, counts, np.full(p.shape, 40), 200, 0.9)
    assert (
        0.84 < np.mean((table["lower"] < table["predicted"]) & (table["predicted"] < table["upper"])) < 0.96
    )
