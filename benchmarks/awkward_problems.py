"""A seeded generator of problems whose inputs are awkward in the ways that real tables are."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from scipy.stats import rankdata

N_QUERIES = 300
LAYOUTS = {
    "uniform": lambda rng, n, before: rng.random(n),
    "normal": lambda rng, n, before: rng.normal(size=n),
    "heavy-tailed": lambda rng, n, before: rng.standard_t(rng.uniform(1, 3), n),
    "log-normal": lambda rng, n, before: rng.lognormal(0, rng.uniform(1, 3), n),
    "collinear": lambda rng, n, before: before + rng.normal(0, 10 ** rng.uniform(-4, -1) * before.std(), n),
    "constant": lambda rng, n, before: np.full(n, rng.normal()),
    "whole numbers": lambda rng, n, before: rng.poisson(10 ** rng.uniform(-0.3, 1.3), n) * 1.0,
    "far apart": lambda rng, n, before: (
        rng.random(n) + 10 ** rng.uniform(1, 4) * rng.integers(rng.integers(2, 4), size=n)
    ),
}
SHAPES = {  # of an input's rank, from 0 to 1
    "none": lambda rng, u: 0 * u,
    "line": lambda rng, u: 2 * u - 1,
    "wave": lambda rng, u: np.sin(rng.uniform(3, 12) * u + rng.uniform(0, 7)),
    "bump": lambda rng, u: 2 * np.exp(-(((u - rng.uniform(0.2, 0.8)) / rng.uniform(0.1, 0.3)) ** 2)) - 0.7,
    "threshold": lambda rng, u: np.tanh((u - rng.uniform(0.2, 0.8)) * rng.uniform(4, 15)),
}


@dataclass(frozen=True)
class Awkward:
    description: str
    x: np.ndarray
    successes: np.ndarray
    trials: np.ndarray
    queries: np.ndarray
    truth: np.ndarray


def _pick(rng, choices):
    return list(choices)[rng.integers(len(choices))]


def awkward(seed):
    """Return a problem of 30 to 2,000 rows and 1 to 5 inputs, with queries that lie as its rows do."""
    rng = np.random.default_rng([seed, 2])
    n, d, words = int(np.exp(rng.uniform(np.log(30), np.log(2000)))), rng.integers(1, 6), []
    columns, effects = [rng.normal(size=n + N_QUERIES)], []
    for _ in range(d):
        layout, shape = _pick(rng, LAYOUTS), _pick(rng, [*SHAPES, "value"])
        columns.append(x := LAYOUTS[layout](rng, n + N_QUERIES, columns[-1]))
        if shape == "value":  # linear in the input itself, however that lies
            effects.append((x - np.median(x)) / (np.ptp(np.quantile(x, [0.05, 0.95])) / 2 or 1))
        else:
            effects.append(SHAPES[shape](rng, rankdata(x) / len(x)))
        words.append(f"{layout} ({shape})")
    log_odds = rng.uniform(-3, 1) + rng.uniform(0.3, 1.5, d) @ np.array(effects)
    if d > 1 and rng.random() < 0.3:
        log_odds += rng.uniform(0.5, 1.5) * np.tanh(effects[0]) * np.tanh(effects[1])
        words.append("an interaction")
    p, most, rho = expit(np.clip(log_odds, -9, 9)), _pick(rng, [1, 5, 30, 300]), _pick(rng, [0, 0, 0.02, 0.1])
    trials = rng.integers(1, most + 1, n)
    chances = rng.beta(p[:n] * (1 / rho - 1), (1 - p[:n]) * (1 / rho - 1)) if rho else p[:n]
    x = np.column_stack(columns[1:]) * 10 ** rng.uniform(-3, 3, d)
    words += [f"{n} rows of up to {most} trials", f"dispersion {rho}"]
    return Awkward(", ".join(words), x[:n], rng.binomial(trials, chances), trials, x[n:], p[n:])


def coverage(model, problem):
    """Return the share of the truth inside a fitted model's 95% intervals, and its RMSE."""
    posterior = model.fit(problem.x, problem.successes, problem.trials).posterior(problem.queries)
    lower, upper = posterior.interval()
    inside = (lower <= problem.truth) & (problem.truth <= upper)
    return inside.mean(), np.sqrt(np.mean((posterior.mean - problem.truth) ** 2))
