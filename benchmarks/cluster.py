"""A default tuned fit from Parquet on a Dask cluster, with one thread and 2 GB for each worker."""

import tempfile
import time
from pathlib import Path

from harness import duration, header, peak_megabytes, rmse, row, simulate

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from problems import goldstein_price

from probsurf import BetaKernelProcess
from probsurf.cluster.data import ClusterData

PER_FILE = 1_000_000


def fit(files):
    table = dd.read_parquet(files)
    return BetaKernelProcess().fit(table[["a", "b"]], table.y, table.m)


def measure(files, n_workers):
    options = {
        "threads_per_worker": 1,
        "memory_limit": "2GB",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
        fit(files[:2])  # loads the compiled code on the workers
        workers, passes, tasks = set(client.nthreads()), [], ClusterData.tasks
        ClusterData.tasks = lambda *arguments: passes.append(1) or tasks(*arguments)
        start = time.perf_counter()
        model = fit(files)
        seconds, ClusterData.tasks = time.perf_counter() - start, tasks
        assert set(client.nthreads()) == workers, "a worker ran out of memory, and was restarted"
        peak = max(client.run(peak_megabytes).values())
    queries = pd.DataFrame(np.random.default_rng(1).random((10_000, 2)), columns=["a", "b"])
    error = rmse(model.posterior(queries).mean, goldstein_price(queries.to_numpy()))
    per_million = duration(seconds / len(files))
    grid = model._grids["count_sums"].field.values.nbytes
    row(
        f"{len(files) * PER_FILE:,}",
        n_workers,
        duration(seconds),
        per_million,
        len(passes),
        f"{error:.5f}",
        f"{peak:,.0f} MB",
        f"{grid / 1e6:.0f} MB",
        f"{model.error_bound_:.0e}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, f"{k}.parquet")) for k in range(100)]
        for seed, file in enumerate(files):
            x, y, m = simulate(PER_FILE, seed=seed)
            pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": y, "m": m}).to_parquet(file, compression=None)
        header(
            "Rows",
            "Workers",
            "Fit",
            "A million rows",
            "Passes",
            "RMSE",
            "A worker's peak",
            "Final grid",
            "Its error bound",
        )
        for n_files, n_workers in (25, 1), (25, 2), (50, 2), (100, 2):
            measure(files[:n_files], n_workers)
