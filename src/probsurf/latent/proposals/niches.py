"""A class may vanish on the flanks of a peak along some input. Such a curve is offered a parabola."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from probsurf.data.checks import Array
from probsurf.latent.chart import Chart
from probsurf.latent.evidence import Fit
from probsurf.latent.proposals.base import Proposal
from probsurf.latent.terms import Parabolas, Smooth

_QUADRATIC = 0.6  # the least share of a curve's departure from a line that a parabola must explain
_VANISHING = (
    5.0  # the parabola's fall in log odds, to the far end of the data, from which a class is absent there
)
_NARROWEST = 0.005  # of the extent: an sd under this is that of a single value
# Of its amplitude, the curve keeps this share. Few peaks are just parabolas, and the absences on their flanks would
# otherwise settle the shape at the top.
_KEPT = 0.4


class _Parabola(NamedTuple):
    """The coefficient of ((x − `centre`) / `sd`)² has this `size`, and explains this `share` of what a line leaves."""

    centre: float
    sd: float
    size: float
    share: float

    @classmethod
    def through(cls, x: Array, values: Array, weights: Array) -> "_Parabola":
        """Fit ``(rows, latent classes)`` values by least squares, with weights that sum to 1."""
        centre = weights @ x
        sd, root = max(np.sqrt(weights @ (x - centre) ** 2), _NARROWEST), np.sqrt(weights)[:, None]
        q, r = np.linalg.qr(root * np.vander((x - centre) / sd, 3, increasing=True))
        explained = np.sum((q.T @ (root * values)) ** 2, axis=1)
        curved = np.sum((root * values) ** 2) - explained[:2].sum()
        size = np.sqrt(explained[2] / values.shape[1] / (r[2, 2] ** 2 + 1e-6))
        return cls(float(centre), sd, size, explained[2] / (curved + 1e-12))

    def fall(self, ends: Array) -> float:
        """Return the change in log odds from the centre to the farther end."""
        return float(self.size * (np.abs(ends - self.centre).max() / self.sd) ** 2)


def niches(chart: Chart, fit: Fit) -> Iterator[Proposal]:
    """Yield the model with a parabola beside each curve that has nearly that shape, where both outcomes occur."""
    terms, found = list(fit.model.terms), dict[int, _Parabola]()
    p = expit(fit.resolved.mean)
    weights = fit.rows.trials * ((p * (1 - p)) ** 2).sum(axis=0) + 1e-300
    for k, term in enumerate(fit.model.terms):
        if isinstance(term, Smooth) and len(term.axes) == 1 and term.n_weights > 2:
            (axis,), least = term.axes, _KEPT * np.exp(term.parameters[0])
            shape = _Parabola.through(fit.rows.points[:, axis], fit.contribution(k), weights / weights.sum())
            if shape.share > _QUADRATIC and shape.fall(chart.box[axis]) > _VANISHING:
                parameters = np.append(np.log(least), term.parameters[1:])
                found[axis], terms[k] = shape, replace(term, parameters=parameters, least_amplitude=least)
    if found:
        axes, (centre, sd, size, _) = np.array(list(found)), np.transpose(list(found.values()))
        yield Proposal(("niches",), (*terms, Parabolas.over(axes, chart.box[axes], centre, sd, size)))
