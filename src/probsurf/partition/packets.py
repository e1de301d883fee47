"""The sharp basis's log likelihood, and its gradient.

A trajectory takes about a hundred gradients, so the locations lie across the lanes of the vector registers. Those
in one packet lie between the same knots, and so share their coefficients.
"""

from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.partition.bases import Design
from probsurf.partition.sharpening import LEAST_RATIO, SHARPNESS, sharpened
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled
from probsurf.runtime.lanes import aligned_zeros, store

_WIDTH = 8  # a fine basis has few locations between its knots, and a wider packet would be mostly empty
# Expected trials of the wrong class. With fewer, as in most packets, the gradient is left out: it only steers.
_SATURATED = 1e-5
_load = lanes.loader(_WIDTH)


class Packets(NamedTuple):
    """Locations in packets: `phi` is ``(packets, steps, lanes)`` and `counts` is ``(packets, classes, lanes)``.

    A packet's functions lie at the `steps` from its `start`. Spare lanes have no counts.
    """

    counts: Array
    phi: Array
    start: Array
    steps: Array
    n_functions: int

    @classmethod
    def of(cls, design: Design, counts: Array) -> "Packets":
        """Return the packets of some locations."""
        start, steps, phi = design.expanded()
        order = np.argsort(start, kind="stable")
        cells, first, sizes = np.unique(start[order], return_index=True, return_counts=True)
        n_packets = -(-sizes // _WIDTH)
        slot = np.arange(len(order)) + np.repeat((np.cumsum(n_packets) - n_packets) * _WIDTH - first, sizes)

        def packed(values: Array) -> Array:
            out = np.zeros((n_packets.sum(), values.shape[1], _WIDTH))
            out[slot // _WIDTH, :, slot % _WIDTH] = values[order]
            return out

        return cls(packed(counts), packed(phi), np.repeat(cells, n_packets), steps, design.n_functions)

    @property
    def cost(self) -> float:
        """Rough nanoseconds for the gradient."""
        return self.counts.shape[1] * (len(self.start) * (8 + len(self.steps)) + 2.0 * self.n_functions)


@compiled
def evaluate_packets(packets: Packets, coefficients: Array, gradient: Array) -> float:
    """Add the gradient to `gradient` or, if that is empty, return the log likelihood."""
    counts, phi, start, steps, n_functions = packets
    n_classes, n_steps = counts.shape[1], len(steps)
    by_lane = aligned_zeros(len(gradient) * _WIDTH)
    mixed, raised = aligned_zeros(n_classes * _WIDTH), aligned_zeros(n_classes * _WIDTH)
    zero = log_likelihood = _load(mixed, 0)
    for i in range(len(start)):
        largest = total = trials = matched = zero
        for s in range(n_classes):
            mixture = zero + 1e-100
            for k in range(np.uintp(n_steps)):
                coefficient = coefficients[np.uintp(s * n_functions + start[i] + steps[k])]
                mixture = mixture + _load(phi, (i * n_steps + np.intp(k)) * _WIDTH) * coefficient
            store(mixed, s * _WIDTH, mixture)
            largest = lanes.maximum(largest, mixture)
            trials = trials + _load(counts, (i * n_classes + s) * _WIDTH)
        scale = 1.0 / largest
        for s in range(n_classes):
            power = sharpened(lanes.maximum(_load(mixed, s * _WIDTH) * scale, LEAST_RATIO))
            store(raised, s * _WIDTH, power)
            total, matched = total + power, matched + power * _load(counts, (i * n_classes + s) * _WIDTH)
        if len(gradient) and lanes.total(trials * total - matched) < _SATURATED:
            continue
        expected = trials / total
        for s in range(n_classes):
            count, mixture = _load(counts, (i * n_classes + s) * _WIDTH), _load(mixed, s * _WIDTH)
            if not len(gradient):
                log_p = SHARPNESS * lanes.log(mixture * scale) - lanes.log(total)
                log_likelihood = log_likelihood + count * log_p
                continue
            slope = SHARPNESS * (count - expected * _load(raised, s * _WIDTH)) / mixture
            for k in range(np.uintp(n_steps)):
                at = (s * n_functions + start[i] + steps[k]) * _WIDTH
                store(
                    by_lane, at, _load(by_lane, at) + slope * _load(phi, (i * n_steps + np.intp(k)) * _WIDTH)
                )
    for j in range(len(gradient)):
        gradient[j] += lanes.total(_load(by_lane, j * _WIDTH))
    return lanes.total(log_likelihood)
