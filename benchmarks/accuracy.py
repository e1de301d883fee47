"""Errors and 95% intervals against a known truth, beside mgcv with the better of two smooths."""

import subprocess
import tempfile
from pathlib import Path

from harness import HERE, header, installed, row

import numpy as np
from awkward_problems import awkward, coverage
from more_problems import DEVELOPMENT, KEPT_ASIDE
from problems import SEEDS

import probsurf


def measure(truth, mean, lower, upper):
    """Return the RMSE, the coverage, and the interval score: the width plus 40 times each miss."""
    truth = truth[:, 1:] if truth.shape[1] == 2 else truth
    mean, lower, upper = (values.reshape(truth.shape) for values in (mean, lower, upper))
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return np.sqrt(np.mean((mean - truth) ** 2)), np.mean(miss == 0), np.mean(upper - lower + 40 * miss)


def ours(problem, kind):
    results = []
    for x, counts, queries, truth in map(problem.draw, SEEDS):
        posterior = kind().fit(x, counts).posterior(queries)
        results.append(measure(truth, posterior.mean, *posterior.interval()))
    return np.mean(results, axis=0)


def mgcv(problem):
    """Return the measures of the smooth that turns out to have the lower error."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = [f"x{j}" for j in range(problem.n_features)]
        for seed, (x, counts, queries, _) in enumerate(map(problem.draw, SEEDS)):
            names = inputs + [f"y{s}" for s in range(counts.shape[1])]
            for name, values, columns in (
                ("data", np.hstack([x, counts]), names),
                ("queries", queries, inputs),
            ):
                np.savetxt(
                    Path(folder, f"{name}{seed}"),
                    values,
                    delimiter=",",
                    header=",".join(columns),
                    comments="",
                )
        family = "quasibinomial" if problem.dispersion else "binomial"
        subprocess.run(["Rscript", HERE / "mgcv.R", folder, family], check=True)
        for seed, (*_, truth) in enumerate(map(problem.draw, SEEDS)):
            smooths = np.fromfile(Path(folder, f"result{seed}")).reshape(2, -1, 3, len(truth))
            results.append([measure(truth, *smooth.transpose(1, 2, 0)) for smooth in smooths])
    return min(np.mean(results, axis=0), key=lambda measures: measures[0])


def table(title, problems):
    header(title, "RMSE", "Over mgcv's", "Interval score over mgcv's", "Coverage", "mgcv's coverage")
    rows = []
    for name, problem in problems.items():
        mine = ours(problem, probsurf.CalibratedKernelProcess)
        theirs = mgcv(problem) if installed("R:mgcv") else np.full(3, np.nan)
        rows.append([mine[0] / theirs[0], mine[2] / theirs[2], mine[1], theirs[1]])
        row(name, f"{mine[0]:.4f}", *(f"{value:.2f}" for value in rows[-1]))
    ratios, coverages = np.hsplit(np.array(rows), 2)
    row(
        "Mean (geometric for ratios)",
        "",
        *(f"{v:.2f}" for v in [*np.exp(np.log(ratios).mean(0)), *coverages.mean(0)]),
    )


def others(problems):
    kinds = {"Beta": probsurf.BetaKernelProcess, "Partition": probsurf.PartitionOfUnityClassifier}
    header("The other models", *(f"{name}: {what}" for name in kinds for what in ("RMSE", "coverage")))
    for name, problem in problems.items():
        found = (ours(problem, kind) for kind in kinds.values())
        row(name, *(text for error, coverage, _ in found for text in (f"{error:.4f}", f"{coverage:.2f}")))


def awkward_inputs(seeds):
    header("Awkward problems", "Mean coverage", "Share that cover under 70%")
    covered = np.array([coverage(probsurf.CalibratedKernelProcess(), awkward(seed))[0] for seed in seeds])
    row(f"{len(seeds):,}", f"{covered.mean():.3f}", f"{np.mean(covered < 0.7):.1%}")


if __name__ == "__main__":
    table("Development problems", DEVELOPMENT)
    table("Problems kept aside", KEPT_ASIDE)
    awkward_inputs(range(10_000, 13_000))  # no constant was chosen on these
    others(DEVELOPMENT)
