"""The cross-validated checks."""

import numpy as np
import pytest
from helpers import survey, waves

from probsurf import BetaKernelProcess, diagnostics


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
