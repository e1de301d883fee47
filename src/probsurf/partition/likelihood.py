"""The log likelihood of the coefficients, and its gradient. Its cost does not depend on the trials."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from probsurf.data.checks import Array
from probsurf.partition.bases import Design, TensorBasis
from probsurf.partition.chain import Target
from probsurf.partition.packets import Packets, evaluate_packets
from probsurf.runtime import lanes
from probsurf.runtime.jit import compiled
from probsurf.runtime.lanes import store

PAD = 8  # the last axis is read in whole registers, so flat coefficients need this much room after them
_load = lanes.loader(PAD)
_FEW_TRIALS = 2  # at a location: up to this many, the coarsest cells leave trajectories accurate
_NODES = (np.polynomial.legendre.leggauss(4)[0] + 1) / 2


class Terms(NamedTuple):
    """The terms count · log Σ_j a_js φ_j(x), one for each location and class with a count.

    Coefficients are flat, class by class. φ is `outer` at the `steps` from `start`, times `inner` along the
    last axis.
    """

    count: Array  # type: ignore[assignment]
    start: Array
    steps: Array
    outer: Array
    inner: Array

    @classmethod
    def at(cls, design: Design, label: Array, count: Array) -> "Terms":
        """Return a term for each row of the design."""
        start, steps, outer = design.expanded(-1)
        inner = np.pad(design.values[-1], [(0, 0), (0, -design.values[-1].shape[1] % PAD)])
        return cls(count, start + label * design.n_functions, steps, outer, inner)

    @property
    def cost(self) -> float:
        """Rough nanoseconds for the gradient."""
        return len(self.count) * (12 + 1.2 * self.outer.shape[1] * self.inner.shape[1] / PAD)


Likelihood = Terms | Packets


def exact_terms(target: Target) -> Likelihood:
    """Return the likelihood."""
    if target.basis.is_sharp:
        return Packets.of(target.design, target.data.counts)
    rows, label = np.nonzero(target.data.counts)
    return Terms.at(target.design.take(rows), label, target.data.counts[rows, label])


def pooled_terms(target: Target) -> Terms | None:
    """Return a cheaper, nearly equal likelihood, or None if little would be saved.

    log p is smooth within a small cell, so it is interpolated from a few Gauss nodes, and the counts move onto
    those nodes with the interpolation's weights.
    """
    basis, data = target.basis, target.data
    if not isinstance(basis, TensorBasis) or basis.is_sharp:
        return None
    # Against the posterior's width, the error grows as √(Σm² / Σm) and falls as the fourth power of a cell's side.
    refinement = int(np.ceil((data.trials @ data.trials / data.trials.sum() / _FEW_TRIALS) ** (1 / 8)))
    cells = refinement * np.array([max(1, n * -(-k // 2)) for n, k in map(basis.pieces, basis.degrees)])
    if 3 * np.prod(_NODES.size * cells, dtype=float) * data.counts.shape[1] > np.count_nonzero(data.counts):
        return None
    places = np.clip(data.points, 0, 1) * cells
    cell = np.minimum(places.astype(np.intp), cells - 1)
    weights = [np.vander(t, _NODES.size) @ np.linalg.inv(np.vander(_NODES)) for t in (places - cell).T]
    counts = Design(cell * _NODES.size, weights, tuple(_NODES.size * cells)).shares(data.counts)
    axes = [(np.arange(n)[:, None] + _NODES).ravel() / n for n in cells]
    rows, label = np.nonzero(counts)
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(cells))[rows]
    return Terms.at(basis.design(nodes, nodes), label, counts[rows, label])


def evaluate(likelihood: Likelihood, coefficients: Array, gradient: Array) -> float:
    """Add the gradient to `gradient` or, if that is empty, return the log likelihood. For compiled code."""
    raise NotImplementedError


@overload(evaluate, strict=False)
def _by_kind(likelihood: Any, coefficients: Any, gradient: Any) -> Any:
    # Chosen by type, so that a sampler is compiled with the one likelihood that it uses.
    chosen = evaluate_packets if likelihood.instance_class is Packets else _evaluate_terms
    return lambda likelihood, coefficients, gradient: chosen(likelihood, coefficients, gradient)


@compiled
def _evaluate_terms(terms: Terms, coefficients: Array, gradient: Array) -> float:
    count, start, steps, outer, inner = terms
    log_likelihood = 0.0
    for i in range(np.uintp(len(count))):
        p = 1e-300
        for chunk in range(0, inner.shape[1], PAD):
            at = start[i] + chunk
            mixed = _load(coefficients, at) * outer[i, 0]
            for k in range(np.uintp(1), np.uintp(len(steps))):
                mixed = mixed + _load(coefficients, at + steps[k]) * outer[i, k]
            p += lanes.total(mixed * _load(inner, np.intp(i) * inner.shape[1] + chunk))
        if not len(gradient):
            log_likelihood += count[i] * np.log(p)
            continue
        for chunk in range(0, inner.shape[1], PAD):
            pull = _load(inner, np.intp(i) * inner.shape[1] + chunk) * (count[i] / p)
            for k in range(np.uintp(len(steps))):
                at = start[i] + chunk + steps[k]
                store(gradient, at, _load(gradient, at) + pull * outer[i, k])
    return log_likelihood
