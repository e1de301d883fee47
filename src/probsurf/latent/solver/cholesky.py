"""The multifrontal Cholesky factor L of a precision matrix, its solves, and its selected inverse.

Each node has a square block over its front: the lower triangle, column by column, as LAPACK has it. With the
node's own weights first, it keeps the panel [L₁₁⁻¹; G], where the gain G is L₂₁ L₁₁⁻¹.
"""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.solver.dissection import Nodes, Tree
from probsurf.runtime.blas import (
    LEFT,
    LOWER,
    NOT_UNIT,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    gemm,
    lauum,
    potrf,
    symm,
    syrk,
    trmm,
    trtri,
)
from probsurf.runtime.jit import compiled, inlined, subroutine
from probsurf.runtime.threads import run_all


@subroutine
def scatter(part: Array, part_step: int, places: Array, whole: Array, whole_step: int) -> None:
    """Add one lower triangle to the rows and columns `places` of another. A step is the distance between columns."""
    for a in range(len(places)):
        source, target, rows = part[a * part_step + a :], whole[places[a] * whole_step :], places[a:]
        for b in range(len(rows)):
            target[np.uint64(rows[b])] += source[b]  # an unsigned index needs no test for wrapping around


@subroutine
def gather(part: Array, part_step: int, places: Array, whole: Array, whole_step: int) -> None:
    """Copy the rows and columns `places` of one lower triangle into another."""
    for a in range(len(places)):
        target, source, rows = part[a * part_step + a :], whole[places[a] * whole_step :], places[a:]
        for b in range(len(rows)):
            target[b] = source[np.uint64(rows[b])]


@subroutine
def copy(source: Array, target: Array, n: int) -> None:
    """Copy `n` values. A slice's assignment would first test whether the two overlap."""
    for k in range(n):
        target[k] = source[k]


@subroutine
def longest(starts: Array) -> int:
    """Return the longest of the parts that some starts cut out. `np.diff` would take seconds to compile."""
    most = 0
    for k in range(1, len(starts)):
        most = max(most, starts[k] - starts[k - 1])
    return most


@inlined
def _shape(nodes: Nodes, node: int) -> tuple[int, int, Array, Array]:
    """Return the front's size, how many of it the node owns, the front, and the others' places in the parent's."""
    start, end, own = nodes.starts[node], nodes.starts[node + 1], nodes.n_own[node]
    return end - start, own, nodes.fronts[start:end], nodes.in_parent[start + own : end]


@compiled
def _eliminate(
    nodes: Nodes,
    first: int,
    last: int,
    at: Array,
    blocks: Array,
    panel_at: Array,
    panels: Array,
    prior: Array,
    dense: Array,
) -> float:
    """Factor a range of nodes, and return their part of log det L, or NaN if a pivot is not positive."""
    log_determinant, failed = 0.0, np.zeros(1, np.int32)
    for node in range(last - 1, first - 1, -1):
        size, own, front, _ = _shape(nodes, node)
        block, rest = blocks[at[node] :], size - own
        if nodes.axis[node] >= 0:
            for a in range(size):
                block[a * size + a : (a + 1) * size] = 0.0
            for child in nodes.children[node]:
                its_size, its_own, _, places = _shape(nodes, child)
                scatter(blocks[at[child] + its_own * (its_size + 1) :], its_size, places, block, size)
        if not own:
            continue
        for a in range(own):
            block[a * (size + 1)] += prior[front[a]]
        if node == 0:
            scatter(dense.ravel(), len(dense), np.arange(size - len(dense), size), block, size)
        potrf(LOWER, own, block, size, failed)
        if failed[0]:
            return np.nan
        for a in range(own):
            log_determinant += np.log(block[a * (size + 1)])
        trtri(LOWER, NOT_UNIT, own, block, size, failed)
        if rest:
            below = block[own:]
            trmm(RIGHT, LOWER, TRANSPOSED, NOT_UNIT, rest, own, 1.0, block, size, below, size)
            syrk(LOWER, PLAIN, rest, own, -1.0, below, size, 1.0, block[own * (size + 1) :], size)
            trmm(RIGHT, LOWER, PLAIN, NOT_UNIT, rest, own, 1.0, block, size, below, size)
        for a in range(own):
            block[a * size : a * size + a] = 0.0
        copy(block, panels[panel_at[node] :], size * own)
    return log_determinant


@compiled
def _invert(
    nodes: Nodes,
    first: int,
    last: int,
    at: Array,
    blocks: Array,
    panel_at: Array,
    panels: Array,
    diagonal: Array,
) -> None:
    """Fill a range of nodes' blocks with their fronts' covariance: Σ₂₁ = −Σ₂₂ G, and Σ₁₁ = L₁₁⁻ᵀ L₁₁⁻¹ − Gᵀ Σ₂₁."""
    failed = np.zeros(1, np.int32)
    for node in range(first, last):
        size, own, front, places = _shape(nodes, node)
        block, panel, rest = blocks[at[node] :], panels[panel_at[node] :], size - own
        outer = block[own * (size + 1) :]
        if node:
            parent = nodes.parent[node]
            gather(outer, size, places, blocks[at[parent] :], nodes.starts[parent + 1] - nodes.starts[parent])
        if not own:
            continue
        for a in range(own):
            copy(panel[a * size :], block[a * size :], own)
        lauum(LOWER, own, block, size, failed)
        if rest:
            symm(LEFT, LOWER, rest, own, -1.0, outer, size, panel[own:], size, 0.0, block[own:], size)
            gain, below = panel[own:], block[own:]
            gemm(TRANSPOSED, PLAIN, own, own, rest, -1.0, gain, size, below, size, 1.0, block, size)
        for a in range(own):
            diagonal[front[a]] = block[a * (size + 1)]


@compiled
def _forward(nodes: Nodes, panel_at: Array, panels: Array, x: Array) -> None:
    # A row-major (weights, columns) array is its transpose to BLAS, so the panels multiply from the right.
    n = x.shape[1]
    scratch = np.empty((longest(nodes.starts), n))
    for node in range(len(nodes.parent) - 1, -1, -1):
        size, own, front, _ = _shape(nodes, node)
        if own:
            owned, panel = x[front[0] :], panels[panel_at[node] :]
            gemm(PLAIN, TRANSPOSED, n, size, own, 1.0, owned, n, panel, size, 0.0, scratch, n)
            for a in range(size):
                for k in range(n):
                    x[front[a], k] = scratch[a, k] if a < own else x[front[a], k] - scratch[a, k]


@compiled
def _backward(nodes: Nodes, panel_at: Array, panels: Array, x: Array) -> None:
    n = x.shape[1]
    scratch = np.empty((longest(nodes.starts), n))
    for node in range(len(nodes.parent)):
        size, own, front, _ = _shape(nodes, node)
        if own:
            for a in range(size):
                for k in range(n):
                    scratch[a, k] = x[front[a], k] if a < own else -x[front[a], k]
            owned, panel = x[front[0] :], panels[panel_at[node] :]
            gemm(PLAIN, PLAIN, n, own, size, 1.0, scratch, n, panel, size, 0.0, owned, n)


@dataclass(frozen=True)
class Factor:
    """L, with L Lᵀ a precision matrix whose weights are in the order of their ranks."""

    tree: Tree
    panels: Array

    @classmethod
    def of(cls, tree: Tree, blocks: Array, prior: Array, dense: Array) -> tuple["Factor", float]:
        """Return the factor, and log det L.

        The matrix is the sum of the leaves' `blocks`, which are overwritten, the diagonal `prior`, and a matrix
        over the `dense` weights.
        """
        panels, log_determinant = np.empty(tree.panels[-1]), 0.0
        arrays = tree.blocks, blocks, tree.panels, panels, prior, dense
        for stage in tree.stages[::-1]:
            log_determinant += sum(run_all(lambda nodes: _eliminate(tree.nodes, *nodes, *arrays), stage))
            if not np.isfinite(log_determinant):
                raise np.linalg.LinAlgError("The weights' precision matrix is not positive definite.")
        return cls(tree, panels), log_determinant

    def invert(self, blocks: Array) -> Array:
        """Fill the leaves' and the root's `blocks` with their covariance, and return every weight's variance."""
        tree, diagonal = self.tree, np.empty(len(self.tree.rank))
        arrays = tree.blocks, blocks, tree.panels, self.panels, diagonal
        for stage in tree.stages:
            run_all(lambda nodes: _invert(tree.nodes, *nodes, *arrays), stage)
        return diagonal

    def dense_covariance(self, blocks: Array) -> Array:
        """Return the dense weights' covariance, from `blocks` that `invert` has filled."""
        size, n = self.tree.sizes[0], self.tree.n_dense
        upper = np.triu(
            blocks[self.tree.blocks[0] :][: size * size].reshape(size, size)[size - n :, size - n :]
        )
        return upper + upper.T - np.diag(upper.diagonal())

    def forward(self, columns: Array) -> Array:
        """Return L⁻¹ times ``(weights, k)`` columns, in place."""
        _forward(self.tree.nodes, self.tree.panels, self.panels, columns)
        return columns

    def backward(self, columns: Array) -> Array:
        """Return L⁻ᵀ times ``(weights, k)`` columns, in place. Of standard normal columns, that is a posterior draw."""
        _backward(self.tree.nodes, self.tree.panels, self.panels, columns)
        return columns

    def solve(self, columns: Array) -> Array:
        """Return the covariance times ``(weights, k)`` columns, in place."""
        return self.backward(self.forward(columns))
