"""Thresholds beside psignifit, assays beside R's drc, and dose escalation beside BOIN.

Usage: python doses.py [FOLDER], where the folder holds budworm.csv and rotenone.csv.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from harness import HERE, compare, header, installed, row, timed

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.special import betaincc, expit, logit, ndtr
from scipy.stats.qmc import Sobol

from probsurf import CalibratedKernelProcess, DoseEscalation

RISING, LEVELS = {0: "increasing"}, (0.1, 0.5, 0.9)
ASSAYS = {
    "budworm": {"numdead": "y", "total": "m", "sex": "group"},
    "rotenone": {"affected": "y", "total": "m"},
}


class Boin:
    """Liu and Yuan's (2015) interval design, with its usual settings."""

    def __init__(self, doses, target):
        self.target, self.counts, self.n_open, self.wanted = target, np.zeros((len(doses), 2)), len(doses), 0
        low, high = 0.6 * target, 1.4 * target
        self.low = np.log((1 - low) / (1 - target)) / (logit(target) - logit(low))
        self.high = np.log((1 - target) / (1 - high)) / (logit(high) - logit(target))

    def observe(self, position, toxic, treated):
        self.counts[position] += toxic, treated
        y, n = self.counts[position]
        self.wanted = max(position + int(y / n <= self.low) - int(y / n >= self.high), 0)
        if n >= 3 and betaincc(1 + y, 1 + n - y, self.target) > 0.95:
            self.n_open = min(self.n_open, position)

    def next(self):
        return min(self.wanted, self.n_open - 1) if self.n_open else None

    def select(self):
        if not len(tried := np.flatnonzero(self.counts[: self.n_open, 1])):
            return None
        y, n = self.counts[tried].T
        rates = isotonic_regression((y + 0.05) / (n + 0.1), weights=n).x
        return tried[np.argmin(np.abs(rates + 1e-9 * tried - self.target))]


def trials(design, truths, target):
    """Return the share of trials of 30 patients that choose the best dose, and of patients treated above it."""
    rng, right, overdosed = np.random.default_rng(0), 0, 0
    for truth, patients in zip(truths.tolist(), rng.random((len(truths), 10, 3)).tolist(), strict=True):
        trial, best = design(range(len(truth)), target), np.argmin(np.abs(np.subtract(truth, target)))
        for cohort in patients:
            if (position := trial.next()) is None:
                break
            trial.observe(position, sum(each < truth[position] for each in cohort), 3)
            overdosed += position > best
        right += trial.select() == best
    return right / len(truths), overdosed / len(truths) / 10


def escalation():
    header("Rise for each step", "Target", "Right dose", "BOIN", "Overdosed", "BOIN", "10,000 trials", "BOIN")
    rng, n = np.random.default_rng(1), 10_000
    for rise, target in (0.5, 0.3), (0.9, 0.3), (1.4, 0.3), (0.9, 0.25), (0.9, 0.2):
        log_odds = rng.gamma(6, rise / 6, (n, 6)).cumsum(axis=1)
        log_odds -= log_odds[np.arange(n), rng.integers(6, size=n), None]
        truths = expit(log_odds + logit(target + rng.uniform(-0.05, 0.05, (n, 1))))
        (ours, a), (theirs, b) = (
            timed(lambda d=d, p=truths, t=target: trials(d, p, t), warm=False) for d in (DoseEscalation, Boin)
        )
        row(
            rise,
            target,
            *(f"{each[k]:.1%}" for k in (0, 1) for each in (a, b)),
            f"{ours:.1f} s",
            f"{theirs:.1f} s",
        )


def threshold():
    x = np.linspace(-3, 3, 7)
    y = np.random.default_rng(0).binomial(40, 0.5 + 0.47 * ndtr(x))

    def ours():
        model = CalibratedKernelProcess(monotone=RISING, floor=0.5, ceiling="auto").fit(
            x[:, None], y, trials=40
        )
        return [model.crossing(level, relative=True).interval() for level in LEVELS]

    def theirs():
        import psignifit

        with warnings.catch_warnings(action="ignore"):
            found = psignifit.psignifit(np.column_stack([x, y, np.full(7, 40)]), experiment_type="2AFC")
            return [found.threshold(level, unscaled=True) for level in LEVELS]

    compare(
        "Forced choice; psignifit", timed(ours, 3)[0], timed(theirs, 3)[0] if installed("psignifit") else None
    )


def assay(path, names):
    """Print the times, and return rows with each crossing from both."""
    table = pd.read_csv(path).rename(columns=names)
    groups = [{"group": each} for each in sorted(set(table.group))] if "group" in table else [{}]

    def ours():
        model = CalibratedKernelProcess(space={0: "log"}, monotone=RISING)
        model.fit(table[["dose", *groups[0]]], table.y, trials=table.m)
        found = [model.crossing(level, at) for at in groups for level in LEVELS]
        return [(each.estimate, *each.interval()) for each in found]

    (seconds, found), peer, theirs = timed(ours, 3), None, np.full((3 * len(groups), 3), np.nan)
    if installed("R:drc"):
        with tempfile.NamedTemporaryFile(suffix=".csv") as file:
            table.assign(group=table.get("group", "all")).to_csv(file.name, index=False)
            peer, *values = map(
                float, subprocess.check_output(["Rscript", HERE / "doses.R", file.name]).split()
            )
        theirs = np.reshape(values, (-1, 3))
    compare(f"{path.stem}; drc", seconds, peer)
    labels = [
        f"{' '.join([path.stem, *at.values()])}, ED{100 * level:g}" for at in groups for level in LEVELS
    ]
    return [
        (label, *("{:.3g} ({:.3g} to {:.3g})".format(*each) for each in pair))
        for label, *pair in zip(labels, found, theirs, strict=True)
    ]


def contour(n_runs=6):
    """The share of a square that is put on the wrong side of a 75% contour."""

    def chance(x):
        return 0.5 + 0.5 * ndtr((x[:, 0] - 0.35 - 0.3 * np.sin(3 * x[:, 1]) ** 2) / 0.08)

    def error(model):
        return np.mean((model.posterior(points).mean > 0.75) != (chance(points) > 0.75))

    points, candidates = Sobol(2, seed=0).random(2048), np.mgrid[0:1:21j, 0:1:21j].reshape(2, -1).T
    errors, model = [], CalibratedKernelProcess(monotone=RISING, floor=0.5)
    for rng in map(np.random.default_rng, range(n_runs)):
        y = rng.binomial(1, chance(x := Sobol(2, seed=rng).random(256)))
        errors.append([error(model.fit(x[:n], y[:n])) for n in (100, 200)])
        model.fit(x[:20], y[:20])
        for _ in range(80):
            shown = candidates[model.suggest(candidates, "level", level=0.75)]
            model.partial_fit(shown, rng.binomial(1, chance(shown)))
        errors[-1].append(error(model))
    header("Sobol, 100 trials", "Sobol, 200", "20 of Sobol's, then 80 suggested")
    row(*(f"{each:.1%}" for each in np.mean(errors, axis=0)))


if __name__ == "__main__":
    header("A fit with three crossings a curve", "probsurf", "Peer", "Ratio")
    threshold()
    crossings = []
    for name, columns in ASSAYS.items():
        if (path := Path(sys.argv[1] if sys.argv[1:] else ".", f"{name}.csv")).exists():
            crossings += assay(path, columns)
        else:
            print(f"({path} is not here, so it is left out.)")
    header("Crossing", "probsurf", "drc")
    for cells in crossings:
        row(*cells)
    escalation()
    contour()
