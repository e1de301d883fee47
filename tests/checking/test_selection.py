"""The scorer for scikit-learn's model selection."""

import numpy as np
import pytest
from helpers import survey
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from probsurf import BetaKernelProcess, CalibratedKernelProcess, count_scorer, count_table


@pytest.mark.parametrize("pos_label", ["ill", "well"])
def test_a_table_is_in_the_order_of_the_classes_whichever_is_positive(pos_label):
    x, table = [[0], [1]], [[1, 7], [5, 3]]
    model = BetaKernelProcess(
        lengthscale=0.01, prior="noninformative", classes=["ill", "well"], pos_label=pos_label
    ).fit(x, table)
    p = np.array([[0.2, 0.8], [0.6, 0.4]])
    np.testing.assert_allclose(model.predict_proba(x), p)
    assert model.score(x, table) == pytest.approx(12 / 16)
    assert count_scorer(model, x, table) == pytest.approx((table * np.log(p)).sum() / 16)


@pytest.mark.parametrize("before", [None, [], [StandardScaler()]])
def test_an_imperfect_tests_results_are_scored_by_their_own_chance(before):
    x, y, trials = survey(60, d=1, truth=lambda x: 0.25 + 0.3 * x[:, 0])
    model, table = CalibratedKernelProcess(sensitivity=0.7, specificity=0.8), count_table(y, trials)
    model = (model if before is None else make_pipeline(*before, model)).fit(x, table)
    p = 0.2 + 0.5 * model.predict_proba(x)[:, 1]
    expected = (y @ np.log(p) + (trials - y) @ np.log1p(-p)) / trials.sum()
    assert count_scorer(model, x, table) == pytest.approx(expected)
