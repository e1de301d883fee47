"""The published process against R's BKP, and the Gaussian sums against NumPy and PyKeOps."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import (
    THREADS,
    compare,
    duration,
    header,
    in_new_process,
    installed,
    r_peer,
    row,
    simulate,
    timed,
)

import numpy as np
from threadpoolctl import threadpool_limits

from probsurf import BetaKernelProcess
from probsurf.data.metric import Metric
from probsurf.sums import KernelSums, LocalSources
from probsurf.sums.kernels import GAUSSIAN, NAMES, Kernel


def against_r():
    header("Work", "probsurf", "R's BKP", "Ratio", "Loss over R's", "probsurf's defaults")
    queries = np.random.default_rng(1).random((10_000, 2))
    for kernel in NAMES:
        for n, d in (200, 2), (2000, 2), (1500, 8):
            data = simulate(n, d)
            like_r = BetaKernelProcess(
                kernel=kernel, prior="noninformative", loss="brier", isotropic=True, bounds=[[0, 1]] * d
            )
            ours, model = timed(lambda: like_r.fit(*data))
            default = timed(lambda: BetaKernelProcess(kernel=kernel).fit(*data))[0]
            r = r_peer("bkp", data, queries if n == 2000 else None, kernel=kernel)
            loss = f"{model.loss_ / r['loss']:.7f}" if r else "–"
            compare(
                f"Tuned fit, {n:,} rows, {d} inputs, {kernel}", ours, r and r["fit"], loss, duration(default)
            )
            if n == 2000:
                ours = timed(lambda: model.posterior(queries).interval())[0]
                compare(f"10,000 predictions with intervals, {kernel}", ours, r and r["predict"], "", "")


def blocked_numpy(x, columns):
    """Take the sums as fast as NumPy allows: one product, an exp in place, cached blocks, a thread each."""
    norms, ones = (x * x).sum(axis=1), np.ones(len(x))
    left, right = np.column_stack([2 * x, -norms, ones]), np.array([*x.T, ones, -norms])

    def rows(start):
        block, out = np.empty((250, 400)), 0
        for part in range(0, len(x), 400):
            np.matmul(left[start : start + 250], right[:, part : part + 400], out=block)
            out += np.exp(block, out=block) @ columns[part : part + 400]
        return out

    with threadpool_limits(1), ThreadPoolExecutor(THREADS) as pool:
        return np.vstack(list(pool.map(rows, range(0, len(x), 250))))


def keops(x, columns):
    from pykeops.numpy import LazyTensor

    return (-((LazyTensor(x[:, None]) - LazyTensor(x[None])) ** 2).sum(-1)).exp() @ columns


def sums_alone():
    peers = {"NumPy": blocked_numpy} | ({"PyKeOps": keops} if installed("pykeops") else {})
    header("Exact Gaussian sums, 20,000² pairs", "probsurf", "Faster peer", "Ratio", "Peers")
    for d in 2, 8:
        rng = np.random.default_rng(0)
        x, columns = 3 * rng.random((20_000, d)), rng.random((20_000, 2))
        sums = KernelSums(LocalSources(x, columns), Kernel(GAUSSIAN), "exact")
        ours, expected = timed(lambda: sums(x, Metric(np.ones(1), np.array([d]))))
        times = {}
        for name, peer in peers.items():
            times[name], result = timed(lambda: peer(x, columns))
            np.testing.assert_allclose(result, expected[0].T, rtol=1e-9)
        compare(
            f"{d} inputs",
            ours,
            min(times.values()),
            ", ".join(f"{k} {duration(t)}" for k, t in times.items()),
        )


def first_call(n=200, d=2):
    data, start = simulate(n, d), time.perf_counter()
    model = BetaKernelProcess().fit(*data)
    fitted = time.perf_counter()
    model.posterior(data[0]).interval()
    return fitted - start, time.perf_counter() - fitted


def start_up_and_memory():
    header("A new process", "First fit", "First intervals", "Peak memory")
    with tempfile.TemporaryDirectory() as cache:
        for label, size in (
            ("Nothing compiled, 200 rows", "200"),
            ("Cached, 200 rows", "200"),
            ("50,000 rows, 2 inputs", "50_000"),
            ("50,000 rows, 8 inputs", "50_000, 8"),
        ):
            times, peak = in_new_process("process", f"first_call({size})", NUMBA_CACHE_DIR=cache)
            row(label, *map(duration, times), f"{peak:.0f} MB")


if __name__ == "__main__":
    against_r()
    sums_alone()
    start_up_and_memory()
