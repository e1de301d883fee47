"""The estimators as scikit-learn sees them."""

from functools import partial

import numpy as np
import pytest
import sklearn
from helpers import survey, three_classes
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, cross_val_score, cross_validate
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


def test_score_refuses_successes_of_the_other_class():
    x, y, _ = survey(60, most=1)
    model = BetaKernelProcess(pos_label="ill").fit(x, np.where(y, "ill", "well"))
    with pytest.raises(ValueError, match="y counts the second class"):
        model.score(x, y, trials=1)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_cross_val_predict_cannot_turn_counts_into_ranks(n_jobs):
    x, y, trials = survey(60)
    predict = partial(cross_val_predict, BetaKernelProcess(), x, cv=KFold(3), n_jobs=n_jobs)
    with pytest.raises(ValueError, match=r"ranks.*held_out"):
        predict(count_table(y, trials), method="predict_proba")
    with pytest.raises(ValueError, match="ranks"):
        predict(y, params={"trials": trials}, method="predict_proba")
    assert set(predict(count_table(y, trials))) == {0, 1}


@pytest.mark.parametrize(
    "settings",
    [
        {"pos_label": "ill"},
        {"pos_label": "ill", "classes": ["well", "ill"], "prior": "fixed", "prior_mean": 0.1},
        {"classes": ["well", "ill"], "prior": "fixed", "prior_mean": 0.1},
    ],
)
def test_cross_val_predict_with_named_classes(settings):
    x, y, _ = survey(60, most=1)
    labels, model = np.where(y, "ill", "well"), BetaKernelProcess(lengthscale=0.2, **settings)
    held_out = cross_val_predict(model, x, labels, cv=KFold(2), method="predict_proba")
    np.testing.assert_allclose(held_out[:30, 0], model.fit(x[30:], labels[30:]).posterior(x[:30]).mean)


def test_cross_val_predict_refuses_a_pos_label_that_is_no_class():
    x, y, _ = survey(60, most=1)
    model = BetaKernelProcess(classes=["ill", "well"], pos_label="sick")
    with pytest.raises(ValueError, match="pos_label must be one of two classes; it is 'sick'"):
        cross_val_predict(model, x, np.where(y, "ill", "well"), cv=3, method="predict_proba")


def test_cross_val_predict_does_not_take_a_label_for_its_code():
    x, y, _ = survey(60, most=1)
    model = BetaKernelProcess(pos_label=1, prior="fixed", prior_mean=0.02)
    with pytest.raises(ValueError, match="Give classes too"):
        cross_val_predict(model, x, y + 1, cv=3, method="predict_proba")
