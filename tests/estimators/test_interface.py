"""The interface through which the other layers read a fitted model."""

import ast
from pathlib import Path

import numpy as np
import pytest
from helpers import survey
from sklearn.exceptions import NotFittedError

import probsurf
from probsurf import BetaKernelProcess, PartitionOfUnityClassifier
from probsurf.io.report.findings import cautions

PACKAGE = Path(probsurf.__file__).parent


def private_uses(source, members):
    """The members that a module names, other than on its own `self`: as attributes, or as text for getattr."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in members and ast.unparse(node.value) != "self":
            yield node.attr
        elif isinstance(node, ast.Constant) and node.value in members:
            yield node.value


def test_no_other_layer_uses_a_models_private_members(estimator):
    members = {name for name in dir(estimator().fit(*survey(30))) if name[0] == "_" and name[-2:] != "__"}
    assert len(list(private_uses("grid.model._training, hasattr(model, '_fit'), self._fit", members))) == 2
    uses = {
        (str(path.relative_to(PACKAGE)), name)
        for path in PACKAGE.glob("**/*.py")
        if path.parent.name != "estimators"
        for name in private_uses(path.read_text("utf-8"), members)
    }
    assert uses == set()


def test_the_interface_gives_what_the_verbs_give(estimator):
    x, y, trials = survey(40)
    model = estimator().fit(x, y, trials)
    assert model.training_.data.in_memory
    assert model.training_.rows.totals.tolist() == [(trials - y).sum(), y.sum()]
    mean = model.posterior_at(model.encode(x), model.view()).mean
    np.testing.assert_array_equal(mean, model.posterior(x).mean)
    np.testing.assert_allclose(
        model.posterior_at(model.encode(x), model.view_of(0)).mean, 1 - mean, atol=1e-6
    )
    np.testing.assert_array_equal(model.classes_[model.decide(model.predict_proba(x))], model.predict(x))


def test_an_unfitted_model_says_so(estimator):
    model = estimator()
    for read in model.check_fitted, model.view, model.view_of, model.tuning, model.cautions:
        with pytest.raises(NotFittedError):
            read()
    assert not hasattr(model, "training_")


def test_the_report_ranks_a_models_own_cautions():
    data = survey(20)
    unsettled = PartitionOfUnityClassifier(degree=2, alpha=1, n_draws=20).fit(*data)
    assert "sampler stopped" in cautions(unsettled, None)[0]
    assert "flattens peaks" in cautions(BetaKernelProcess().fit(*data), None)[-2]
