"""The calibrated process on rough fields, beside GPBoost, which is told the true model."""

import time

from harness import THREADS, duration, header, in_new_process, installed, row

import numpy as np
from accuracy import measure
from rough_fields import FIELDS, Field
from scipy.special import expit

from probsurf import CalibratedKernelProcess

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(24)


def ours(field, x, y, queries):
    posterior = CalibratedKernelProcess().fit(x, y, trials=field.trials).posterior(queries)
    return posterior.mean, *posterior.interval()


def gpboost(field, x, y, queries):
    """Exact under 1,000 rows, and otherwise Vecchia's approximation with GPBoost's defaults."""
    from gpboost import GPModel

    n, is_dispersed = len(x), field.dispersion > 0
    model = GPModel(
        likelihood="binomial_logit" if field.trials > 1 else "bernoulli_logit",
        weights=np.full(n, float(field.trials)) if field.trials > 1 else None,
        gp_coords=x,
        cov_function="matern" if field.stretch == 1 else "matern_ard",
        cov_fct_shape=field.nu,
        gp_approx="none" if n < 1000 else "vecchia",
        group_data=np.arange(n) if is_dispersed else None,
        num_parallel_threads=THREADS,
    )
    model.fit(y=y / field.trials, X=np.ones((n, 1)))
    latent = model.predict(
        gp_coords_pred=queries,
        group_data_pred=n + np.arange(len(queries)) if is_dispersed else None,
        X_pred=np.ones((len(queries), 1)),
        predict_var=True,
        predict_response=False,
    )
    nugget = np.ravel(model.get_cov_pars())[0] if is_dispersed else 0.0
    mean, half_width = latent["mu"], 1.96 * np.sqrt(latent["var"] - nugget)

    def averaged(centre, variance):
        return expit(centre + np.sqrt(variance) * NODES[:, None]).T @ WEIGHTS / WEIGHTS.sum()

    return (
        averaged(mean, latent["var"]),
        averaged(mean - half_width, nugget),
        averaged(mean + half_width, nugget),
    )


def scores(method, field):
    """Return the mean RMSE, coverage, interval score and seconds."""
    results = []
    for x, y, queries, truth in map(field.draw, field.seeds):
        start = time.perf_counter()
        estimate = method(field, x, y, queries)
        results.append([*measure(truth[:, None], *estimate), time.perf_counter() - start])
    return np.mean(results, axis=0)


def warm_up():
    scores(ours, FIELDS["3,000, rough"])


def large(n):
    """Fit a field whose detail is just within reach of n rows."""
    warm_up()
    field = Field(1.5, 0.03 * (20_000 / n) ** 0.5, n, 10)
    x, y, queries, truth = field.draw(0)
    start = time.perf_counter()
    model = CalibratedKernelProcess().fit(x, y, trials=field.trials)
    posterior = model.posterior(queries)
    covered = measure(truth[:, None], posterior.mean, *posterior.interval())[1]
    return time.perf_counter() - start, model._model.surface.mean.size, covered


if __name__ == "__main__":
    warm_up()
    header("Field", "RMSE over GPBoost's", "Interval score", "Coverage", "probsurf", "GPBoost", "Ratio")
    for name, field in FIELDS.items():
        error, covered, score, seconds = scores(ours, field)
        peer = scores(gpboost, field) if installed("gpboost") else np.full(4, np.nan)
        figures = (f"{value:.2f}" for value in (error / peer[0], score / peer[2], covered))
        row(name, *figures, duration(seconds), duration(peer[3]), f"{peer[3] / seconds:.0f}x")
    header("Rows", "Weights", "Time", "Peak memory", "Coverage")
    for n in 20_000, 60_000, 200_000:
        (seconds, weights, covered), megabytes = in_new_process("fields", f"large({n})")
        row(f"{n:,}", f"{weights:,}", duration(seconds), f"{megabytes:,.0f} MB", f"{covered:.2f}")
