"""The evidence for a basis and a prior: the probability of the trials, with the coefficients integrated out."""

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.partition.chain import Target
from probsurf.partition.collapsed import Trials, prior_shapes, random_bits, reassign, seed_from
from probsurf.partition.hamiltonian import HamiltonianChain
from probsurf.partition.likelihood import exact_terms, pooled_terms
from probsurf.partition.sampling import is_countable
from probsurf.runtime.jit import compiled


@compiled
def _add_trial(
    design: tuple[Array, Array, Array],
    t: int,
    trials: tuple[Array, ...],
    assigned: Array,
    shapes: Array,
    state: np.uint64,
    weights: Array,
) -> np.uint64:
    """Weigh each particle by its prediction of trial t, and assign the trial from its conditional."""
    steps, outer, inner = design
    i, s, total = trials[0][t], trials[1][t], shapes.shape[2] - 1
    start = np.intp(trials[2][t])
    functions = np.empty(outer.shape[1] * inner.shape[1], np.uintp)
    phi = np.empty(outer.shape[1] * inner.shape[1])
    n = 0
    for a in range(outer.shape[1]):
        for b in range(inner.shape[1]):
            functions[n], phi[n] = start + steps[a] + b, outer[i, a] * inner[i, b]
            n += phi[n] > 1e-7 / len(phi) ** 0.5
    running = np.empty(n)
    for particle in range(len(weights)):
        p = 0.0
        for k in range(np.uintp(n)):
            p += phi[k] * shapes[particle, functions[k], s] / shapes[particle, functions[k], total]
            running[k] = p
        state, bits = random_bits(state)
        level, pick = p * (np.int64(bits >> np.uint64(11)) * 2.0**-53), 0
        for k in range(np.uintp(n - 1)):
            pick += running[k] < level
        assigned[particle, t] = functions[pick]
        shapes[particle, functions[pick], s] += 1
        shapes[particle, functions[pick], total] += 1
        weights[particle] *= p
    return state


@compiled
def _filter(
    design: tuple[Array, Array, Array],
    trials: tuple[Array, ...],
    assigned: Array,
    shapes: Array,
    state: np.uint64,
    weights: Array,
    first: int,
) -> tuple[int, float]:
    """Add trials from `first` until the weights are uneven. Return the next trial, and the log evidence added."""
    log_evidence = 0.0
    for t in range(first, assigned.shape[1]):
        state = _add_trial(design, t, trials, assigned, shapes, state, weights)
        total, squares = 0.0, 0.0
        for weight in weights:
            total, squares = total + weight, squares + weight * weight
        log_evidence += np.log(total)
        for particle in range(len(weights)):
            weights[particle] /= total
        if total * total < 0.6 * len(weights) * squares:
            return t + 1, log_evidence
    return assigned.shape[1], log_evidence


@compiled
def _move(
    trials: tuple[Array, ...], n: int, assigned: Array, shapes: Array, steps: int, state: np.uint64
) -> None:
    for particle in range(len(assigned)):
        state = reassign(trials, n, assigned[particle], shapes[particle], steps, state)


def by_particles(target: Target, rng: np.random.Generator, n_particles: int) -> float:
    """Return the log evidence by sequential Monte Carlo: trials join one by one, in a random order."""
    trials = Trials.of(target, rng).arrays
    n_trials = len(trials[0])
    design = (*target.design.expanded(-1)[1:], np.ascontiguousarray(target.design.values[-1]))
    assigned = np.zeros((n_particles, n_trials), np.uint32)
    shapes = np.tile(prior_shapes(target), (n_particles, 1, 1))
    done, log_evidence = 0, 0.0
    while True:
        weights, before = np.full(n_particles, 1 / n_particles), done
        done, gain = _filter(design, trials, assigned, shapes, seed_from(rng), weights, done)
        log_evidence += gain
        if done == n_trials:
            return log_evidence
        parents = np.searchsorted(
            np.cumsum(weights)[:-1], (np.arange(n_particles) + rng.random()) / n_particles
        )
        assigned[:, :done], shapes = assigned[parents, :done], shapes[parents]
        steps = int(np.clip(60 * (done - before) / done, 1, 8))  # so all the moves cost about 60 full steps
        _move(trials, done, assigned, shapes, steps, seed_from(rng))


def by_tempering(target: Target, rng: np.random.Generator, n_powers: int) -> float:
    """Return the log evidence as ∫ E[log likelihood] d(power), along one chain that cools from the prior."""
    exact = exact_terms(target)
    chain = HamiltonianChain(target, exact, pooled_terms(target) or exact, rng)
    powers, values = np.r_[0, chain.powers(n_powers)], [chain.log_likelihood]
    for power in powers[1:]:
        chain.power = power
        chain.step(adapt=True)
        values.append(chain.log_likelihood)
    return float(np.trapezoid(values, powers))


def has_few_trials(data: Locations) -> bool:
    """Say whether taking the trials one by one is quicker than tempering, whose cost is by location."""
    return is_countable(data, np.clip(5 * len(data), 600, 20_000))


def log_evidence(target: Target, rng: np.random.Generator) -> float:
    """Return the log evidence, with an effort that keeps a search over many candidates interactive."""
    if has_few_trials(target.data) and not target.basis.is_sharp:
        return by_particles(target, rng, int(np.clip(12_000 / target.data.totals.sum(), 16, 256)))
    return by_tempering(target, rng, 200)
