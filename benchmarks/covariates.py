"""Held-out log loss on real surveys with covariates, beside mgcv and GPBoost with a cluster effect.

Usage: python covariates.py [FOLDER], where the folder holds the files that `SURVEYS` names.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import HERE, THREADS, duration, header, installed, row

import numpy as np
import pandas as pd
from scipy.special import xlogy

from probsurf import CalibratedKernelProcess, Linear, LocationKFold
from probsurf.latent.margins import logistic_moments

CLIMATE = [f"wc2.1_10m_bio_{k}" for k in (2, 3, 5, 8, 9, 13, 15, 18)]
SURVEYS = {  # place, covariates, successes, trials, and the peers' cluster: a column, each row, or none
    "tanzania_malaria": (
        ["Long", "Lat"],
        ["EVI", "Temperature", "Precipitation", "Population", "ITN"],
        "Pf",
        "Ex",
        "row",
    ),
    "kenya_malaria": (["Long", "Lat"], ["Age", "Gender", "NetUse", "elevation"], "RDT", None, "Cluster"),
    "loaloa": (["LONGITUDE", "LATITUDE"], ["ELEVATION", "MAX9901", "STDEV9901"], "NO_INF", "NO_EXAM", "row"),
    "mourning_warbler": (["lon", "lat"], CLIMATE, "y", None, None),
}
SPACE = {("lon", "lat"): "sphere"}


def read(path, place, covariates, successes, trials, cluster):
    """Return a survey under common names, with standardised covariates."""
    raw = pd.read_csv(path).dropna(subset=covariates, ignore_index=True).reset_index(names="row")
    table = (
        raw[place].set_axis(["lon", "lat"], axis=1).assign(y=raw[successes], m=raw[trials] if trials else 1)
    )
    table = table.assign(east=table.lon * np.cos(np.radians(table.lat.mean())), north=table.lat)
    for k, name in enumerate(covariates):
        values = raw[name] if pd.api.types.is_numeric_dtype(raw[name]) else raw[name] == raw[name][0]
        table[f"c{k}"] = (values - values.mean()) / values.std()
    return table.assign(cluster=raw[cluster]) if cluster else table


def ours(folds, linear=False):
    for train, test in folds:
        X, queries = (each.filter(regex=r"^(lon|lat|c\d)") for each in (train, test))
        terms = [("lon", "lat"), *map(Linear, X.columns[2:])] if linear else "auto"
        start = time.perf_counter()
        model = CalibratedKernelProcess(space=SPACE, terms=terms).fit(X, train.y, train.m)
        yield time.perf_counter() - start, model.posterior(queries).mean


def mgcv(folds):
    with tempfile.TemporaryDirectory() as folder:
        for k, pair in enumerate(folds):
            for name, table in zip(("train", "test"), pair, strict=True):
                table.to_csv(Path(folder, f"{name}{k}"), index=False)
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        subprocess.run(["Rscript", HERE / "covariates.R", folder], check=True, env=environment)
        for k in range(len(folds)):
            result = np.fromfile(Path(folder, f"result{k}"))
            mean, variance = result[1:].reshape(2, -1)
            yield result[0], logistic_moments(mean, np.sqrt(variance))[0]


def gpboost(folds):
    """An exponential field and linear covariates: exact under 1,000 rows, and otherwise Vecchia's approximation."""
    from gpboost import GPModel

    for train, test in folds:
        x, queries = (each.filter(regex=r"^c\d").assign(one=1.0).to_numpy() for each in (train, test))
        has_counts, has_clusters, start = train.m.max() > 1, "cluster" in train, time.perf_counter()
        model = GPModel(
            likelihood="binomial_logit" if has_counts else "bernoulli_logit",
            weights=train.m.to_numpy(float) if has_counts else None,
            gp_coords=train[["east", "north"]].to_numpy(),
            cov_function="exponential",
            gp_approx="none" if len(train) < 1000 else "vecchia",
            group_data=train.cluster.to_numpy() if has_clusters else None,
            num_parallel_threads=THREADS,
        )
        model.fit(y=(train.y / train.m).to_numpy(), X=x)
        seconds = time.perf_counter() - start
        latent = model.predict(
            gp_coords_pred=test[["east", "north"]].to_numpy(),
            group_data_pred=test.cluster.to_numpy() if has_clusters else None,
            X_pred=queries,
            predict_var=True,
            predict_response=False,
        )
        yield seconds, logistic_moments(latent["mu"], np.sqrt(latent["var"]))[0]


def scores(method, folds):
    """Return the log loss for each trial, and the median seconds of a fit."""
    seconds, predictions = zip(*method(folds), strict=True)
    test, p = pd.concat([test for _, test in folds]), np.clip(np.concatenate(predictions), 1e-12, 1 - 1e-12)
    return -(xlogy(test.y, p) + xlogy(test.m - test.y, 1 - p)).sum() / test.m.sum(), np.median(seconds)


if __name__ == "__main__":
    peers = {"Linear": partial(ours, linear=True), "mgcv": installed("R:mgcv") and mgcv}
    peers["GPBoost"] = installed("gpboost") and gpboost
    header("Survey", "Folds", "Log loss", *peers, "A fit", *peers)
    for name, columns in SURVEYS.items():
        if not (path := Path(sys.argv[1] if sys.argv[1:] else ".", f"{name}.csv")).exists():
            print(f"({path} is not here, so it is left out.)")
            continue
        table = read(path, *columns)
        for kind, blocks in ("places", None), ("blocks", 4):
            splits = LocationKFold(blocks=blocks, space=SPACE).split(table[["lon", "lat"]])
            folds = [(table.iloc[train], table.iloc[test]) for train, test in splits]
            found = [scores(each, folds) if each else (np.nan, None) for each in (ours, *peers.values())]
            row(
                name,
                kind,
                *(f"{loss:.4f}" for loss, _ in found),
                *(duration(seconds) for _, seconds in found),
            )
