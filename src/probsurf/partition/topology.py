"""The posterior over the shapes of a decision boundary."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.partition.bases import TensorBasis, bernstein
from probsurf.partition.certify import Curves, certified_curves
from probsurf.partition.support import Tally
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

    @classmethod
    def joined(cls, parts: list["Topology"]) -> "Topology":
        """Return the topology of several sets of draws together."""
        return cls(
            np.concatenate([part.loops for part in parts]), np.concatenate([part.arcs for part in parts])
        )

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

    def to_columns(self) -> dict[str, Array]:
        """Return a table of the shapes' `probabilities`."""
        found = self.probabilities
        shapes = np.array(list(found), int).reshape(-1, len(Shape._fields))
        return dict(zip(Shape._fields, shapes.T, strict=True)) | {
            "probability": np.array(list(found.values()))
        }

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


def _cuts(basis: TensorBasis, degree: int, low: float, high: float) -> Array:
    """Return the ends of an interval, and the knots between them."""
    knots = np.linspace(0, 1, basis.pieces(degree)[0] + 1)
    return np.r_[low, knots[(knots > low + 1e-12) & (knots < high - 1e-12)], high]


def _extraction(basis: TensorBasis, degree: int, cuts: Array) -> Array:
    """Return the Bernstein coefficients of each function on each piece of an interval: (pieces, n, functions)."""
    k = basis.pieces(degree)[1]
    if degree == 0:  # a constant input; patches must be square
        return np.ones((1, 1 + max(1, basis.pieces(max(basis.degrees))[1]), 1))
    if basis.kind == "bernstein":
        return _restriction(degree, *cuts)[None]
    places = np.linspace(cuts[:-1], cuts[1:], k + 1).T.reshape(-1, 1)
    values = TensorBasis(basis.kind, (degree,)).design(places, places).matrix() @ np.eye(degree + 1)
    return np.linalg.solve(bernstein(np.linspace(0, 1, k + 1), k), values.reshape(-1, k + 1, degree + 1))


def topology(
    basis: TensorBasis,
    coefficients: Array,
    level: float,
    window: Array,
    data: Locations | None = None,
    mixtures: Array | None = None,
) -> Topology:
    """Return the topology of {p = level} in a `window` of the unit square.

    `coefficients` is ``(draws, functions, 2)``, and the second class is the one whose probability is p. With
    `data`, whose classes are in that order too, only the regions that they support count. `mixtures` has each draw's
    value of Σ a φ at which p is `level`, where the two differ.
    """
    cuts = [_cuts(basis, degree, *ends) for degree, ends in zip(basis.degrees, window, strict=True)]
    down, across = (
        _extraction(basis, degree, each) for degree, each in zip(basis.degrees, cuts, strict=True)
    )
    tally = None if data is None else Tally.of(data.points, data.counts, level, cuts)
    levels = np.full(len(coefficients), level) if mixtures is None else mixtures

    def count(rows: slice) -> list[tuple[int, int]]:
        other, positive = np.moveaxis(coefficients[rows].astype(float), -1, 0)
        f = positive / (positive + other) - levels[rows, None]
        f = f.reshape(-1, down.shape[2], across.shape[2])
        patches = down.reshape(-1, down.shape[2]) @ f @ across.reshape(-1, across.shape[2]).T
        patches = patches.reshape(len(f), *down.shape[:2], *across.shape[:2]).transpose(0, 1, 3, 2, 4)
        return list(
            map(loops_and_arcs, certified_curves(np.ascontiguousarray(patches), tally.depth if tally else 0))
        )

    def loops_and_arcs(curves: Curves | None) -> tuple[int, int]:
        if curves is None:
            return -1, -1
        is_arc = curves.is_arc[tally.supported(curves)] if tally else curves.is_arc
        return len(is_arc) - (n_arcs := int(np.count_nonzero(is_arc))), n_arcs

    return Topology(*np.concatenate(run_all(count, blocks(len(coefficients), 100), "Certifying")).T)
