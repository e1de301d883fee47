"""A fitted mixture of forms, as Beta margins and as joint scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from probsurf.calibrated.inference import latent_classes, logistic_moments, squared_norms
from probsurf.calibrated.member import Member
from probsurf.data.boxes import extremes
from probsurf.data.checks import Array
from probsurf.data.locations import NEXT_TO_NO_DATA
from probsurf.data.metric import Metric
from probsurf.posterior.beta import other_classes
from probsurf.process.tuning import longest_scales
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums import KernelSums, Placement
from probsurf.sums.fields import random_field
from probsurf.sums.kernels import GAUSSIAN, Kernel


@dataclass(frozen=True)
class Calibrated:
    """A mixture of members. `points` stand for where there are data, and `prior` for what holds far from them."""

    members: list[Member]
    offset: Array
    points: Array
    prior: Array
    unit: Metric
    placement: Placement

    @property
    def draws_at_once(self) -> int:
        """How many draws share one evaluation of the features."""
        return 2048 // len(self.offset) + 1

    @property
    def dispersion(self) -> float:
        """The correlation between two trials at one place."""
        return sum(member.share * member.dispersion for member in self.members)

    @cached_property
    def _horizon(self) -> Metric:
        """The scale beyond which no trend is trusted: about a third of the data's extent."""
        extents = longest_scales(self.points, self.unit, Kernel(GAUSSIAN)) / 2
        n_numeric = len(extents) - self.unit.n_categories
        scales = 0.35 * np.sqrt(max(n_numeric, 1)) * np.where(extents > 0, extents, 0.3)
        scales[n_numeric:] = 1e3
        return self.unit.scaled(scales)

    @cached_property
    def _box(self) -> Array:
        return extremes(self.points)

    @cached_property
    def metric(self) -> Metric:
        """The scale, as a Gaussian kernel's, over which data inform the leading member."""
        lead = self.members[0]
        if not lead.form.has_surface:
            return self._horizon
        return self.unit.scaled(
            np.minimum(lead.expansion.terms[0].metric.scales * lead.form.width * 0.6, self._horizon.scales)
        )

    @cached_property
    def support(self) -> KernelSums:
        """The sum of the kernel's weights over where there are data."""
        sources = self.placement.sources(self.points, np.ones((len(self.points), 1)))
        return KernelSums(sources, Kernel(GAUSSIAN), self.placement.algorithm, 1, NEXT_TO_NO_DATA)

    def _remoteness(self, points: Array) -> Array:
        """Return a weight that rises from 0 among the data to 1 well outside their box, or in a wide void."""
        n, horizon = self.unit.n_numeric, self._horizon
        outside = np.abs(points - np.clip(points, *self._box.T))[:, :n] * horizon.inverse[:n]
        in_void = np.exp(-((self.support(points, horizon)[0, 0] / (2 * NEXT_TO_NO_DATA)) ** 2))
        return np.maximum(
            in_void, -np.expm1(-np.square(np.minimum(0.75 * n * np.vecdot(outside, outside), 10)))
        )

    def shapes(self, points: Array) -> tuple[Array, Array, Array]:
        """Return each class's alpha and beta, ``(points, classes)``, and which points are extrapolated."""
        size = np.clip(len(points) / 4, 1024, 5e5 / max(member.expansion.size for member in self.members))
        parts = blocks(len(points), min(size, 4096))
        remote = self._remoteness(points)
        alpha, beta = np.concatenate(
            run_all(lambda rows: self._shapes(points[rows], remote[rows]), parts, "Predicting"), axis=1
        )
        unsupported = self.support(points, self.metric)[0, 0] < NEXT_TO_NO_DATA
        return alpha, beta, unsupported | (remote > 0.5)

    def _moments(self, member: Member, points: Array) -> tuple[Array, Array, Array]:
        features, unresolved = member.expansion.features(points, self.placement)
        variance = np.array([squared_norms(loadings, features) for loadings in member.loadings])
        return logistic_moments(member.weights.mean @ features + self.offset[:, None], variance + unresolved)

    def _shapes(self, points: Array, remote: Array) -> Array:
        near = _mix(
            [member.share for member in self.members], [self._moments(m, points) for m in self.members]
        )
        p, not_p, _ = mixed = _mix([1 - remote, remote], [near, _prior_moments(self.prior)])
        total = np.minimum(_strength(*near), _strength(*mixed)).T
        if len(p) == 1:
            return np.array([np.vstack([not_p, p]).T, np.vstack([p, not_p]).T]) * total
        p = p.T / p.sum(axis=0)[:, None]
        return np.array([p, other_classes(p)]) * total

    def scores(self, n_draws: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Return a function from points to standard normal scores that vary as the log odds' draws do."""
        n_latent = len(self.offset)
        field = random_field(self.metric, n_latent * n_draws, rng)
        draws = [
            rng.standard_normal((n_latent, n_draws, m.loadings.shape[1])) @ m.loadings for m in self.members
        ]

        def at(points: Array) -> Array:
            remote = self._remoteness(points)
            near = np.zeros((n_latent, n_draws, len(points)))
            loose = np.zeros((n_latent, len(points)))
            for member, weights in zip(self.members, draws, strict=True):
                features, unresolved = member.expansion.features(points, self.placement)
                variance = unresolved + [squared_norms(loadings, features) for loadings in member.loadings]
                near += (weights @ features) * np.sqrt(member.share * (1 - remote) / variance)[:, None]
                loose += member.share * unresolved / variance
            free = field(points, np.ones(len(points))).reshape(near.shape)
            near += free * np.sqrt(remote + (1 - remote) * loose)[:, None]
            return np.moveaxis(near, -1, 0)

        return at


def _mix(shares: list, moments: list[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    """Return E[p], E[1 − p] and Var[p] of a mixture."""
    p, not_p = (
        np.sum([w * each[k] for w, each in zip(shares, moments, strict=True)], axis=0) for k in (0, 1)
    )
    return (
        p,
        not_p,
        np.sum([w * (each[2] + (each[0] - p) ** 2) for w, each in zip(shares, moments, strict=True)], axis=0),
    )


def _prior_moments(counts: Array) -> tuple[Array, Array, Array]:
    p = (counts / counts.sum())[latent_classes(len(counts)), None]
    return p, 1 - p, p * (1 - p) / (counts.sum() + 1)


def _strength(p: Array, not_p: Array, variance: Array) -> Array:
    """Return alpha + beta of the Beta distribution with these moments."""
    return np.clip(p * not_p / np.maximum(variance, 1e-300) - 1, 0.05, 1e15)
