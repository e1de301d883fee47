"""Threads, interrupts, the progress bar and the vector exponential."""

import _thread
import errno
import io
import signal
import threading
import time

import numba
import numpy as np
import pytest

from probsurf.runtime import lanes, progress
from probsurf.runtime.jit import compiled
from probsurf.runtime.threads import run_all, thread_count, use_threads


def test_exp_is_accurate_down_to_underflow():
    @numba.njit
    def in_place(x):
        for at in range(0, len(x), lanes.WIDTH):
            lanes.store(x, at, lanes.exp(lanes.load(x, at)))

    x = np.r_[0, -1e300, -800, -np.geomspace(1e-9, 700, 64 * lanes.WIDTH - 3)]
    in_place(values := x.copy())
    assert values[:3].tolist() == [1, 0, 0]
    np.testing.assert_allclose(values, np.exp(x), rtol=1e-13)


@pytest.fixture
def interruptible():
    """A shell's background job starts with SIGINT ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_an_interrupt_drops_the_waiting_tasks():
    done = []

    def task(i):
        if i == 5:
            _thread.interrupt_main()
        time.sleep(0.002)
        done.append(i)

    with pytest.raises(KeyboardInterrupt), use_threads(3):
        run_all(task, range(2000))
    finished = len(done)
    time.sleep(0.05)
    assert len(done) == finished < 1000


def test_an_error_on_any_thread_reaches_the_caller():
    def task(_):
        time.sleep(0.002)
        if threading.current_thread() is not threading.main_thread():
            raise KeyError

    with pytest.raises(KeyError), use_threads(2):
        run_all(task, range(2000))


def test_omp_num_threads_is_heeded(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(), thread_count(3)) == (1, 3)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_in_a_terminal_alone(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_DELAY", 0)
    run_all(abs, range(4), "Summing")
    assert ("Summing [#" in stream.getvalue()) == terminal


@pytest.mark.parametrize("trouble", ["*.nbi", "*.nbc", "full"])
def test_a_damaged_or_full_compile_cache_only_costs_time(tmp_path, monkeypatch, trouble):
    def fresh():
        def double(x):
            return 2 * x

        return compiled(double)

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    if trouble == "full":
        monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", fail)
    else:
        fresh()(1)
        next(tmp_path.rglob(trouble)).write_bytes(b"\x80damaged")
    assert fresh()(2) == 4
    assert (again := fresh())(3) == 6
    assert bool(again.stats.cache_hits) == (trouble != "full")
