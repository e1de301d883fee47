"""Kernel sums by whichever algorithm should be fastest, within one error bound."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from probsurf.data.boxes import contains
from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.sums import grid
from probsurf.sums.dense import squared_distances
from probsurf.sums.kernels import GAUSSIAN, AnyKernel, Kernel
from probsurf.sums.lattice import STENCIL, Lattice
from probsurf.sums.pairs import LEAF
from probsurf.sums.request import Request
from probsurf.sums.sources import Outline, Sources

ALGORITHMS = ("auto", "exact", "tree", "grid", "product")
_TRIVIAL = 100_000  # pairs: so few that planning would take longer than summing them
_SMALL = 1.5e6  # nanoseconds: no grid or product repays its set-up below this
_MOST_REFINEMENT = (
    4  # of a grid's density, for queries that miss their bound; then they are summed pair by pair
)
_QUERY_MARGIN = 0.125  # of the sources' region: how far outside it a grid covers new queries
# Shares of a grid's tolerance: for interpolation, and for cutting off the kernel's tail.
_INTERPOLATION_SHARE, TAIL_SHARE = 0.9, 0.05


@dataclass(frozen=True)
class Tolerance:
    """The error allowed to a grid and to skipped tiles, as a share of a query's sums plus its floor."""

    grid: float
    tree: float


EXACT = Tolerance(0, 1e-13)
FINE = Tolerance(5e-6, 1e-10)
COARSE = Tolerance(1e-2, 3e-2)  # enough to compare length scales: the errors are far below their bound


@dataclass(frozen=True)
class Own:
    """For queries that are sources and leave themselves out: their numbers and their columns."""

    index: Array
    columns: Array


def _profile_cost(kernel: Kernel) -> float:
    """Return the nanoseconds for one kernel value. All but the Gaussian take a square root."""
    return 0.2 if kernel.code == GAUSSIAN else 0.35


def _fused_cost(kernel: Kernel, n_axes: int, n_outputs: int) -> float:
    """Return the nanoseconds for one pair in the fused loop: its kernel value, its distance and its sums."""
    return _profile_cost(kernel) + 0.03 * n_axes + 0.035 * n_outputs


def _product_cost(kernel: Kernel, n_axes: int, n_columns: int, slopes: bool) -> float:
    """Return the nanoseconds for one pair by matrix products: its kernel value, its storage and its products."""
    width = n_axes + n_columns * (1 + slopes * 2 * n_axes)
    return _profile_cost(kernel) + 0.5 + 0.02 * width


def _grid_cost(plan: grid.Plan, outline: Outline, n_queries: int, n_outputs: int) -> float:
    """Return the nanoseconds for a whole call on a grid. The error bound takes four more columns."""
    stencil = STENCIL ** (len(plan.density) - 1)  # the last axis lies across a vector register
    convolving = 1e6 + plan.cost * (outline.n_columns + n_outputs + 4)
    spreading = outline.n_points * outline.n_columns * (4 + stencil)
    gathering = n_queries * (n_outputs + 1) * (8 + 1.5 * stencil)
    return convolving + spreading + gathering


class KernelSums:
    """Σ_i k(query, x_i) · columns[i], the one primitive under every kernel process.

    The first `n_counts` columns are counts: not negative, and to be added to a prior of at least `floor`.
    Their errors together stay within the tolerance of their total plus `floor`. With no counts, the errors
    are within the tree's tolerance of `floor` alone.
    """

    def __init__(
        self,
        sources: Sources,
        kernel: AnyKernel,
        algorithm: str = "auto",
        n_counts: int = 0,
        floor: float = 1.0,
    ) -> None:
        self.sources, self.kernel, self.algorithm = sources, kernel, algorithm
        self.n_counts, self.floor = n_counts, floor
        self._masses: dict[tuple[bytes, bool], Lattice] = {}
        self._field: dict[bytes, Lattice] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_masses": {}, "_field": {}}

    def __call__(
        self,
        queries: Array,
        metric: Metric,
        *,
        own: Own | None = None,
        slopes: bool = False,
        tolerance: Tolerance = FINE,
    ) -> Array:
        """Return ``(1 + groups, columns, queries)``: the sums, then any derivatives in log length scales."""
        index = np.full(len(queries), -1) if own is None else own.index
        request = Request(np.require(queries, float, ["C", "W"]), index, metric, self.kernel, slopes)
        return self._evaluate(request, own, tolerance, 1)

    def choice(self, metric: Metric) -> str:
        """Return the algorithm that would serve queries at all the sources."""
        outline = self.sources.outline
        request = Request(outline.sketch, np.full(1, -1), metric, self.kernel, False)
        request, plan = self._plan(request, outline.n_points, FINE, 1)
        return request.algorithm if plan is None else "grid"

    def _evaluate(self, request: Request, own: Own | None, tolerance: Tolerance, refinement: float) -> Array:
        request, plan = self._plan(request, len(request.queries), tolerance, refinement)
        if plan is None:
            return self.sources.pairwise(request)
        values = self.field(plan, request.metric, request.slopes, tolerance is COARSE).gather(request.queries)
        sums = values[:-1].reshape(-1, self.sources.outline.n_columns, values.shape[1])
        bound = np.abs(values[-1])
        if self.sources.outline.n_strays:  # a query that is a stray is off the lattice, and is summed again
            sums += self.sources.strays.pairwise(replace(request, algorithm="tree"))
        if own is not None:
            sums[0] -= own.columns.T
        allowed = _INTERPOLATION_SHARE * tolerance.grid * (sums[0, : self.n_counts].sum(axis=0) + self.floor)
        failed = ~(bound <= allowed)
        if own is not None and self.sources.outline.n_strays:
            failed |= ~contains(self.sources.outline.region, request.queries)
        np.maximum(sums[0], 0, out=sums[0])
        # A finer grid may settle the queries that failed, but not those off the lattice.
        for redo, finer in (failed & ~np.isnan(bound), 2 * refinement), (np.isnan(bound), np.inf):
            if len(rows := np.flatnonzero(redo)):
                rest = replace(request, queries=request.queries[rows], own=request.own[rows])
                rest_own = own and Own(own.index[rows], own.columns[rows])
                sums[..., rows] = self._evaluate(rest, rest_own, tolerance, finer)
        return sums

    def field(self, plan: grid.Plan, metric: Metric, slopes: bool, from_finer: bool = False) -> Lattice:
        """Return the sums at a lattice's nodes. The latest are kept, for the next block of queries."""
        assert isinstance(self.kernel, Kernel)
        key = np.concatenate(
            [plan.density, plan.radii, plan.margin, metric.inverse, metric.ends * slopes]
        ).tobytes()
        if (field := self._field.get(key)) is None:
            self._field = {}
            masses = self._spread(plan.density, from_finer)
            field = grid.convolve(masses, plan, metric, self.kernel, self.n_counts, slopes)
            self._field = {key: field}
        return field

    def _spread(self, density: Array, from_finer: bool) -> Lattice:
        """Return the sources on a lattice: if `from_finer`, by coarsening a much finer one, which saves a pass."""
        outline, key = self.sources.outline, (density.tobytes(), from_finer)
        widest = max(np.ptp(outline.region, axis=1).max(), 1e-9)
        finest = grid.ladder(
            np.full(len(density), min(outline.n_points / 24, 3e6) ** (1 / len(density)) / widest)
        )
        if (masses := self._masses.get(key)) is None:
            if from_finer and (finest >= 1.99 * density).all():
                masses = self._spread(finest, False).coarsened(density)
            else:
                masses = self.sources.spread(density)
        recent = [(k, v) for k, v in self._masses.items() if k != key][-3:]
        self._masses = dict([*recent, (key, masses)])
        return masses

    def _plan(
        self, request: Request, n_queries: int, tolerance: Tolerance, refinement: float
    ) -> tuple[Request, grid.Plan | None]:
        """Return the best way pair by pair, and a grid if that is better still.

        Costs are nanoseconds on one core. They depend on neither the threads nor what is cached, so the
        same call always gives the same answer.
        """
        kernel, metric, outline = self.kernel, request.metric, self.sources.outline
        pairs = n_queries * outline.n_points
        if not isinstance(kernel, Kernel) or not pairs or self.algorithm in ("exact", "product"):
            return replace(request, algorithm="product" if self.algorithm == "product" else "exact"), None
        if self.algorithm == "auto" and pairs < _TRIVIAL:
            return request, None
        n_axes = len(metric.inverse)
        n_outputs = outline.n_columns * (1 + request.slopes * len(metric.ends))
        fused = _fused_cost(kernel, n_axes, n_outputs)
        cost = pairs * fused * self.sources.pair_cost
        reach = kernel.reach(tolerance.tree * self.floor / outline.mass)
        best = replace(request, algorithm="tree", reach=reach)
        if self.algorithm == "tree":
            return best, None
        if cost > _SMALL:
            share = self._share_within(request, n_queries, reach)
            cost *= share
            if share * fused > _product_cost(kernel, n_axes, outline.n_columns, request.slopes):
                best = replace(request, algorithm="product")
        forced = self.algorithm == "grid" and refinement == 1
        may_grid = refinement <= _MOST_REFINEMENT and tolerance.grid and self.can_grid(metric)
        if not (may_grid and (forced or cost > _SMALL)):
            return best, None
        plan = self.grid_plan(metric, tolerance, refinement, margin=_QUERY_MARGIN * (request.own[0] < 0))
        grid_cost = _grid_cost(plan, outline, n_queries, n_outputs)
        fits = plan.n_nodes * (2 * outline.n_columns + n_outputs + 4) < grid.MAX_VALUES
        return best, plan if fits and (forced or grid_cost < cost) else None

    def can_grid(self, metric: Metric) -> bool:
        """Say whether a grid could serve at all."""
        outline = self.sources.outline
        bounded = isinstance(self.kernel, Kernel) and self.n_counts > 0
        return (
            bounded
            and len(metric.inverse) <= 3
            and not metric.n_categories
            and outline.n_strays < outline.n_points
        )

    def grid_plan(
        self, metric: Metric, tolerance: Tolerance, refinement: float, *, margin: float
    ) -> grid.Plan:
        """Return the grid that should keep most queries within the tolerance."""
        assert isinstance(self.kernel, Kernel)
        outline = self.sources.outline
        nodes = refinement * grid.nodes_per_scale(self.kernel, len(metric.inverse), tolerance.grid)
        reach = self.kernel.reach(TAIL_SHARE * tolerance.grid * self.floor / outline.mass)
        # Densities are rounded up for tuning (no margin), which can then reuse them, and for kernels with a kink.
        is_tight = margin and self.kernel.code == GAUSSIAN
        density = 1.05 * nodes * metric.inverse if is_tight else grid.ladder(nodes * metric.inverse)
        return grid.Plan.make(outline.region, metric, self.kernel, density, reach, margin=margin)

    def _share_within(self, request: Request, n_queries: int, reach: float) -> float:
        """Estimate the share of all pairs that the tree would visit."""
        outline, metric = self.sources.outline, request.metric
        probes = request.queries[:: max(1, len(request.queries) // 24)]
        h2 = np.empty((len(probes), len(outline.sketch)))
        squared_distances(probes, outline.sketch, metric, h2, by_product=False)
        tile = sum((LEAF / n) ** (1 / len(metric.inverse)) for n in (n_queries, outline.n_points))
        blur = min(tile, 1) * float(np.sqrt(np.mean(metric.inverse**2)))  # tiles are near before points are
        return min(1.0, np.count_nonzero(h2 < (reach + blur) ** 2) / h2.size + 100 / outline.n_points)
