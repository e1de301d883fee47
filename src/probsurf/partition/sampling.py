"""Choosing a sampler, and running chains until they have converged."""

from dataclasses import dataclass
from functools import partial
from operator import methodcaller

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.partition.chain import Chain, Sampler, Target
from probsurf.partition.collapsed import CollapsedChain, Trials
from probsurf.partition.hamiltonian import HamiltonianChain
from probsurf.partition.likelihood import exact_terms, pooled_terms
from probsurf.partition.metropolis import MetropolisChain, basis_columns
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import blocks, run_all

RHAT = 1.01
LEAST_HAMILTONIAN_ALPHA = 0.5  # below it the density on the spheres has poles, and trajectories mix badly
WORK_CAP = 120e9  # by the chains' own estimates of their cost: about two minutes of one core
_FEW_TRIALS, _TRIALS_PER_FUNCTION = 1000, 50  # either leaves the collapsed sampler a few seconds' work
_MOST_ROUNDS = 8
_SLICE = 1e8  # of work between two chances of Ctrl-C
_MOST_COLLAPSED_TRIALS = 1e7  # each chain holds an assignment for every one
_POLE_PENALTY = 50  # on the cost of trajectories, below `LEAST_HAMILTONIAN_ALPHA`
_PILOT_DRAWS = 96  # from which warm-up estimates the autocorrelation time


def effective_draws_wanted(target: Target) -> int:
    """Return the least effective sample size at which sampling stops."""
    return 4000 if len(target.data) < 2000 and not target.basis.is_sharp else 1000


def is_countable(data: Locations, most: float) -> bool:
    """Say whether the trials can be taken one by one."""
    return bool(data.totals.sum() <= most and (data.counts == np.floor(data.counts)).all())


def mixes_well(target: Target) -> bool:
    """Say whether sampling takes time in proportion to the trials.

    Below alpha = ½ only the collapsed sampler serves, and it needs steps in proportion to each function's trials.
    """
    if target.alphas.min() >= LEAST_HAMILTONIAN_ALPHA:
        return True
    return bool(
        target.data.totals.sum() <= max(_FEW_TRIALS, _TRIALS_PER_FUNCTION * target.design.n_functions)
    )


def choose(target: Target, sampler: str, kappa: float | None) -> tuple[str, Sampler]:
    """Return the name of the sampler, and what makes one of its chains."""
    if sampler == "metropolis":
        return sampler, partial(MetropolisChain, target, basis_columns(target), kappa)
    exact = exact_terms(target)
    guide = pooled_terms(target) or exact
    if target.basis.is_sharp:
        return "hamiltonian", partial(HamiltonianChain, target, exact, guide)
    # Rough nanoseconds for an independent draw. Assignments need steps in proportion to the trials of a busy
    # function, and a trajectory needs leapfrog steps in proportion to their square root.
    trials = target.data.totals.sum()
    each = float(np.quantile(target.shares.sum(axis=1), 0.9))
    collapsed = 7 * trials * (2 + 0.4 * each)
    hamiltonian = 4 * (4e4 + exact.cost + (guide.cost + 8 * target.shares.size) * (3 + np.sqrt(each)))
    if target.alphas.min() < LEAST_HAMILTONIAN_ALPHA:
        hamiltonian *= _POLE_PENALTY
    if is_countable(target.data, _MOST_COLLAPSED_TRIALS) and collapsed < hamiltonian:
        return "collapsed", partial(CollapsedChain, target, Trials.of(target))
    return "hamiltonian", partial(HamiltonianChain, target, exact, guide)


@dataclass(frozen=True)
class Run:
    """Kept draws ``(chains, draws, functions, classes)``, and the worst diagnostics of p at the probes."""

    draws: Array
    rhat: float
    ess: float


def _series(draws: Array, probes: Array) -> Array:
    """Return p at the probes, ``(chains, draws, series)``; of two classes, one says it all."""
    classes = range(draws.shape[-1] == 2, draws.shape[-1])
    return np.concatenate(
        [np.ascontiguousarray(draws[..., s]) @ probes.T.astype(draws.dtype) for s in classes], axis=-1
    )


def _batch_times(series: Array) -> Array:
    """Return each series' autocorrelation time by batch means: rough, but quick for hundreds of series."""
    size = max(1, series.shape[1] // 12)
    batches = series[:, series.shape[1] % size :].reshape(-1, size, series.shape[-1])
    return size * batches.mean(axis=1).var(axis=0) / np.maximum(series.var(axis=(0, 1)), 1e-30)


def diagnose(draws: Array, probes: Array) -> tuple[float, float]:
    """Return the greatest R-hat and the least bulk effective sample size, among the slowest-looking series."""
    from arviz_stats.base import array_stats

    series = _series(draws, probes)
    slowest = np.moveaxis(series[..., np.argsort(_batch_times(series))[-4:]], -1, 0).astype(float)
    if len(draws) == 1:  # R-hat compares chains, so a lone one is cut in two
        slowest = slowest[..., : slowest.shape[-1] // 2 * 2].reshape(len(slowest), 2, -1)
    if slowest.shape[-1] < 4:
        return np.nan, np.nan
    with np.errstate(invalid="ignore", divide="ignore"):
        rhat = np.nan_to_num(array_stats.rhat(slowest), nan=1.0)
        return float(rhat.max()), float(array_stats.ess(slowest, method="bulk").min())


def _advance(chains: list[Chain], n_draws: int, thin: int) -> Array:
    """Take draws from every chain, on all threads."""
    pieces = []
    parts = blocks(n_draws, _SLICE / (thin * max(chain.cost for chain in chains)))
    with progress("Sampling", len(parts)) as advance:
        for part in parts:
            pieces.append(
                np.array(run_all(methodcaller("run", part.stop - part.start, thin), chains), np.float32)
            )
            advance()
    return np.concatenate(pieces, axis=1)


def warm_up(chains: list[Chain], probes: Array) -> float:
    """Warm up until the chains have run many times their autocorrelation time, and return that time."""
    for _ in range(2):
        run_all(lambda chain: chain.warm_up(30), chains)
    thin = 1
    while True:
        draws = _advance(chains, _PILOT_DRAWS, thin)
        time = float(np.quantile(_batch_times(_series(draws, probes)), 0.95))
        if time < 5 or 4 * _PILOT_DRAWS * thin * sum(chain.cost for chain in chains) > WORK_CAP / 10:
            return time * thin
        thin *= 4


def thinning(time: float) -> int:
    """Return the steps between kept draws. Keeping fewer, fully independent ones would waste steps."""
    return max(1, round(0.6 * time))


def sample(chains: list[Chain], probes: Array, n_draws: int | None, wanted: int) -> Run:
    """Return `n_draws` nearly independent draws a chain or, if that is None, enough to have converged."""
    time = warm_up(chains, probes)
    affordable = WORK_CAP / sum(chain.cost for chain in chains)
    n = n_draws or -(-2 * wanted // len(chains))
    thin = int(np.clip(thinning(time), 1, max(1, affordable / n)))
    n = n_draws or int(np.clip(affordable, 50, n))
    draws = _advance(chains, n, thin)
    run = Run(draws, *diagnose(draws, probes))
    for _ in range(0 if n_draws else _MOST_ROUNDS):
        done = draws.shape[1]
        more = min(int(done * np.clip(1.2 * wanted / run.ess - 1, 0.4, 3)), int(affordable / thin) - done)
        if (run.rhat < RHAT and run.ess >= wanted) or more < 1:
            break
        while done + more > 1.5 * n:  # thin further rather than keep more
            draws, done, more, thin = draws[:, 1 - done % 2 :: 2], -(-done // 2), -(-more // 2), 2 * thin
        draws = np.concatenate([draws, _advance(chains, more, thin)], axis=1)
        run = Run(draws, *diagnose(draws, probes))
    return run
