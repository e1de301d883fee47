"""Weighted means over regions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from probsurf.data.checks import Array, per_row, show
from probsurf.data.labels import coded
from probsurf.decisions.estimates import Estimates
from probsurf.posterior import DrawBlock, Posterior


class Average(Estimates):
    """The `Estimates` of weighted means, one for each group."""

    @property
    def groups(self) -> Array:
        """The groups' labels, sorted; ``["all"]`` if none were given."""
        return self.names


def shares_of(weights: Array, group: Array, n_groups: int) -> sparse.csr_array:
    """Return each row's share of its group's weight, ``(rows, groups)``."""
    shares = weights / np.bincount(group, weights)[group]
    return sparse.csr_array((shares, group, np.arange(len(group) + 1)), (len(group), n_groups))


def read_groups(weights: Any, groups: Any, n_rows: int) -> tuple[Array, sparse.csr_array]:
    """Return the groups' labels, and each row's share of its group's weight, ``(rows, groups)``."""
    weights = per_row(1 if weights is None else weights, "weights", n_rows)
    labels, group = np.array(["all"]), np.zeros(n_rows, np.intp)
    if groups is not None:
        labels, group = coded(groups, "groups", n_rows)
    totals = np.bincount(group, weights)
    if not totals.all():
        raise ValueError(
            f"weights are all zero in the group {show(labels[np.argmin(totals)])}, so it has no average."
        )
    return labels, shares_of(weights, group, len(labels))


def average(
    posterior: Posterior, groups: Array, shares: sparse.csr_array, surfaces: Iterable[DrawBlock], n_draws: int
) -> Average:
    """Return the averages of joint draws."""
    totals = np.zeros((n_draws, len(groups), *posterior.mean.shape[1:]))
    for draws, rows, values in surfaces:
        present, group = np.unique(shares.indices[rows], return_inverse=True)
        block = sparse.csc_array(
            (shares.data[rows], group, np.arange(len(group) + 1)), (len(present), len(group))
        )
        by_point = np.moveaxis(values, 1, 0)
        sums = block @ by_point.reshape(len(group), -1)
        totals[draws, present] += np.moveaxis(sums.reshape(len(present), *by_point.shape[1:]), 0, 1)
    return Average(
        posterior.view, "group", groups, shares.T @ posterior.mean, totals, shares.T @ posterior.extrapolated
    )
