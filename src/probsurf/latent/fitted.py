"""A fitted calibrated model: all that predictions need, and all that a model file holds of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from probsurf.data.checks import Array
from probsurf.data.reductions import total
from probsurf.latent.chart import Chart
from probsurf.latent.coefficients import coefficient_draws
from probsurf.latent.description import Finding
from probsurf.latent.interpolation import interpolated
from probsurf.latent.margins import beta_shapes
from probsurf.latent.neighbourhoods import Neighbourhood
from probsurf.latent.surface import Surface
from probsurf.latent.terms import Trend
from probsurf.posterior import BetaPosterior, View
from probsurf.posterior.recording import Recording
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums import Placement

_UNKNOWN_TREND = 0.5  # an sd of how the trends go on, beyond which a point is extrapolated
_DRAWN_WEIGHTS = 2e7  # held at once: 160 MB


@dataclass(frozen=True)
class Parameters:
    """The likelihood's `recording`, each draw's floor and ceiling as ``(2, draws)`` `limits`, and the `dispersion`."""

    recording: Recording
    limits: Array
    dispersion: float

    @classmethod
    def of(cls, surface: Surface, scores: Array) -> "Parameters":
        """Return a surface's, for draws whose logits are ``(logits, draws)`` `scores` in sds from their modes."""
        likelihood, recording = surface.model.likelihood, surface.model.likelihood.recording
        return cls(
            recording,
            recording.limits(recording.logits[:, None] + surface.limit_sds[:, None] * scores),
            likelihood.dispersion,
        )


def lacks_data(
    chart: Chart, nearby: Sequence[Neighbourhood], x: Array, points: Array, placement: Placement
) -> Array:
    """Say which encoded inputs, with these coordinates, are outside some neighbourhood of the data."""
    found = np.zeros(len(x), bool)
    for each in nearby:
        found |= each.lacks(points, placement)
        for g in np.unique(chart.part_of[each.axes]):
            if chart.space.parts[g].kind == "line":
                found |= chart.is_well_beyond(x, g)
    return found


@dataclass(frozen=True)
class Calibrated:
    """A `surface` in a `chart`. Its hyperparameters were learned from a summary of `n_summary_rows`."""

    chart: Chart
    surface: Surface
    findings: tuple[Finding, ...]
    neighbourhoods: tuple[Neighbourhood, ...]
    n_summary_rows: int
    converged: bool

    @cached_property
    def parameters(self) -> Parameters:
        """The likelihood's parameters, at evenly spread quantiles."""
        return Parameters.of(
            self.surface, np.tile(ndtri(np.linspace(0, 1, 201)[1:-1]), (len(self.surface.limit_sds), 1))
        )

    def coefficients(
        self,
        levels: dict[int, int],
        rows: Array,
        n_draws: int,
        rng: np.random.Generator,
        placement: Placement,
    ) -> Array:
        """Return `coefficient_draws`, a few at a time."""
        found = [
            coefficient_draws(self.chart, self.surface, levels, rows, each.stop - each.start, rng, placement)
            for each in blocks(n_draws, Scores(self.surface, placement).draws_at_once)
        ]
        return np.dstack([found[0][..., :1], *(each[..., 1:] for each in found)])

    def _shapes(self, x: Array, placement: Placement) -> tuple[Array, Array, Array]:
        """Return the two shapes of each class's Beta margin, and which points are extrapolated."""
        points = self.chart.points(x)
        trends = [k for k, term in enumerate(self.surface.model.terms) if isinstance(term, Trend)]

        def at(rows: slice) -> tuple[Array, Array]:
            found = self.surface.evaluate(points[rows], placement)
            is_far = total(found.noises[k] for k in trends) > _UNKNOWN_TREND**2
            return beta_shapes(found.total.mean.T, np.sqrt(found.total.variance).T), is_far

        shapes, far = zip(*run_all(at, self.surface.tasks(len(points)), "Predicting"), strict=True)
        extrapolated = np.concatenate(far) | lacks_data(self.chart, self.neighbourhoods, x, points, placement)
        alpha, beta = np.concatenate(shapes, axis=1)
        return alpha, beta, extrapolated

    def posterior(self, x: Array, view: View, positive: int, placement: Placement) -> BetaPosterior:
        """Return the posterior at encoded inputs. Of two classes, pools are tested for the `positive` one."""
        finest = min(term.finest for term in self.surface.model.terms)
        alpha, beta, extrapolated = interpolated(
            partial(self._shapes, placement=placement), x, self.chart, finest
        )
        recording = replace(self.parameters.recording, positive=positive) if alpha.shape[1] == 2 else None
        return BetaPosterior(view, extrapolated, alpha, beta, self.parameters.dispersion, recording)


@dataclass(frozen=True)
class Scores:
    """A surface's joint draws, as standard normal scores."""

    surface: Surface
    placement: Placement

    @property
    def draws_at_once(self) -> int:
        """How many draws share one evaluation of the features."""
        return int(np.clip(_DRAWN_WEIGHTS / self.surface.mean.size, 1, 2048 / len(self.surface.mean) + 1))

    def scores(self, n_draws: int, rng: np.random.Generator) -> Callable[[Array], Array]:
        """Draw some surfaces, and return a function from points to their ``(points, latent classes, draws)``."""
        return self.surface.scores(n_draws, rng, self.placement)
