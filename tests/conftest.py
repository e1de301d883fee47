from functools import partial

import matplotlib
import pytest
from hypothesis import settings

import probsurf

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, max_examples=15, deadline=None, database=None)
settings.load_profile("seeded")


def one_of(*names):
    """A fixture that is each of these estimators in turn, seeded where it samples."""

    @pytest.fixture(params=names)
    def fixture(request):
        kind = getattr(probsurf, request.param)
        return partial(kind, random_state=0, n_draws=300) if "Partition" in request.param else kind

    return fixture


CALIBRATED, PARTITION = "CalibratedKernelProcess", "PartitionOfUnityClassifier"
estimator = one_of("BetaKernelProcess", "TwinBetaKernelProcess", CALIBRATED, PARTITION)
multiclass = one_of("DirichletKernelProcess", "TwinDirichletKernelProcess", CALIBRATED, PARTITION)
smoother = one_of("BetaKernelProcess", CALIBRATED)
