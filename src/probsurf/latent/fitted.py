"""A fitted calibrated model: all that predictions need, and all that a model file holds of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.description import Finding
from probsurf.latent.margins import beta_shapes
from probsurf.latent.neighbourhoods import Neighbourhood
from probsurf.latent.surface import Surface
from probsurf.runtime.threads import run_all
from probsurf.sums import Placement

_UNKNOWN_TREND = 0.5  # an sd of how the slopes go on, beyond which a point is extrapolated
_DRAWN_WEIGHTS = 2e7  # held at once: 160 MB


@dataclass(frozen=True)
class Calibrated:
    """A `surface` in a `chart`. Its hyperparameters were learned from a summary of `n_summary_rows`."""

    chart: Chart
    surface: Surface
    findings: tuple[Finding, ...]
    neighbourhoods: tuple[Neighbourhood, ...]
    n_summary_rows: int
    converged: bool

    def shapes(self, x: Array, placement: Placement) -> tuple[Array, Array, Array]:
        """Return each class's alpha and beta at encoded inputs, ``(points, classes)``, and which are extrapolated."""
        points, slopes = self.chart.points(x), self.surface.model.terms[0]

        def at(rows: slice) -> tuple[Array, Array]:
            found = self.surface.evaluate(points[rows], placement)
            is_far = slopes.noise(points[rows], found.features[0]) > _UNKNOWN_TREND**2
            return beta_shapes(found.total.mean.T, np.sqrt(found.total.variance).T), is_far

        shapes, far = zip(*run_all(at, self.surface.tasks(len(points)), "Predicting"), strict=True)
        extrapolated = np.concatenate(far)
        for each in self.neighbourhoods:
            extrapolated |= each.lacks(points, placement)
            for g in np.unique(self.chart.part_of[each.axes]):
                if self.chart.space.parts[g].kind == "line":
                    extrapolated |= self.chart.is_well_beyond(x, g)
        alpha, beta = np.concatenate(shapes, axis=1)
        return alpha, beta, extrapolated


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
