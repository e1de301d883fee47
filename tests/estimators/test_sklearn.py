"""The estimators as scikit-learn sees them."""

import numpy as np
import pytest
import sklearn
from helpers import survey, three_classes
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import probsurf
from probsurf import BetaKernelProcess, DirichletKernelProcess, LocationKFold, count_scorer, count_table


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in probsurf.ESTIMATORS if "Partition" not in name])
def test_check_estimator(name):
    results = check_estimator(getattr(probsurf, name)(), on_fail=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    check_dataframe_column_names_consistency(name, getattr(probsurf, name)())


def test_grid_search_on_counts_finds_the_sensible_length_scale():
    x, y, trials = survey()
    pipeline = make_pipeline(StandardScaler(), BetaKernelProcess())
    grid = {"betakernelprocess__lengthscale": [0.001, 0.3, 100]}
    search = GridSearchCV(pipeline, grid, scoring=count_scorer, cv=LocationKFold()).fit(
        x, count_table(y, trials)
    )
    assert search.best_params_ == {"betakernelprocess__lengthscale": 0.3}


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "roc_auc", count_scorer])
def test_cross_validation_on_labels(scoring):
    x, y, _ = survey(300, most=1)
    labels = np.array(["no", "yes"])[y]
    tuned, flat = (
        cross_val_score(BetaKernelProcess(lengthscale=scale), x, labels, scoring=scoring, error_score="raise")
        for scale in (None, 1e-6)
    )
    assert tuned.mean() > flat.mean()


def test_cross_validation_on_a_table():
    assert cross_val_score(DirichletKernelProcess(), *three_classes(), error_score="raise").min() > 0.45


def test_score_is_the_share_of_trials_and_refuses_bare_successes():
    model = BetaKernelProcess(lengthscale=0.1).fit([[0], [1]], [1, 8], trials=10)
    assert model.score([[0], [1]], [1, 8], trials=10) == pytest.approx(17 / 20)
    assert model.score([[0], [1]], [[9, 1], [2, 8]]) == pytest.approx(17 / 20)
    for successes in [1, 8], [0, 1]:
        with pytest.raises(ValueError, match="without trials"):
            model.score([[0], [1]], successes)
        with pytest.raises(ValueError, match="without trials"):
            count_scorer(model, [[0], [1]], successes)


def test_routed_trials_reach_score():
    x, y, trials = survey()
    with sklearn.config_context(enable_metadata_routing=True):
        routed = cross_validate(BetaKernelProcess(), x, y, params={"trials": trials}, cv=LocationKFold())
    tabled = cross_val_score(BetaKernelProcess(), x, count_table(y, trials), cv=LocationKFold())
    np.testing.assert_allclose(routed["test_score"], tabled)


def test_folds_keep_locations_and_blocks_together():
    x = np.random.default_rng(0).integers(0, 12, (500, 2)).astype(float)
    for splitter, key in (LocationKFold(), x), (LocationKFold(blocks=4), x // 3):
        tested = []
        for train, test in splitter.split(x):
            assert not set(map(tuple, key[train])) & set(map(tuple, key[test]))
            tested += test.tolist()
        assert sorted(tested) == list(range(500))
