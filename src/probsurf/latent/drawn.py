"""A fitted model that is known through a fixed set of joint draws: one with monotone curves, a floor or a ceiling.

Whatever holds for every draw then holds for the mean and the quantiles too.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.coefficients import at_each_level
from probsurf.latent.description import Finding
from probsurf.latent.fitted import Calibrated, Parameters, lacks_data
from probsurf.latent.monotone.observed import mesh_covariances, mesh_places
from probsurf.latent.neighbourhoods import Neighbourhood
from probsurf.latent.surface import Surface
from probsurf.latent.terms import Term
from probsurf.latent.terms.mesh import Free, Mesh
from probsurf.posterior import DrawBlock, View
from probsurf.posterior.bounded import BoundedPosterior, probabilities
from probsurf.runtime.threads import blocks, run_all
from probsurf.sums import Placement

N_DRAWS = 1024  # an end of a 95% interval is then known to a twelfth of an sd
_POINTS_AT_ONCE, _TASKS_AT_ONCE = 256, 16  # of joint draws: 4 MB in a task
_FELT = 1e-4  # a variance of the log odds, under which a term's noise is not drawn


@dataclass(frozen=True)
class Drawn:
    """The log odds are those of the `meshes`, with ``(weights, draws)`` for each, plus those of any `surface`.

    In the surface, the draws take the place of the `Free` terms. `scores` are each draw's logits of the recording,
    in the surface's sds from their modes.
    """

    chart: Chart
    parameters: Parameters
    meshes: tuple[Mesh, ...] = ()
    mesh_weights: tuple[Array, ...] = ()
    surface: Surface | None = None
    scores: Array = field(default_factory=lambda: np.empty((0, 0)))
    findings: tuple[Finding, ...] = ()
    neighbourhoods: tuple[Neighbourhood, ...] = ()
    converged: bool = True

    @classmethod
    def of(cls, model: Calibrated, scores: Array | None = None) -> "Drawn":
        """Return a model as draws."""
        if scores is None:
            scores = np.random.default_rng(1).standard_normal((len(model.surface.limit_sds), N_DRAWS))
        surface, learned = model.surface, Parameters.of(model.surface, scores)
        return cls(
            model.chart,
            learned,
            (),
            (),
            surface,
            scores,
            model.findings,
            model.neighbourhoods,
            model.converged,
        )

    @property
    def n_draws(self) -> int:
        """How many draws there are."""
        return int(self.parameters.limits.shape[1])

    @cached_property
    def _terms(self) -> list[tuple[Term, Array, Callable[[Array], Array]]]:
        """The surface's other terms, each with its weights' draws, and draws of what those leave out.

        A draw of all the weights is moved, by their regression on the meshes' weights, until it has the meshes' draw.
        """
        if not (surface := self.surface):
            return []
        rng, shifts = np.random.default_rng(0), surface.shifts[0]
        scores = np.vstack(
            [self.scores, rng.standard_normal((shifts.shape[1] - len(self.scores), self.n_draws))]
        )
        weights = surface.factors[0].backward(rng.standard_normal((len(shifts), self.n_draws)))
        weights += surface.mean.T + shifts @ scores
        if self.meshes:
            places, covariances = mesh_places(surface), mesh_covariances(surface)
            weights += covariances @ np.linalg.solve(
                covariances[places], np.vstack(self.mesh_weights) - weights[places]
            )
        return [
            (term, np.ascontiguousarray(weights[place]), term.noise_draws(self.n_draws, rng))
            for term, place in zip(surface.model.terms, surface.numbering.places, strict=True)
            if not isinstance(term, Free)
        ]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_terms"}  # it holds closures

    def prepared(self) -> "Drawn":
        """Return the model once its draws are made, so that threads do not each make them."""
        assert self._terms is not None
        return self

    def log_odds(self, points: Array, placement: Placement, draws: Array | slice = slice(None)) -> Array:
        """Return some of the draws of the second class's log odds, ``(points, draws)``."""
        meshes = zip(self.meshes, self.mesh_weights, strict=True)
        parts = [mesh.times(points, np.ascontiguousarray(weights[:, draws])) for mesh, weights in meshes]
        if self.surface:
            parts.append(self.surface.model.offset)
        for term, weights, left_out in self._terms:
            # Along a curve the other inputs stay the same, so their terms are found once.
            _, first, inverse = np.unique(points[:, term.axes], True, True, axis=0)
            own = points[first]
            features = term.features(own, placement)
            values = features.times(weights[:, draws])
            if len(felt := np.flatnonzero(term.noise(own, features) > _FELT)):
                values[felt] += left_out(own[felt])[:, draws]
            parts.append(values[inverse])
        return np.asarray(sum(parts[1:], parts[0]))

    def coefficients(
        self,
        levels: dict[int, int],
        rows: Array,
        n_draws: int,
        rng: np.random.Generator,
        placement: Placement,
    ) -> Array:
        """Return what `coefficient_draws` does, from differences of the log odds."""
        chart, found = self.chart, []
        for g in (each.parts[0] for each in self.findings if each.kind == "linear"):
            moved = rows[:1] + np.eye(rows.shape[1])[chart.axes[g]]
            found.append(
                (self.log_odds(moved, placement) - self.log_odds(rows[:1], placement)) / chart.unit(g)
            )
        for g, n_levels in levels.items():
            points, n_rows = at_each_level(rows, chart.axes[g][0], n_levels)
            means = [
                self.log_odds(points[each], placement).mean(axis=0) for each in blocks(len(points), n_rows)
            ]
            found.append(np.array(means) - means[0])
        values = np.concatenate(found)
        return np.column_stack(
            [values.mean(axis=1), values[:, np.resize(rng.permutation(self.n_draws), n_draws)]]
        )[:, None]

    def posterior(self, x: Array, view: View, positive: int, placement: Placement) -> BoundedPosterior:
        """Return the posterior at encoded inputs. The recording already knows the `positive` class."""
        points, learned = self.prepared().chart.points(x), self.parameters
        extrapolated = lacks_data(self.chart, self.neighbourhoods, x, points, placement)
        log_odds = partial(self._log_odds_of_rows, points, placement)
        return BoundedPosterior(
            view, extrapolated, log_odds, learned.recording, learned.limits, learned.dispersion
        )

    def _log_odds_of_rows(self, points: Array, placement: Placement, rows: slice) -> Array:
        return self.log_odds(points[rows], placement)

    def joint_draws(
        self, x: Array, n_draws: int, rng: np.random.Generator, view: View, placement: Placement
    ) -> Iterator[DrawBlock]:
        """Yield the draws at encoded inputs in a random order, over again if more are wanted than there are."""
        picks, points = np.resize(rng.permutation(self.prepared().n_draws), n_draws), self.chart.points(x)
        recording, limits = self.parameters.recording, self.parameters.limits

        def draw(task: tuple[slice, slice]) -> Array:
            log_odds = self.log_odds(points[task[1]], placement, own := picks[task[0]])
            return np.moveaxis(probabilities(log_odds, recording, limits[:, own], view), -1, 0)

        tasks = list(product(blocks(n_draws, self.n_draws), blocks(len(x), _POINTS_AT_ONCE)))
        for wave in blocks(len(tasks), _TASKS_AT_ONCE):
            for (draws, rows), values in zip(tasks[wave], run_all(draw, tasks[wave]), strict=True):
                yield draws, np.arange(rows.start, rows.stop), values
