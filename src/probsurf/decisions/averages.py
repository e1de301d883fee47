"""Weighted means over regions."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from probsurf.data.checks import Array, per_row, show
from probsurf.data.labels import distinct, positions
from probsurf.posterior import DrawBlock, DrawPosterior, Posterior

MAX_DRAWN = 1 << 28  # groups × classes × draws


class Average(DrawPosterior):
    """The posterior of weighted means, a row for each group. It has all that a `Posterior` has.

    Attributes
    ----------
    groups : ndarray
        The groups' labels, sorted; ``["all"]`` if none were given.
    extrapolated_share : ndarray
        How much of each group's weight is at extrapolated points. Above a half, the group is `extrapolated`.
    draws : ndarray of shape (n_draws, groups[, q])
        Joint draws, so that groups can be compared or ranked.
    """

    def __init__(self, posterior: Posterior, groups: Array, shares: sparse.csr_array, draws: Array) -> None:
        self.groups, self.draws, self.extrapolated_share = groups, draws, shares.T @ posterior.extrapolated
        by_group = np.moveaxis(draws, 0, -1)
        mean = shares.T @ posterior.mean
        super().__init__(
            posterior.view,
            self.extrapolated_share > 0.5,
            mean,
            lambda rows: by_group[rows].copy(),
            len(draws),
        )

    def columns(
        self, level: float = 0.95, exceed: Sequence[float] = (), trials: Any = None
    ) -> dict[str, Array]:
        """Return the columns of a `Posterior`, between ``group`` and ``extrapolated_share``."""
        return (
            {"group": self.groups}
            | super().columns(level, exceed, trials)
            | {"extrapolated_share": self.extrapolated_share}
        )


def read_groups(weights: Any, groups: Any, n_rows: int) -> tuple[Array, sparse.csr_array]:
    """Return the groups' labels, and each row's share of its group's weight, ``(rows, groups)``."""
    weights = per_row(1 if weights is None else weights, "weights", n_rows)
    labels, group = np.array(["all"]), np.zeros(n_rows, np.intp)
    if groups is not None:
        if (groups := np.asarray(groups)).shape != (n_rows,):
            raise ValueError(
                f"groups must have a label for each of the {n_rows} rows, not shape {groups.shape}."
            )
        labels = np.array(distinct(groups, "groups"))
        group = positions(groups, labels)
    totals = np.bincount(group, weights)
    if not totals.all():
        raise ValueError(
            f"weights are all zero in the group {show(labels[np.argmin(totals)])}, so it has no average."
        )
    return labels, sparse.csr_array(
        (weights / totals[group], group, np.arange(n_rows + 1)), (n_rows, len(labels))
    )


def average(
    posterior: Posterior, groups: Array, shares: sparse.csr_array, surfaces: Iterable[DrawBlock], n_draws: int
) -> Average:
    """Return the averages of joint draws."""
    shape = (n_draws, len(groups), *posterior.mean.shape[1:])
    if np.prod(shape, dtype=float) > MAX_DRAWN:
        raise ValueError(
            f"{len(groups):,} groups of {n_draws:,} draws are over the limit of {MAX_DRAWN:,} values. Lower n_draws."
        )
    totals = np.zeros(shape)
    for draws, rows, values in surfaces:
        present, group = np.unique(shares.indices[rows], return_inverse=True)
        block = sparse.csc_array(
            (shares.data[rows], group, np.arange(len(group) + 1)), (len(present), len(group))
        )
        by_point = np.moveaxis(values, 1, 0)
        sums = block @ by_point.reshape(len(group), -1)
        totals[draws, present] += np.moveaxis(sums.reshape(len(present), *by_point.shape[1:]), 0, 1)
    return Average(posterior, groups, shares, totals)
