"""The posterior over the shapes of a decision boundary."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.partition.bases import TensorBasis, bernstein
from probsurf.partition.certify import count_curves
from probsurf.runtime.threads import blocks, run_all


class Shape(NamedTuple):
    """A boundary's closed `loops`, its `arcs` from edge to edge, and the `regions`, of both classes, between."""

    regions: int
    loops: int
    arcs: int


@dataclass(frozen=True)
class Topology:
    """Each draw's numbers of `loops`, `arcs` and `regions`, which are −1 where it is not `certified`."""

    loops: Array
    arcs: Array

    @property
    def certified(self) -> Array:
        """Which draws' numbers are proven."""
        return self.loops >= 0

    @property
    def regions(self) -> Array:
        """How many pieces each draw's boundary cuts the window into."""
        return np.where(self.certified, self.loops + self.arcs + 1, -1)

    @property
    def uncertified(self) -> float:
        """The share of draws that are not certified. With `probabilities` it sums to 1."""
        return float(np.mean(~self.certified))

    @property
    def probabilities(self) -> dict[Shape, float]:
        """The posterior probability of each shape, most probable first."""
        rows = np.column_stack([self.regions, self.loops, self.arcs])[self.certified].tolist()
        return {shape: n / len(self.loops) for shape, n in Counter(Shape(*row) for row in rows).most_common()}

    @property
    def most_probable(self) -> Shape | None:
        """The most probable shape, or None if no draw is certified."""
        return next(iter(self.probabilities), None)

    def __repr__(self) -> str:
        lines = [f"{p:7.1%}  {shape}" for shape, p in list(self.probabilities.items())[:5]]
        return "\n".join(
            [f"Topology of {len(self.loops):,} draws", *lines, f"{self.uncertified:7.1%}  uncertified"]
        )


def _restriction(degree: int, low: float, high: float) -> Array:
    """Return the matrix from Bernstein coefficients on [0, 1] to those on [low, high], by blossoming."""
    ends = np.array([low, high])
    return np.array(
        [np.convolve(bernstein(ends, degree - k)[0], bernstein(ends, k)[1]) for k in range(degree + 1)]
    )


def _extraction(basis: TensorBasis, degree: int, low: float, high: float) -> Array:
    """Return the Bernstein coefficients of each function on each piece of an interval: (pieces, n, functions)."""
    n, k = basis.pieces(degree)
    if degree == 0:  # a constant input; patches must be square
        return np.ones((1, 1 + max(1, basis.pieces(max(basis.degrees))[1]), 1))
    if basis.kind == "bernstein":
        return _restriction(degree, low, high)[None]
    knots = np.linspace(0, 1, n + 1)
    cuts = np.r_[low, knots[(knots > low + 1e-12) & (knots < high - 1e-12)], high]
    places = np.linspace(cuts[:-1], cuts[1:], k + 1).T.reshape(-1, 1)
    values = TensorBasis(basis.kind, (degree,)).design(places, places).matrix() @ np.eye(degree + 1)
    return np.linalg.solve(bernstein(np.linspace(0, 1, k + 1), k), values.reshape(-1, k + 1, degree + 1))


def topology(basis: TensorBasis, coefficients: Array, level: float, window: Array) -> Topology:
    """Return the topology of {p = level} in a `window` of the unit square, for ``(draws, functions, 2)``."""
    down, across = (
        _extraction(basis, degree, *ends) for degree, ends in zip(basis.degrees, window, strict=True)
    )

    def count(rows: slice) -> Array:
        other, positive = np.moveaxis(coefficients[rows].astype(float), -1, 0)
        f = (positive / (positive + other) - level).reshape(-1, down.shape[2], across.shape[2])
        patches = down.reshape(-1, down.shape[2]) @ f @ across.reshape(-1, across.shape[2]).T
        patches = patches.reshape(len(f), *down.shape[:2], *across.shape[:2]).transpose(0, 1, 3, 2, 4)
        return count_curves(np.ascontiguousarray(patches))

    return Topology(*np.concatenate(run_all(count, blocks(len(coefficients), 100), "Certifying")).T)
