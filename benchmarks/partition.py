"""The partition-of-unity samplers against NumPyro and nutpie, and the default fit against gradient boosting."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness import THREADS, duration, header, installed, row, simulate, timed

import numpy as np
from arviz_stats.base import array_stats
from problems import waves
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

from probsurf import PartitionOfUnityClassifier
from probsurf.data.locations import Locations
from probsurf.partition import sampling
from probsurf.partition.bases import TensorBasis, bernstein
from probsurf.partition.chain import Target
from probsurf.partition.fitted import probes
from probsurf.runtime.threads import run_all, use_threads

WARM_UP = 300


def least_ess(draws, degree):
    """Return the least bulk effective sample size of p over an 11 × 11 grid, from (chains, draws, functions)."""
    along = bernstein(np.linspace(0, 1, 11), degree)
    return array_stats.ess(np.moveaxis(np.asarray(draws, float) @ np.kron(along, along).T, -1, 0)).min()


def ours(x, y, degree):
    """Return ``run(n_draws)``, as the peers do. It is the sampler alone, without the diagnostics of `fit`."""

    def run(n_draws):
        target = Target(
            TensorBasis("bernstein", (degree, degree)), Locations(x, x, np.column_stack([1.0 - y, y])), 1.0
        )
        chains = list(map(sampling.choose(target, "auto", None)[1], np.random.default_rng(0).spawn(THREADS)))
        with use_threads(THREADS):
            thin = sampling.thinning(sampling.warm_up(chains, probes(target.basis, target.data)))
            return np.array(run_all(lambda chain: chain.run(n_draws, thin)[..., 1], chains))

    return run


def numpyro(x, y, degree):
    import jax
    from numpyro import distributions, factor, sample
    from numpyro.infer import NUTS

    down, across = bernstein(x[:, 0], degree), bernstein(x[:, 1], degree)

    def model():
        p = ((down @ sample("a", distributions.Uniform().expand([degree + 1] * 2))) * across).sum(axis=1)
        factor("y", jax.numpy.log(jax.numpy.where(y, p, 1 - p)).sum())

    # NumPyro's MCMC class compiles on every run, so its kernel is driven directly.
    kernel = NUTS(model)
    starts = [kernel.init(jax.random.key(seed), WARM_UP, None, (), {}) for seed in range(THREADS)]

    @partial(jax.jit, static_argnums=1)
    def chain(start, n_draws):
        def step(state, _):
            return (state := kernel.sample(state, (), {})), jax.nn.sigmoid(state.z["a"]).ravel()

        return jax.lax.scan(step, start, length=WARM_UP + n_draws)[1][WARM_UP:]

    def run(n_draws):
        with ThreadPoolExecutor(THREADS) as pool:
            return np.array(list(pool.map(lambda start: np.asarray(chain(start, n_draws)), starts)))

    return run


def nutpie(x, y, degree):
    import pymc
    from nutpie import compile_pymc_model, sample

    with pymc.Model() as model:
        a = pymc.Uniform("a", shape=[degree + 1] * 2)
        p = ((bernstein(x[:, 0], degree) @ a) * bernstein(x[:, 1], degree)).sum(axis=1)
        pymc.Potential("y", pymc.math.log(1 - y + (2 * y - 1) * p).sum())
    compiled = compile_pymc_model(model)

    def run(n_draws):
        with threadpool_limits(1):
            trace = sample(compiled, draws=n_draws, tune=WARM_UP, chains=THREADS, seed=0, progress_bar=False)
        return trace.posterior["a"].to_numpy().reshape(THREADS, n_draws, -1)

    return run


def samplers():
    """Rate each sampler over a run of the length that a user needs, warm-up included and compilation not."""
    makers = [ours, installed("numpyro") and numpyro, installed("nutpie") and installed("pymc") and nutpie]
    header("Least effective draws a second", "probsurf", "NumPyro", "nutpie", "Ratio")
    for n, degree, n_draws in (160, 8, 2000), (160, 8, 20_000), (5000, 15, 1000), (50_000, 15, 500):
        x, y, _ = simulate(n, most=1, truth=waves)
        rates = []
        for make in makers:
            if make:
                run = make(x, y, degree)
                seconds, draws = timed(lambda: run(n_draws), warm=make is not nutpie)
            rates.append(least_ess(draws, degree) / seconds if make else 0)
        ratio = f"{rates[0] / max(rates[1:]):.1f}x" if any(rates[1:]) else "–"
        row(
            f"{n:,} rows, degree {degree}, 2 × {n_draws:,} draws",
            *(f"{r:,.0f}" if r else "–" for r in rates),
            ratio,
        )


def spirals(n, seed):
    rng = np.random.default_rng(seed)
    radius, label = np.sqrt(rng.random(n)), rng.integers(2, size=n)
    angle = 3 * np.pi * radius + np.pi * label
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(
        0, 0.05, (n, 2)
    ), label


def ring(n, seed):
    x = np.random.default_rng(seed).uniform(-1, 1, (n, 2))
    return x, np.abs(np.hypot(*x.T) - 0.55) < 0.2


def default_fits():
    header(
        "Default fit",
        "Time",
        "Chosen",
        "Held-out log loss",
        "GradientBoosting",
        "HistGradientBoosting",
        "Certified",
        "Topology, a draw",
    )
    problems = {"waves": lambda n, seed: simulate(n, seed=seed, most=1, truth=waves)[:2], "spirals": spirals}
    problems["ring"] = ring
    PartitionOfUnityClassifier().fit(*ring(100, 0)).topology()
    sizes = {"waves": (160, 5000, 50_000), "spirals": (500, 5000), "ring": (2000,)}
    for name, n in [(each, n) for each in sizes for n in sizes[each]]:
        data, (queries, held_out) = problems[name](n, 0), problems[name](10_000, 1)
        seconds, model = timed(lambda: PartitionOfUnityClassifier().fit(*data), warm=False)
        boosted = [
            kind(random_state=0).fit(*data)
            for kind in (GradientBoostingClassifier, HistGradientBoostingClassifier)
        ]
        ours, *theirs = (log_loss(held_out, fit.predict_proba(queries)) for fit in (model, *boosted))
        certifying, found = timed(model.topology, budget=0.1, warm=False)
        chosen = f"{model.basis_} {model.degree_}, alpha {model.alpha_}" + (
            "" if model.converged_ else ", not converged"
        )
        each = f"{certifying / len(found.loops) * 1e6:.0f} µs"
        row(
            f"{name}, {n:,} rows",
            duration(seconds),
            chosen,
            f"{ours:.3f}",
            *(f"{loss:.3f}" for loss in theirs),
            f"{1 - found.uncertified:.2%}",
            each,
        )


if __name__ == "__main__":
    default_fits()
    samplers()
