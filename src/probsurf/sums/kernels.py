"""The kernels. Each formula is written once, and runs on arrays, vector registers and the GPU."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from probsurf.data.checks import Array, one_of
from probsurf.runtime.jit import inlined

NAMES = ("gaussian", "matern52", "matern32", "wendland")
GAUSSIAN, MATERN52, MATERN32, WENDLAND, INVERSE_SQUARE = range(5)


@inlined
def profile(code: int, order: int, h2: Any, real: Any, exp: Any, sqrt: Any) -> tuple[Any, Any]:
    """Return k and the slope −2 dk/d(h²) at squared distances `h2`, in length scales.

    The derivative of k in the log of one length scale is the slope times that input's share of h².
    `real` makes constants of the caller's precision, and `exp` and `sqrt` are the caller's own.
    """
    one = real(1)
    if code == GAUSSIAN:
        k = exp(-h2)
        return k, k + k
    if code == MATERN52:
        s = sqrt(real(5) * h2)
        decay = exp(-s)
        return (one + s + real(5 / 3) * h2) * decay, real(5 / 3) * (one + s) * decay
    if code == MATERN32:
        s = sqrt(real(3) * h2)
        decay = exp(-s)
        return (one + s) * decay, real(3) * decay
    if code == WENDLAND:
        h = sqrt(h2)
        rest = real(0.5) * (one - h + abs(one - h))
        power = rest * rest
        for _ in range(order - 3):
            power = power * rest
        return (one + real(order) * h) * rest * power, real(order * (order + 1)) * power
    k = one / (h2 + real(1e-36))  # Shepard's weights; a row at the query outweighs all others
    return k, real(2) * k * k


@dataclass(frozen=True)
class Kernel:
    """A built-in kernel. `order` is Wendland's exponent; `squared` gives k², for variances."""

    code: int
    order: int = 3
    squared: bool = False

    def __call__(self, h2: Array) -> tuple[Array, Array]:
        """Return k and its slope, as `profile` does."""
        k, slope = profile(self.code, self.order, h2, float, np.exp, np.sqrt)
        return (k * k, 2 * k * slope) if self.squared else (k, slope)

    def reach(self, level: float) -> float:
        """Return a distance, in length scales, beyond which k is below `level`."""
        distances, falling = _table(self)
        return float(distances[np.searchsorted(falling, -level)])


@cache
def _table(kernel: Kernel) -> tuple[Array, Array]:
    distances = np.arange(1, 4097) / 32
    return np.append(distances, np.inf), -kernel(distances**2)[0]


@dataclass(frozen=True)
class DistanceKernel:
    """A user's function of an array of distances."""

    function: Callable[[Array], Any]
    squared: bool = False

    def __call__(self, h2: Array) -> tuple[Array, Array]:
        """Return k and its slope, the slope by a central difference."""
        h, step = np.sqrt(h2), 1e-5
        nearer, farther = self.weights(h * (1 - step)), self.weights(h * (1 + step))
        return (nearer + farther) / 2, (nearer - farther) / np.maximum(2 * step * h2, 1e-300)

    def weights(self, h: Array) -> Array:
        """Return k alone, at distances `h`."""
        return _checked(self.function(h), h.shape, self.squared)


@dataclass(frozen=True)
class PairKernel:
    """A user's function of two tables of inputs. It sees unit-box points times `stretch`, plus `shift`."""

    function: Callable[[Array, Array], Any]
    stretch: Array | float = 1.0
    shift: Array | float = 0.0
    squared: bool = False

    def weights(self, a: Array, b: Array) -> Array:
        """Return k for every pair of a point of `a` and a point of `b`."""
        values = self.function(a * self.stretch + self.shift, b * self.stretch + self.shift)
        return _checked(values, (len(a), len(b)), self.squared)


AnyKernel = Kernel | DistanceKernel | PairKernel


def _checked(values: Any, shape: tuple[int, ...], squared: bool) -> Array:
    weights = np.array(values, dtype=float)
    if weights.shape != shape:
        raise ValueError(
            f"kernel returned shape {weights.shape}, not {shape}. kernel(h) must map an array of distances to "
            "an array of weights, and kernel(A, B) must return a weight for each row of A with each row of B."
        )
    if not 0 <= (low := weights.min()) <= (high := weights.max()) <= 1 + 1e-9:
        raise ValueError(
            f"kernel must return weights between 0 and 1, but returned {high if low >= 0 else low}."
        )
    return weights * weights if squared else weights


def wendland_order(n_coordinates: int) -> int:
    """Return the least exponent at which Wendland's twice differentiable kernel is positive definite."""
    return n_coordinates // 2 + 3


def make_kernel(kernel: Any, n_coordinates: int) -> AnyKernel:
    """Return the kernel that an estimator's `kernel` argument describes."""
    if not callable(kernel):
        return Kernel(
            NAMES.index(one_of(kernel, "kernel", NAMES, "a function")), wendland_order(n_coordinates)
        )
    if isinstance(kernel, np.ufunc):  # it has no signature to inspect
        return DistanceKernel(kernel)
    parameters = list(inspect.signature(kernel).parameters.values())
    # scikit-learn's kernels are called as k(X, Y=None).
    takes_pairs = len(parameters) > 1 and (
        parameters[1].default is inspect.Parameter.empty or parameters[1].name == "Y"
    )
    return PairKernel(kernel) if takes_pairs else DistanceKernel(kernel)
