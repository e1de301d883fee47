"""The design matrix Φ, as small dense matrices: one for each group of neighbouring rows, over the weights they use.

Neighbours use nearly the same weights, so BLAS on a few zeros beats loops that skip them.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.solver.cholesky import gather, longest, scatter
from probsurf.latent.solver.dissection import Nodes, Tree
from probsurf.runtime.blas import LEFT, LOWER, NOT_UNIT, PLAIN, TRANSPOSED, gemm, gemv, syrk, trmm
from probsurf.runtime.jit import compiled, inlined
from probsurf.runtime.threads import run_all

_GROUP_ROWS = 64  # and one more for each dense weight: enough to pay for moving the group's square matrix
_TASK_WORK = 4e6  # multiplications
_MOST_TASKS = 8


class Groups(NamedTuple):
    """The groups, leaf by leaf, as compiled code reads them. Each `*_starts` cuts the array that follows it."""

    leaf: Array
    row_starts: Array
    rows: Array
    used_starts: Array
    used: Array  # places in the leaf's front, ascending
    value_starts: Array
    values: Array  # row by row


@compiled
def _group(nodes: Nodes, leaves: Array, ranks: Array, n_weights: int, n_dense: int) -> tuple[Array, ...]:
    """Return the groups' leaves, rows and used places, and each entry's column in its group, or −1."""
    ends = np.cumsum(np.bincount(leaves, minlength=len(nodes.parent)))
    rows = np.empty(len(leaves), np.int64)
    for i in range(len(leaves) - 1, -1, -1):
        ends[leaves[i]] -= 1
        rows[ends[leaves[i]]] = i
    leaf, row_starts, used_starts, used = [0][:0], [0], [0], [0][:0]
    last_user, column = np.full(n_weights, -1, np.int32), np.full(n_weights, -1, np.int32)
    columns = np.empty(ranks.shape, np.int32)
    for node in range(len(ends)):
        first, count = ends[node], (ends[node + 1] if node + 1 < len(ends) else len(rows)) - ends[node]
        front = nodes.fronts[nodes.starts[node] : nodes.starts[node + 1]]
        n_groups = -(-count // (_GROUP_ROWS + n_dense))
        for g in range(n_groups):
            members = rows[row_starts[-1] : first + count * (g + 1) // n_groups]
            for i in members:
                for rank in ranks[i]:
                    if rank >= 0:
                        last_user[rank], column[rank] = len(leaf), -1
            for place in range(len(front)):
                if last_user[front[place]] == len(leaf) or place >= len(front) - n_dense:
                    column[front[place]] = len(used) - used_starts[-1]
                    used.append(place)
            for i in members:
                for k in range(ranks.shape[1]):
                    columns[i, k] = column[ranks[i, k]] if ranks[i, k] >= 0 else -1
            leaf.append(node)
            row_starts.append(row_starts[-1] + len(members))
            used_starts.append(len(used))
    return np.array(leaf), np.array(row_starts), rows, np.array(used_starts), np.array(used), columns


@inlined
def _unpack(groups: Groups, g: int) -> tuple[Array, Array, Array]:
    rows = groups.rows[groups.row_starts[g] : groups.row_starts[g + 1]]
    used = groups.used[groups.used_starts[g] : groups.used_starts[g + 1]]
    values = groups.values[groups.value_starts[g] : groups.value_starts[g + 1]]
    return rows, used, values.reshape(len(rows), len(used))


@compiled
def _fill(groups: Groups, first: int, last: int, columns: Array, sparse: Array, dense: Array) -> None:
    for g in range(first, last):
        rows, used, matrix = _unpack(groups, g)
        for r, i in enumerate(rows):
            row, tail = matrix[r], matrix[r, len(used) - dense.shape[1] :]
            row[:] = 0.0
            for k in range(columns.shape[1]):
                if columns[i, k] >= 0:
                    row[columns[i, k]] = sparse[i, k]
            for k in range(dense.shape[1]):
                tail[k] = dense[i, k]


@inlined
def _scratch(groups: Groups) -> tuple[Array, Array]:
    return np.empty(longest(groups.value_starts)), np.empty(longest(groups.used_starts) ** 2)


@compiled
def _add_grams(
    groups: Groups, first: int, last: int, sizes: Array, at: Array, blocks: Array, weights: Array
) -> None:
    scaled, square = _scratch(groups)
    for g in range(first, last):
        rows, used, matrix = _unpack(groups, g)
        n, leaf = len(used), groups.leaf[g]
        for r, i in enumerate(rows):
            root, source, target = np.sqrt(weights[i]), matrix[r], scaled[r * n :]
            for a in range(n):
                target[a] = root * source[a]
        if n == sizes[leaf]:
            syrk(LOWER, PLAIN, n, len(rows), 1.0, scaled, n, 1.0, blocks[at[leaf] :], n)
        else:
            syrk(LOWER, PLAIN, n, len(rows), 1.0, scaled, n, 0.0, square, n)
            scatter(square, n, used, blocks[at[leaf] :], sizes[leaf])


@compiled
def _quadratic_forms(
    groups: Groups, first: int, last: int, sizes: Array, at: Array, blocks: Array, out: Array
) -> None:
    # φᵀΣφ is twice φᵀTφ, where T is Σ's lower triangle with half its diagonal: half the work of a full product.
    product, square = _scratch(groups)
    for g in range(first, last):
        rows, used, matrix = _unpack(groups, g)
        n, leaf, flat = len(used), groups.leaf[g], matrix.ravel()
        gather(square, n, used, blocks[at[leaf] :], sizes[leaf])
        for a in range(n):
            square[a * (n + 1)] /= 2
        for a in range(len(flat)):
            product[a] = flat[a]
        trmm(LEFT, LOWER, PLAIN, NOT_UNIT, n, len(rows), 2.0, square, n, product, n)
        for r, i in enumerate(rows):
            out[i] = np.dot(matrix[r], product[r * n : (r + 1) * n])


@compiled
def _multiply(
    groups: Groups, first: int, last: int, nodes: Nodes, by_weight: Array, by_row: Array, transposed: bool
) -> None:
    """Set by_row to Φ · by_weight, or else add Φᵀ · by_row to by_weight."""
    k = by_weight.shape[1]
    left, right = np.empty((longest(groups.row_starts), k)), np.empty((longest(groups.used_starts), k))
    for g in range(first, last):
        rows, used, matrix = _unpack(groups, g)
        n, front = len(used), nodes.fronts[nodes.starts[groups.leaf[g]] :]
        if transposed:
            for r, i in enumerate(rows):
                for c in range(k):
                    left[r, c] = by_row[i, c]
            if k == 1:  # a matrix product would spend most of its time packing the matrix
                gemv(PLAIN, n, len(rows), 1.0, matrix, n, left, 1, 0.0, right, 1)
            else:
                gemm(PLAIN, TRANSPOSED, k, n, len(rows), 1.0, left, k, matrix, n, 0.0, right, k)
            for a, place in enumerate(used):
                for c in range(k):
                    by_weight[front[place], c] += right[a, c]
        else:
            for a, place in enumerate(used):
                for c in range(k):
                    right[a, c] = by_weight[front[place], c]
            if k == 1:
                gemv(TRANSPOSED, n, len(rows), 1.0, matrix, n, right, 1, 0.0, left, 1)
            else:
                gemm(PLAIN, PLAIN, k, len(rows), n, 1.0, right, k, matrix, n, 0.0, left, k)
            for r, i in enumerate(rows):
                for c in range(k):
                    by_row[i, c] = left[r, c]


@compiled
def sparse_product(indices: Array, values: Array, columns: Array) -> Array:
    """Return each row's sum of its values times the rows `indices` of `columns`. A negative index adds nothing."""
    out = np.zeros((len(values), columns.shape[1]))
    for i in range(len(values)):
        target = out[i]
        for k in range(values.shape[1]):
            if indices[i, k] >= 0:
                value, source = values[i, k], columns[indices[i, k]]
                for c in range(len(source)):
                    target[c] += value * source[c]
    return out


@dataclass(frozen=True)
class Design:
    """Φ. `strays` marks the sparse entries that it leaves out, because their weight is not in their leaf's front."""

    tree: Tree
    groups: Groups
    strays: Array

    @classmethod
    def of(cls, tree: Tree, points: Array, ranks: Array, sparse: Array, dense: Array) -> "Design":
        """Return Φ from each row's `sparse` values at the weights `ranks`, or −1 for none, and its `dense` values."""
        leaf, row_starts, rows, used_starts, used, columns = _group(
            tree.nodes, tree.leaves_of(points), ranks, len(tree.rank), tree.n_dense
        )
        value_starts = np.concatenate(([0], np.cumsum(np.diff(row_starts) * np.diff(used_starts))))
        groups = Groups(leaf, row_starts, rows, used_starts, used, value_starts, np.empty(value_starts[-1]))
        design = cls(tree, groups, (columns < 0) & (ranks >= 0))
        run_all(lambda task: _fill(groups, *task, columns, sparse, dense), design._tasks)
        return design

    @cached_property
    def _work(self) -> Array:
        return np.cumsum(np.diff(self.groups.value_starts) * np.diff(self.groups.used_starts))

    @cached_property
    def _tasks(self) -> list[tuple[int, int]]:
        """Ranges of groups with about equal work. They share no leaf, unless there is only one."""
        leaf, n = self.groups.leaf, int(np.clip(self._work[-1] / _TASK_WORK, 1, _MOST_TASKS))
        starts = np.searchsorted(self._work, self._work[-1] * np.arange(n) / n, side="right")
        if len(self.tree.sizes) > 1:
            starts = np.searchsorted(leaf, leaf[starts])
        edges = sorted({*starts.tolist(), len(leaf)})
        return list(pairwise(edges))

    def gram(self, weights: Array, blocks: Array) -> Array:
        """Set the leaves' `blocks` to their parts of ΦᵀWΦ, and return them."""
        tree = self.tree

        def add(task: tuple[int, int], target: Array) -> Array:
            _add_grams(self.groups, *task, tree.sizes, tree.blocks, target, weights)
            return target

        if len(tree.sizes) == 1:
            blocks[:] = sum(run_all(lambda task: add(task, np.zeros(len(blocks))), self._tasks))
        else:
            blocks[: tree.n_leaf_values] = 0
            run_all(lambda task: add(task, blocks), self._tasks)
        return blocks

    def variances(self, blocks: Array) -> Array:
        """Return φᵀΣφ for each row, from the leaves' `blocks` of Σ."""
        tree, out = self.tree, np.empty(len(self.groups.rows))
        run_all(
            lambda task: _quadratic_forms(self.groups, *task, tree.sizes, tree.blocks, blocks, out),
            self._tasks,
        )
        return out

    @cached_property
    def _product_tasks(self) -> list[tuple[int, int]]:
        """A product with a few columns is bound by memory, and small beside a Gram matrix."""
        return self._tasks if len(self.groups.values) > 500_000 else [(0, len(self.groups.leaf))]

    def times(self, by_weight: Array) -> Array:
        """Return Φ times ``(weights, k)`` columns."""
        out = np.empty((len(self.groups.rows), by_weight.shape[1]))
        run_all(
            lambda task: _multiply(self.groups, *task, self.tree.nodes, by_weight, out, False),
            self._product_tasks,
        )
        return out

    def transposed_times(self, by_row: Array) -> Array:
        """Return Φᵀ times ``(rows, k)`` columns."""

        def part(task: tuple[int, int]) -> Array:
            out = np.zeros((len(self.tree.rank), by_row.shape[1]))
            _multiply(self.groups, *task, self.tree.nodes, out, by_row, True)
            return out

        first, *others = run_all(part, self._product_tasks)
        return sum(others, first)
