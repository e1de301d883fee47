"""All the terms' weights in one numbering, and their features as one design matrix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.rows import Rows
from probsurf.latent.solver.design import Design
from probsurf.latent.solver.dissection import UNBOUNDED, Tree
from probsurf.latent.terms import Effects, Features, Multilevel, Polynomials, Term, Usage
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums import Placement

_MANY_LEVELS = 100  # more than this in every front would cost more than a field's own splines there
# A factor may take this many multiplications for each row: twice what a field with a weight for each row takes.
_WORK_PER_ROW, _LEAST_WORK, _MOST_WORK = 4e5, 2e9, 1.5e11
_MOST_VALUES = 2e8  # in the factors and the leaves' blocks of all the classes: 1.6 GB
_THINNING = 0.7  # of a term's weights are kept at each try; that about halves the work
_ROOMY = 0.1  # of the budget; twice the weights then still fit
_TASK_POINTS = 4096  # enough to pay for handing them to a thread
_KEPT_VALUES = 2e6  # a term's features beyond this many are kept in the design matrix alone

Reusable = dict[int, tuple[object, Features]]


@dataclass(frozen=True)
class Numbering:
    """The order of the weights of terms with these `sizes`. It follows from the sparse weights' boxes, `supports`."""

    supports: Array
    sizes: tuple[int, ...]
    is_sparse: tuple[bool, ...]

    @classmethod
    def of(cls, terms: Sequence[Term], supports: Array) -> "Numbering":
        """Return the numbering of the terms' weights."""
        return cls(supports, tuple(term.n_weights for term in terms), tuple(term.is_sparse for term in terms))

    @cached_property
    def tree(self) -> Tree:
        """The solver's tree."""
        return Tree.of(self.supports, sum(self.sizes) - self.supports.shape[2])

    @cached_property
    def places(self) -> list[Array | slice]:
        """Where each term's weights are among the solver's. A dense term's are side by side."""
        places: list[Array | slice] = []
        ends = {True: 0, False: self.supports.shape[2]}
        for size, is_sparse in zip(self.sizes, self.is_sparse, strict=True):
            given = slice(ends[is_sparse], ends[is_sparse] + size)
            places.append(self.tree.rank[given] if is_sparse else given)
            ends[is_sparse] += size
        return places

    def among_dense(self, k: int) -> tuple[slice, slice]:
        """Return the k-th term's block of a matrix over the dense weights."""
        place, first = self.places[k], self.supports.shape[2]
        assert isinstance(place, slice)
        return (slice(place.start - first, place.stop - first),) * 2

    def stacked(self, features: Sequence[Features]) -> tuple[Array, Array, Array]:
        """Return the sparse entries' ranks, or −1, and their values, and the dense features."""
        n = len(features[0].values)
        ranks, sparse, dense = [np.empty((n, 0), np.int32)], [np.empty((n, 0))], []
        for each, place in zip(features, self.places, strict=True):
            if each.indices is None:
                dense.append(each.values)
            elif isinstance(place, np.ndarray) and len(place):
                ranks.append(np.append(-1, place).astype(np.int32).take(each.indices + 1, mode="clip"))
                sparse.append(each.values)
        return _side_by_side(ranks), _side_by_side(sparse), _side_by_side(dense)


def _side_by_side(parts: list[Array]) -> Array:
    filled = [part for part in parts if part.shape[1]] or parts
    return filled[0] if len(filled) == 1 else np.hstack(filled)


def sparse_axes(terms: Sequence[Term]) -> list[int]:
    """Return the axes along which the tree may cut."""
    return sorted({int(axis) for term in terms if term.is_sparse for axis in term.axes})


def _supports(terms: Sequence[Term], features: Sequence[Features], rows: Rows) -> Array:
    """Return the box of each sparse weight.

    A level of a large category is confined to the box of its rows, so that districts inside a map stay local.
    """
    axes = sparse_axes(terms)
    boxes = [np.empty((2, len(axes), 0))]
    for term, each in zip(terms, features, strict=True):
        if each.indices is None:
            continue
        box = np.empty((2, len(axes), term.n_weights))
        box[0], box[1] = -UNBOUNDED, UNBOUNDED
        if (
            isinstance(term, Effects)
            and term.n_weights > _MANY_LEVELS
            and rows.share == 1
            and len(axes) > len(term.axes)
        ):
            box[0], box[1], kept = UNBOUNDED, -UNBOUNDED, each.indices[:, 0] >= 0
            for k, axis in enumerate(axes):
                np.minimum.at(box[0, k], each.indices[kept, 0], rows.points[kept, axis])
                np.maximum.at(box[1, k], each.indices[kept, 0], np.nextafter(rows.points[kept, axis], np.inf))
        box[:, np.searchsorted(axes, term.axes)] = term.basis.supports
        boxes.append(box)
    return np.concatenate(boxes, axis=2)


def features_of(term: Term, points: Array, placement: Placement) -> Features:
    """Return a term's features at many points, on all threads."""
    if len(points) < 2 * _TASK_POINTS:
        return term.features(points, placement)
    parts = run_all(lambda rows: term.features(points[rows], placement), blocks(len(points), _TASK_POINTS))
    return Features(
        np.concatenate([each.values for each in parts]),
        np.concatenate([each.left_out for each in parts]),
        np.concatenate([each.indices for each in parts if each.indices is not None])
        if term.is_sparse
        else None,
    )


@dataclass(frozen=True)
class Basis:
    """The `features` at some rows of terms with these `bases`, their `numbering`, and their `design` matrix."""

    rows: Rows
    bases: tuple[object, ...]
    features: tuple[Features, ...]
    numbering: Numbering
    design: Design

    def has(self, term: Term) -> bool:
        """Say whether a term's basis is one of these."""
        return any(term.basis is each for each in self.bases)

    def is_for(self, terms: Sequence[Term]) -> bool:
        """Say whether these are the terms' bases, in their order."""
        return list(map(id, self.bases)) == [id(term.basis) for term in terms]

    def reusable(self, rows: Rows) -> Reusable:
        """Return the features that need not be found again at some rows. Each keeps its basis alive, and so its id."""
        pairs = zip(self.bases, self.features, strict=True) if rows is self.rows else ()
        return {id(basis): (basis, features) for basis, features in pairs if len(features.values)}


def _limited(term: Term, most_weights: float, usage: Usage) -> Term:
    assert isinstance(term, Effects | Multilevel | Polynomials)
    return replace(term, most_weights=int(most_weights)).rebuilt(usage)


def _costliest(numbering: Numbering) -> int:
    """Return the sparse term that has the most weights in the root, where each costs the most."""
    first_of_root = len(numbering.tree.rank) - numbering.tree.sizes[0]
    in_root = [
        np.sum(place >= first_of_root) + 0.01 * len(place) if isinstance(place, np.ndarray) else -1
        for place in numbering.places
    ]
    return int(np.argmax(in_root))


def _load(tree: Tree, rows: Rows) -> float:
    """Return the share of the solver's budget, of work or of memory, that a tree takes."""
    n_classes = len(rows.successes)
    most_work = np.clip(_WORK_PER_ROW * len(rows), _LEAST_WORK, _MOST_WORK) / np.sqrt(n_classes)
    n_values = (tree.panels[-1] + tree.n_leaf_values) * n_classes
    return float(max(tree.work / (most_work + tree.n_dense**3), n_values / _MOST_VALUES))


def build(
    terms: Sequence[Term], usage: Usage, placement: Placement, known: Reusable
) -> tuple[list[Term], Basis]:
    """Return the terms, thinned until the solver can afford them, and their basis. `known` features are reused.

    A term that was thinned before grows back if there is now room, as when another has shrunk.
    """
    rows, terms, may_grow = usage.rows, list(terms), True
    while True:
        features = [
            known[id(term.basis)][1] if id(term.basis) in known else features_of(term, rows.points, placement)
            for term in terms
        ]
        numbering = Numbering.of(terms, _supports(terms, features, rows))
        load = _load(tree := numbering.tree, rows)
        limits = [getattr(term, "most_weights", np.inf) for term in terms]
        thinned = [k for k, most in enumerate(limits) if most < 2 * numbering.sizes[k]]
        if load >= 1 and numbering.supports.shape[2] >= _MANY_LEVELS:
            k, may_grow = _costliest(numbering), False
            terms[k] = _limited(terms[k], _THINNING * numbering.sizes[k], usage)
        elif may_grow and thinned and load < _ROOMY:
            for k in thinned:
                terms[k] = _limited(terms[k], 2 * limits[k] + 1, usage)
        else:
            break
    design = Design.of(tree, rows.points[:, sparse_axes(terms)], *numbering.stacked(features))
    features = [
        each if each.values.size < _KEPT_VALUES else Features(np.empty((0, 0)), each.left_out)
        for each in features
    ]
    return terms, Basis(rows, tuple(term.basis for term in terms), tuple(features), numbering, design)
