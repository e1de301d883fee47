"""The GPU's sums against the CPU's: on a GPU if there is one, and in numba's simulator in any case."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from numba import config, cuda, types

from probsurf import BetaKernelProcess, CalibratedKernelProcess, DirichletKernelProcess
from probsurf.data.metric import Metric
from probsurf.sums import KernelSums, Own, Placement
from probsurf.sums.kernels import NAMES, make_kernel

SIMULATED = bool(config.ENABLE_CUDASIM)
on_any_device = pytest.mark.skipif(not cuda.is_available(), reason="needs a GPU or the simulator")
on_hardware = pytest.mark.skipif(SIMULATED or not cuda.is_available(), reason="needs a GPU")


@pytest.fixture(autouse=True)
def small_blocks_in_the_simulator(monkeypatch):
    if SIMULATED:
        monkeypatch.setattr("probsurf.sums.cuda.THREADS", 3)
        monkeypatch.setattr("probsurf.sums.cuda.BLOCKS_WANTED", 6)
        # The simulator spins at each barrier, and so holds the GIL for a whole interval. It has its own process.
        sys.setswitchinterval(1e-4)


def assert_devices_agree(x, columns, kernel, metric, queries=None, algorithm="tree"):
    own = Own(np.arange(len(x)), columns) if queries is None else None
    ours, theirs = (
        KernelSums(Placement(device=device).sources(x, columns), make_kernel(kernel, x.shape[1]), algorithm)(
            x if own else queries, metric, own=own, slopes=bool(own)
        )
        for device in ("cuda", "cpu")
    )
    scale = np.abs(theirs[0]).sum(axis=0) + 1
    assert (np.abs(ours[0] - theirs[0]).sum(axis=0) <= 5e-6 * scale).all()
    assert (np.abs(ours[1:] - theirs[1:]) <= 1e-4 * scale).all()
    return ours, theirs


@on_any_device
@pytest.mark.parametrize("kernel", NAMES)
@pytest.mark.parametrize(("ends", "n_categories", "q"), [([1], 0, 2), ([2, 3, 4], 1, 11), ([5], 0, 3)])
def test_sums_and_slopes(kernel, ends, n_categories, q):
    rng = np.random.default_rng(0)
    x = rng.random((14, ends[-1]))
    x[:, ends[-1] - n_categories :] = rng.integers(3, size=(14, n_categories))
    metric = Metric(rng.uniform(0.8, 1.2, len(ends)), np.array(ends), n_categories)
    assert_devices_agree(x, rng.integers(0, 9, (14, q)).astype(float), kernel, metric)


@on_any_device
def test_large_offsets_wide_blocks_and_skipped_tiles():
    rng = np.random.default_rng(0)
    x = 1e3 + np.sort(np.r_[rng.random(24), 4000 + rng.random(17)])[:, None] * 1e-3
    ours, theirs = assert_devices_agree(
        x, 10 ** rng.uniform(0, 6, (41, 2)), "gaussian", Metric(np.array([2e-4]), np.array([1])), x[3:] + 1e-5
    )
    assert not np.allclose(ours, theirs, rtol=1e-10)  # single precision was really used


@on_any_device
@pytest.mark.parametrize("kind", [BetaKernelProcess, CalibratedKernelProcess])
def test_a_tuned_fit(kind):
    x, y = np.arange(6.0)[:, None], [0, 2, 5, 11, 17, 20]
    ours, theirs = (
        kind(device=device, n_jobs=1 if SIMULATED else None).fit(x, y, trials=20).posterior(x + 0.5).mean
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(ours, theirs, atol=2e-3)


@on_hardware
@pytest.mark.parametrize("d", [2, 8])
def test_the_bound_at_a_million_rows(d):
    rng = np.random.default_rng(0)
    x, counts = 1e9 + 1e3 * rng.random((1_000_000, d)), rng.integers(0, 50, (1_000_000, 3))
    settings = {"lengthscale": 5 if d == 2 else 200, "algorithm": "tree"}
    ours, theirs = (
        DirichletKernelProcess(device=device, **settings).fit(x, counts).posterior(x[:20_000])
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(ours.mean, theirs.mean, atol=1e-5, rtol=0)
    np.testing.assert_allclose(ours.alpha, theirs.alpha, rtol=1e-3)


@pytest.mark.skipif(SIMULATED, reason="this is the simulator")
def test_in_the_simulator(tmp_path):
    report = tmp_path / "report.xml"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", f"--junitxml={report}", __file__]
    done = subprocess.run(
        command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
    cases = list(ElementTree.parse(report).iter("testcase"))
    ran, skipped = (
        {c.get("name").split("[")[0] for c in cases if bool(len(c)) == flag} for flag in (False, True)
    )
    wanted = {
        name for name, test in globals().items() if on_any_device.mark in getattr(test, "pytestmark", ())
    }
    assert ran == wanted
    assert not skipped & wanted


@pytest.mark.skipif(cuda.is_available(), reason="there is a device")
@pytest.mark.parametrize("kind", [BetaKernelProcess, CalibratedKernelProcess])
def test_no_gpu_is_a_clear_error(kind):
    with pytest.raises((RuntimeError, ImportError), match=r"device='cuda' needs.*\[cuda\] extra"):
        kind(device="cuda").fit([[0], [1]], [0, 1])


@pytest.mark.skipif(SIMULATED or not find_spec("numba_cuda"), reason="needs the cuda extra, but no GPU")
@pytest.mark.parametrize("kernel", NAMES)
def test_the_device_code_compiles(kernel, monkeypatch):
    monkeypatch.setattr(
        "numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0))
    )
    from probsurf.sums.cuda import _centre_queries, build

    vector, matrix, cube = (types.float64[(slice(None),) * k + (slice(None, None, 1),)] for k in range(3))
    rest = types.int32[::1], cube, matrix, matrix, cube, vector, types.float64, types.int64, cube
    for real, queries in (np.float32, types.float32[:, ::1]), (np.float64, matrix):
        signature = queries, *rest
        cuda.compile_ptx(_centre_queries.py_func, (matrix, cube, vector, types.int64, queries), cc=(9, 0))
        sweep = build(make_kernel(kernel, 3), real, 3, 2, 3, 4, True, 2).py_func
        ptx = cuda.compile_ptx(sweep, signature, fastmath=real is np.float32, cc=(9, 0))[0]
        assert ("fma.rn.ftz.f32" in ptx) == (real is np.float32)
