"""What the tests share: the dense formulas, simulated data, and real data where it is at hand."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.special import expit

DATA = Path(__file__).with_name("data")
KERNELS = ["gaussian", "matern52", "matern32", "wendland"]


def dense_weights(a, b, kernel, lengthscale):
    """Every kernel weight, straight from the formulas."""
    h = cdist(a, b, "euclidean", w=np.ones(a.shape[1]) / np.square(lengthscale))
    z = a.shape[1] // 2 + 3
    match kernel:
        case "gaussian":
            return np.exp(-(h**2))
        case "matern52":
            return (1 + 5**0.5 * h + 5 * h**2 / 3) * np.exp(-(5**0.5) * h)
        case "matern32":
            return (1 + 3**0.5 * h) * np.exp(-(3**0.5) * h)
        case "wendland":
            return (1 + z * h) * np.maximum(0, 1 - h) ** z


def waves(x):
    return expit(2 * np.sin(5 * x[:, 0]) + 2 * x[:, min(1, x.shape[1] - 1)] - 1.5)


def survey(n=200, d=2, seed=0, most=30, truth=waves):
    """Inputs in the unit box, successes and trials."""
    rng = np.random.default_rng(seed)
    x, trials = rng.random((n, d)), rng.integers(1, most + 1, n)
    return x, rng.binomial(trials, truth(x)), trials


def three_classes(n=200, seed=0, most=10):
    rng = np.random.default_rng(seed)
    x = rng.random((n, 2))
    p = np.exp(3 * np.column_stack([x, 1 - x.sum(axis=1) / 1.5]))
    return x, rng.multinomial(rng.integers(1, most + 1, n), p / p.sum(axis=1, keepdims=True))


def with_header(path, old, new):
    """The bytes of a model file, with some text of its header replaced."""
    with np.load(path) as archive:
        arrays = dict(archive)
    header = arrays["header"].tobytes().decode()
    assert old in header
    np.savez(
        file := io.BytesIO(),
        **arrays | {"header": np.frombuffer(header.replace(old, new).encode(), np.uint8)},
    )
    return file.getvalue()


def real_path(name):
    """A public data set that cannot ship with the project. The test is skipped without it."""
    path = Path(__file__).parents[2] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not at hand")
    return path


def real(name):
    return pd.read_csv(real_path(name))


def spirals(n, seed, noise=0.05):
    """Two interleaved spirals of one and a half turns."""
    rng = np.random.default_rng(seed)
    radius, label = np.sqrt(rng.random(n)), rng.integers(2, size=n)
    angle = 3 * np.pi * radius + np.pi * label
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(
        0, noise, (n, 2)
    ), label
