"""Time and memory at the largest sizes: rasters, candidates, draws and classes. Each case has its own process."""

import tempfile
from pathlib import Path

from harness import duration, header, in_new_process, row, timed

import numpy as np
from breadth import survey
from scipy.special import expit, softmax

import probsurf
from probsurf import io

KINDS = "BetaKernelProcess", "CalibratedKernelProcess"


def once(work):
    return timed(work, budget=1e-9, warm=False)[0]


def raster(kind, highest):
    """Time a GeoTIFF of 25 million cells, for 30,000 rows of waves up to a `highest` frequency."""
    rng = np.random.default_rng(0)
    x = rng.random((30_000, 2))
    p = expit(sum(np.sin(x @ rng.normal(0, w, 2) + w) * w**-0.3 for w in np.geomspace(3, highest, 60)) / 2)
    model = getattr(probsurf, kind)().fit(x, rng.binomial(20, p), trials=20)
    with tempfile.TemporaryDirectory() as folder:
        io.predict_grid(model, 300, Path(folder, "map.tif"))
        return once(lambda: io.predict_grid(model, 5000, Path(folder, "map.tif")))


def with_covariates(kind, interaction):
    """Time intervals at 2 million cells with two covariates, which move a map's waves by `interaction` radians."""
    rng = np.random.default_rng(0)
    x, cells = rng.random((5000, 4)), rng.random((2_000_000, 4))
    cells[:, :2] = np.mgrid[:1:2000j, :1:1000j].reshape(2, -1).T
    waves = np.sin(6 * x[:, :2] + interaction * x[:, 2:]).prod(axis=1)
    positives = rng.binomial(20, expit(2 * waves + x[:, 2] + np.sin(4 * x[:, 3]) - 1))
    model = getattr(probsurf, kind)(space={(0, 1): "plane"}).fit(x, positives, trials=20)
    model.posterior(cells[:60_000]).interval()
    return once(lambda: model.posterior(cells).interval())


def suggest(kind):
    model, candidates = getattr(probsurf, kind)().fit(*survey(2000)), survey(10**6)[0]
    return once(lambda: model.suggest(candidates, "level", n=20))


def boundary(kind):
    model = getattr(probsurf, kind)().fit(*survey(2000))
    return once(lambda: model.boundary(10_000))


def classes(kind, n, q):
    rng = np.random.default_rng(0)
    x, centres = rng.random((n, 2)), rng.random((q, 2))
    counts = rng.multinomial(1, softmax(-30 * ((x[:, None] - centres) ** 2).sum(axis=2), axis=1))
    model = getattr(probsurf, kind.replace("Beta", "Dirichlet"))()
    return once(lambda: model.fit(x, counts).posterior(x[:500]).interval())


CASES = {
    "25 million cells, smooth": "raster({!r}, 4)",
    "25 million cells, rough": "raster({!r}, 30)",
    "25 million cells, very rough": "raster({!r}, 200)",
    "2 million cells, with covariates that add": "with_covariates({!r}, 0)",
    "2 million cells, with covariates that interact": "with_covariates({!r}, 4)",
    "`suggest`, 20 of a million": "suggest({!r})",
    "`boundary(10000)`": "boundary({!r})",
    "1,500 labels of 300 classes": "classes({!r}, 1500, 300)",
    "5,000 labels of 1,000 classes": "classes({!r}, 5000, 1000)",
}

if __name__ == "__main__":
    header("Work", "Published", "Peak memory", "Calibrated", "Peak memory", "Calibrated over published")
    for name, call in CASES.items():
        found = [in_new_process("limits", call.format(kind)) for kind in KINDS]
        cells = (cell for seconds, peak in found for cell in (duration(seconds), f"{peak:,.0f} MB"))
        row(name, *cells, f"{found[1][0] / found[0][0]:.1f}x")
