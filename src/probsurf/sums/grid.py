"""Sums by convolution on a lattice, each with a bound on its own error.

Interpolating the kernel between nodes errs by about its eighth differences. Their smoothed size is one more
kernel, the envelope, and its sum bounds the error at each query. That also covers the kinks of the Matérn and
Wendland kernels, with no separate near field: they matter only beside a source that outweighs the rest.
"""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from scipy import fft, ndimage

from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.runtime.threads import run_all
from probsurf.sums.kernels import GAUSSIAN, WENDLAND, Kernel
from probsurf.sums.lattice import Lattice, node_range
from probsurf.sums.separable import product_rule

MAX_VALUES = 1 << 26  # over all the columns of one convolution: half a gigabyte
_EIGHTH_DIFFERENCE = np.array([1.0, -8, 28, -56, 70, -56, 28, -8, 1])
_ENVELOPE = 2 * (35 / 32768) * 2.5  # at the source and the query × Lagrange's remainder mid-cell × a margin
_ROUNDING = 1e-15  # an FFT's error, relative to the largest value


def _offset_shares(steps: Array, radii: Array) -> list[Array]:
    """Return each axis's share of h² at the offsets 0 to `radii`, ready to broadcast."""
    return list(
        np.ix_(*((np.arange(radius + 1) * step) ** 2 for step, radius in zip(steps, radii, strict=True)))
    )


def _roughness(k: Array) -> Array:
    differences = (ndimage.correlate1d(k, _EIGHTH_DIFFERENCE, axis, mode="mirror") for axis in range(k.ndim))
    return _ENVELOPE * reduce(np.add, map(np.abs, differences))


def _widened(values: Array) -> Array:
    peaks = ndimage.maximum_filter(values, 3, mode="mirror")
    return ndimage.gaussian_filter(peaks, 1.2, mode="mirror", truncate=5)


def envelope(kernel: Kernel, k: Array) -> Array:
    """Return a bound on the error of interpolating a kernel that is sampled at offsets from 0 upwards."""
    # Wendland's kink at h = 1 may fall between nodes, where differences understate it.
    return _widened(_roughness(k)) * (2 if kernel.code == WENDLAND and kernel.order == 3 else 1)


@cache
def nodes_per_scale(kernel: Kernel, n_axes: int, tolerance: float) -> float:
    """Return the resolution at which evenly spread data keep well within the tolerance."""
    nodes = 2.0
    while True:
        radius = int(nodes * kernel.reach(1e-3)) + 10
        k = kernel(reduce(np.add, _offset_shares(np.full(n_axes, 1 / nodes), np.full(n_axes, radius))))[0]
        inner = (slice(-10),) * n_axes  # the mirror at the far end makes a kink of its own
        bound, size = envelope(kernel, k)[inner], k[inner]
        for _ in range(n_axes):
            bound, size = 2 * bound.sum(axis=0) - bound[0], 2 * size.sum(axis=0) - size[0]
        if bound < 0.6 * tolerance * size or k.size > 1e6:
            return nodes
        nodes *= max(1.1, float(bound / (0.6 * tolerance * size)) ** (1 / 8))


@dataclass(frozen=True)
class Plan:
    """A convolution's node density, and in nodes its kernel's radius, its margin and its working size."""

    density: Array
    radii: Array
    margin: Array
    size: Array
    by_axes: bool  # and not by FFT

    @classmethod
    def make(
        cls, region: Array, metric: Metric, kernel: Kernel, density: Array, reach: float, *, margin: float
    ) -> "Plan":
        """Plan for sources in `region`. Queries are covered as far outside as `margin` times its size."""
        shape = node_range(region, density)[1]
        radii = np.ceil(reach * density / metric.inverse) + 10  # the envelope is wider than the kernel
        outside = np.minimum(radii, np.ceil(shape * margin))
        radii = np.minimum(radii, shape + outside + 10)
        # The Gaussian is a product over axes. That saves an FFT's padding, which is large in three dimensions or
        # with a margin, but each node costs more with the radius.
        if kernel.code == GAUSSIAN and radii.max() < (0, 64 if margin else 0, 256)[len(shape) - 1]:
            return cls(density, radii, outside, shape + 2 * outside, True)
        return cls(density, radii, outside, np.maximum(shape + outside + radii, 2 * radii), False)

    @property
    def n_nodes(self) -> float:
        """The nodes that one column takes."""
        return float(np.prod(self.size))

    @property
    def cost(self) -> float:
        """Rough nanoseconds for each column that goes in or comes out."""
        return self.n_nodes * (float((1 + self.radii / 30).sum()) if self.by_axes else 9)


def ladder(density: Array) -> Array:
    """Round node densities up to a power of √2, so that nearby length scales share their spread masses."""
    return 2 ** (np.ceil(2 * np.log2(density)) / 2)


def convolve(
    masses: Lattice, plan: Plan, metric: Metric, kernel: Kernel, n_counts: int, slopes: bool
) -> Lattice:
    """Return the sums at the nodes, then their slopes, then the error bound of the first `n_counts` together."""
    method = _by_axes if plan.by_axes else _by_fft
    shares = _offset_shares(metric.inverse / masses.density, plan.radii)
    values = method(masses.values, shares, plan, metric, kernel, n_counts, slopes)
    return Lattice(masses.density, masses.first - plan.margin, values)


def _by_axes(
    masses: Array,
    shares: list[Array],
    plan: Plan,
    metric: Metric,
    kernel: Kernel,
    n_counts: int,
    slopes: bool,
) -> Array:
    margin = plan.margin.astype(int)
    factors, falls = zip(*(kernel(h2.ravel()) for h2 in shares), strict=True)
    derivatives = [fall * h2.ravel() for fall, h2 in zip(falls, shares, strict=True)]
    groups = np.repeat(metric.starts, metric.ends - metric.starts).tolist() if slopes else []
    sums = product_rule(masses, factors, derivatives, groups, margin)
    # Widening each factor on its own gives no less than the `envelope` of their product.
    wide, rough = [_widened(k) for k in factors], [envelope(kernel, k) for k in factors]
    _, bound = product_rule(masses[:n_counts].sum(axis=0)[None], wide, rough, [0] * len(wide), margin)
    return np.concatenate([*sums, bound])


def _by_fft(
    masses: Array,
    shares: list[Array],
    plan: Plan,
    metric: Metric,
    kernel: Kernel,
    n_counts: int,
    slopes: bool,
) -> Array:
    size = [2 * fft.next_fast_len(int(np.ceil(n / 2)), real=True) for n in plan.size]
    k, slope = kernel(reduce(np.add, shares))
    samples = [k]
    if slopes:
        samples += [slope * sum(shares[a:b]) for a, b in zip(metric.starts, metric.ends, strict=True)]
    gains = run_all(lambda f: _even_spectrum(envelope(kernel, k) if f is None else f, size), [None, *samples])
    spectra = run_all(lambda values: fft.rfftn(values, size), list(masses))
    products = [(s, gain) for gain in gains[1:] for s in spectra] + [(sum(spectra[:n_counts]), gains[0])]
    margin, shape = plan.margin.astype(int), masses.shape[1:]
    window = np.ix_(*(np.arange(-m, n + m) for m, n in zip(margin, shape, strict=True)))
    values = np.empty((len(products), *(shape + 2 * margin)))

    def invert(i: int) -> None:
        full = fft.irfftn(np.multiply(*products[i]), size, overwrite_x=True)
        values[i] = full[window] if margin.any() else full[tuple(map(slice, shape))]

    run_all(invert, range(len(products)))
    values[-1] += _ROUNDING * sum(column.max() for column in values[:n_counts])
    return values


def _even_spectrum(samples: Array, size: list[int]) -> Array:
    """Return the real FFT of a function that is even along each axis, from its values at offsets ≥ 0."""
    spectrum = samples
    for axis, n in enumerate(size):
        spectrum = fft.dct(spectrum, type=1, n=n // 2 + 1, axis=axis)
    return np.pad(spectrum, [(0, n // 2 - 1) for n in size[:-1]] + [(0, 0)], mode="reflect")
