"""Every feature through each interface, at a usual size and at ten times that, beside a peer or a baseline.

Each case runs in a process of its own, so that its peak memory is its own. Give words to run only the cases
whose names hold one of them.
"""

import io
import pickle
import sys
import tempfile
from pathlib import Path

from harness import duration, header, in_new_process, installed, r_peer, rmse, row, timed

import numpy as np
from scipy.special import softmax

import probsurf
from probsurf import BetaKernelProcess as Beta
from probsurf import CalibratedKernelProcess as Calibrated
from probsurf import DirichletKernelProcess as Dirichlet
from probsurf import PartitionOfUnityClassifier as Partition
from probsurf import Periodic


def truth(x, q=2):
    """Return the probabilities of a random smooth surface over the first three inputs."""
    waves = np.random.default_rng(11).normal(0, 3, (min(x.shape[1], 3), q))
    return softmax(1.5 * np.sin(x[:, :3] @ waves + np.arange(q)), axis=1)


def survey(n, d=2, q=2, most=20, layout="even", seed=3):
    """Return inputs and a table of counts."""
    rng = np.random.default_rng(seed)
    x = rng.random((n, d))
    if layout == "clustered":
        x = np.random.default_rng(0).random((25, d))[rng.integers(25, size=n)] + rng.normal(0, 0.01, (n, d))
    if layout == "repeated":
        x = x[rng.integers(n // 50, size=n)]
    return x, rng.multinomial(rng.integers(1, most + 1, n), truth(x, q))


def error(mean, x, q):
    """Return the RMSE of the second class's mean."""
    return rmse(mean if mean.ndim == 1 else mean[:, 1], truth(x, q)[:, 1])


def fitted_error(model, X, counts, x):
    """Fit, predict the first 1,000 rows with intervals, and return the error."""
    posterior = model.fit(X, counts).posterior(X[:1000])
    posterior.interval()
    return error(posterior.mean, x[:1000], counts.shape[1])


def framed(x, library):
    return __import__(library).DataFrame({f"x{j}": column for j, column in enumerate(x.T)}) if library else x


def fit(kind, library=None, recode=np.asarray, settings=None, **shape):
    def prepare(n):
        x, counts = survey(n, **shape)
        X = framed(recode(x), library)
        return lambda: fitted_error(kind(**settings or {}), X, counts, x)

    return prepare


def in_phase(x):
    """Return inputs whose first is a phase of period 1, of which the truth is then a smooth function."""
    sign = np.where(np.arange(len(x)) % 2, 1, -1)
    return np.column_stack([sign * np.arccos(1 - 2 * x[:, 0]) / (2 * np.pi), x[:, 1]])


def in_districts(x):
    return np.column_stack([x[:, :2], np.floor(x[:, 2] * 100)])


def districts(kind):
    def prepare(n):
        x, counts = survey(n, 3)
        table = framed(in_districts(x), "pandas").astype({"x2": str})
        return lambda: fitted_error(kind(), table, counts, x)

    return prepare


def rare_average(n):
    x, counts = survey(2000)
    model = Beta().fit(x, np.random.default_rng(0).binomial(counts[:, 1], 0.002), trials=counts.sum(axis=1))
    points = 2 * survey(n, seed=4)[0]  # most are far from the data, where the shapes are small
    return lambda: model.average(points).interval()


def using(kind, job, rows=2000, library=None):
    """Prepare a job for a fitted model, at n points."""

    def prepare(n):
        x, counts = survey(rows, most=1 if kind is Partition else 20)
        model = kind().fit(framed(x, library), counts)
        points = framed(survey(n, seed=4)[0], library)
        return lambda: job(model, points)

    return prepare


def of_model(kind, job):
    """Prepare a job for a model of n rows."""

    def prepare(n):
        model = kind().fit(*survey(n, most=1 if kind is Partition else 20))
        return lambda: job(model)

    return prepare


def save_and_load(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return probsurf.load(Path(folder, "model"))


def pickle_to_disk(model):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model").write_bytes(pickle.dumps(model))
        return pickle.loads(Path(folder, "model").read_bytes())


def r_fit(job, shape, recode=np.asarray, **settings):
    """Return a function from a size to an R peer's seconds and error. Each class would take a fit of its own."""

    def run(n):
        x, counts = survey(n, **shape)
        q, X = counts.shape[1], recode(x)
        if (found := r_peer(job, (X, counts[:, 1], counts.sum(axis=1)), X[:1000], **settings)) is None:
            return None, None
        return (found["fit"] + found["predict"]) * (1 if q == 2 else q), error(found["mean"], x[:1000], q)

    return run


def bam(**shape):
    name = "mgcv" + ", additive" * (shape.get("d", 2) > 2) + ", one class's time × classes" * ("q" in shape)
    return name, r_fit("bam", shape, k=10)


def bkp(kernel="gaussian"):
    return "R's BKP", r_fit("bkp", {}, kernel=kernel)


def python_peer(name, module, prepare):
    return name, lambda n: (timed(prepare(n), 0.5, warm=False)[0] if installed(module) else None, None)


def gaussian_process(n, job=None):
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF

    x, counts = survey(2000 if job else n, most=1)
    if job:
        model = GaussianProcessClassifier(RBF(0.3), optimizer=None).fit(x, counts[:, 1])
        points = survey(n)[0]
        return lambda: job(model, points)
    return lambda: GaussianProcessClassifier(1 * RBF(0.3)).fit(x, counts[:, 1]).predict_proba(x[:1000])


def py_gam(n):
    from pygam import LogisticGAM, te

    x, counts = survey(n, most=1)
    return lambda: (
        LogisticGAM(te(0, 1)).gridsearch(x, counts[:, 1], progress=False).confidence_intervals(x[:1000])
    )


def kernel_regression(n):
    from statsmodels.nonparametric.kernel_regression import KernelReg

    x, counts = survey(n, most=1)
    return lambda: KernelReg(counts[:, 1], x, "cc", "lc").fit(x[:1000])


def kde_py(n):
    from KDEpy import FFTKDE

    x, counts = survey(n)
    return lambda: [FFTKDE(bw=0.01).fit(x, weights + 1e-9).evaluate(512) for weights in counts.T]


def fixed_map(n):
    (x, counts) = survey(n)
    cells = np.stack(np.meshgrid(*[np.linspace(0, 1, 512)] * 2), axis=-1).reshape(-1, 2)
    return lambda: Beta(lengthscale=0.014, prior="noninformative").fit(x, counts).posterior(cells).mean


def baseline(name, prepare):
    return name, lambda n: (timed(prepare(n), 0.5)[0], None)


def means(model, points):
    return model.predict_proba(points)


def intervals(model, points):
    return model.posterior(points).interval()


def numpy_betas(n_draws):
    return baseline(
        "independent Beta draws", lambda n: lambda: np.random.default_rng(0).beta(30, 50, (n_draws, n))
    )


def blank_maps(_):
    from matplotlib.figure import Figure

    def draw():
        figure = Figure(figsize=(11, 4.5), layout="constrained")
        for ax in figure.subplots(1, 2):
            figure.colorbar(ax.imshow(np.eye(160)))
        figure.savefig(io.BytesIO())

    return draw


GP = "scikit-learn's GP"
SPHERE = {"recode": lambda x: x * [40, 20], "settings": {"space": {(0, 1): "sphere"}}}
PERIODIC = {"recode": in_phase, "settings": {"space": {0: Periodic(1)}}}
RANDOM_EFFECT = "mgcv, with a random effect", r_fit("bam", {"d": 3}, in_districts, k=10, factor=3)
SMOOTHERS = {"Beta": Beta, "Calibrated": Calibrated}
MODELS = SMOOTHERS | {"Partition": Partition}


def fits():
    """Yield each fit's name, usual size, preparation and peer."""
    for name, kind in SMOOTHERS.items():
        for d in 1, 2, 3, 10, 30:
            yield f"{name}, {d} input{'s' * (d > 1)}", 3000, fit(kind, d=d), bam(d=d)
        for layout in "clustered", "repeated":
            yield f"{name}, {layout}", 30_000, fit(kind, layout=layout), bam(layout=layout)
        yield f"{name}, sphere", 30_000, fit(kind, **SPHERE), bam()
        yield f"{name}, periodic", 30_000, fit(kind, **PERIODIC), ("mgcv", r_fit("bam", {}, in_phase, k=10))
        yield f"{name}, 100 categories", 3000, districts(kind), RANDOM_EFFECT
    for name, kind in ("Dirichlet", Dirichlet), ("Calibrated", Calibrated):
        for q in 5, 50:
            yield f"{name}, {q} classes", 3000, fit(kind, q=q), bam(q=q)
    for kernel in "matern52", "matern32", "wendland":
        yield f"Beta, {kernel}", 500, fit(Beta, settings={"kernel": kernel}), bkp(kernel)
    yield "Beta, a user's kernel", 500, fit(Beta, settings={"kernel": lambda h: np.exp(-h * h)}), bkp()
    for prior in "fixed", "adaptive":
        yield f"Beta, {prior} prior", 500, fit(Beta, settings={"prior": prior}), bkp()
    yield "Beta, Shepard", 500, fit(Beta, settings={"ess": "shepard"}), bkp()
    for library in "pandas", "polars":
        yield f"Beta, {library}", 500, fit(Beta, library), bkp()
    yield "Twin", 500, fit(probsurf.TwinBetaKernelProcess), bkp()
    yield "Beta, labels", 500, fit(Beta, most=1), python_peer("statsmodels", "statsmodels", kernel_regression)
    yield "Calibrated, labels", 1000, fit(Calibrated, most=1), python_peer("pyGAM", "pygam", py_gam)
    yield "Partition, labels", 1000, fit(Partition, most=1), python_peer(GP, "sklearn", gaussian_process)
    yield "Partition, 4 classes", 300, fit(Partition, most=1, q=4), bam(q=4, most=1)
    yield "Beta, a 512² map at a given scale", 100_000, fixed_map, python_peer("KDEpy", "KDEpy", kde_py)


def uses():
    """Yield the same for what is done with a fitted model."""
    predicting = python_peer(GP, "sklearn", lambda n: gaussian_process(n, means))
    yield "Beta, an average of rare events", 2000, rare_average, numpy_betas(2000)
    for name, kind in MODELS.items():
        yield f"{name}, one point", 1, using(kind, means), predicting
        yield f"{name}, one point, pandas", 1, using(kind, means, library="pandas"), predicting
        yield f"{name}, intervals", 20_000, using(kind, intervals), predicting
        yield (
            f"{name}, 100 joint draws",
            20_000,
            using(kind, lambda m, p: m.sample_surfaces(p, 100)),
            numpy_betas(100),
        )
        yield (
            f"{name}, an average",
            2000,
            using(kind, lambda m, p: m.average(p).interval()),
            numpy_betas(2000),
        )
        figure = of_model(kind, lambda m: probsurf.plots.overview(m).savefig(io.BytesIO()))
        yield f"{name}, a figure", 2000, figure, baseline("two blank maps", blank_maps)
        n = 100_000 if kind is Beta else 2000
        yield (
            f"{name}, save and load",
            n,
            of_model(kind, save_and_load),
            baseline("pickle", of_model(kind, pickle_to_disk)),
        )


CASES = {name: rest for name, *rest in [*fits(), *uses()]}


def measure(name):
    n, prepare, _ = CASES[name]
    usual, result = timed(prepare(n), 0.3)
    return (
        usual,
        timed(prepare(10 * n), 0.3, warm=usual < 0.1)[0],
        result if isinstance(result, float) else None,
    )


def ratio(theirs, ours):
    if theirs is None or ours is None:
        return "–"
    return f"{theirs / ours:.2g}x" if theirs < 10 * ours else f"{theirs / ours:,.0f}x"


if __name__ == "__main__":
    about_ours = "Case", "Size", "Time", "At 10x the size", "Peak memory"
    header(*about_ours, "Peer or baseline", "Its time", "Ratio", "Its error over ours")
    for name, (n, _, (peer, run_peer)) in CASES.items():
        if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
            (usual, larger, our_error), peak = in_new_process("breadth", f"measure({name!r})")
            theirs, their_error = run_peer(n)
            ours = name, f"{n:,}", duration(usual), f"{larger / usual:.1f}x", f"{peak:,.0f} MB"
            row(*ours, peer, duration(theirs), ratio(theirs, usual), ratio(their_error, our_error))
