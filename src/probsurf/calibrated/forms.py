"""The forms that a log odds may take, their hyperparameters as one vector, and its prior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit

from probsurf.calibrated.cells import Cells
from probsurf.calibrated.centres import choose_centres
from probsurf.calibrated.expansion import Expansion, Term
from probsurf.data.checks import Array
from probsurf.data.metric import Metric
from probsurf.data.space import Space
from probsurf.sums.kernels import GAUSSIAN, MATERN52, Kernel

# Every form has a linear trend and, with several inputs, a curve along each. The first two add a surface over
# all the inputs; an uneven surface's amplitude may change from place to place.
PRIOR_SHARES = {"uneven": 0.25, "even": 0.25, "additive": 0.5}
DISPERSION = 0  # the position of its logit in the vector
_NO_DISPERSION = -40.0
_RELIEF_SCALE, _RELIEF_AMPLITUDE = 0.3, 0.7
_MOST_RELIEF_CENTRES = 40


@dataclass(frozen=True)
class Slot:
    """A term's axes, and where its log length scales lie in the vector. Its log amplitude follows them."""

    axes: Array
    unit: Metric
    scales: slice
    most_centres: int

    @property
    def amplitude(self) -> int:
        """The position of the log amplitude."""
        return int(self.scales.stop)


@dataclass(frozen=True)
class Form:
    """One of `PRIOR_SHARES`, in a space.

    The vector holds the dispersion's logit, the trend's log amplitudes, each slot's values, and the weights
    of the relief, which has the `relief_centres`.
    """

    name: str
    kernel: Kernel
    space: Space
    most_centres: int
    relief_scales: Array | None = None
    relief_centres: Array | None = None

    @classmethod
    def all(
        cls, space: Space, kernel: Kernel | None, cells: Cells, scales: Array, most_centres: int
    ) -> list["Form"]:
        """Return the forms to compare. Unless a kernel is given, the uneven form has the rougher one."""
        uneven = cls("uneven", kernel or Kernel(MATERN52), space, most_centres)
        d = cells.points.shape[1]
        if d <= 3:  # beyond that, data are too sparse to show where a surface is rough
            # The relief must change more slowly than the surface, whose first guess has the length `scales`.
            metric = space.metric.scaled(np.maximum(_RELIEF_SCALE * np.sqrt(d), 2 * scales))
            faint = np.full(len(cells.points), 0.2)
            centres = choose_centres(
                cells.points, cells.luck, faint, metric, Kernel(GAUSSIAN), _MOST_RELIEF_CENTRES
            )
            uneven = replace(uneven, relief_scales=metric.scales, relief_centres=centres)
        return [
            uneven,
            *(cls(name, kernel or Kernel(GAUSSIAN), space, most_centres) for name in ("even", "additive")),
        ]

    @property
    def has_surface(self) -> bool:
        """Whether the first slot is a surface over all the inputs."""
        return self.name != "additive"

    @cached_property
    def width(self) -> float:
        """The length scale of the Gaussian kernel that is as wide as this kernel is at length scale 1."""
        return self.kernel.reach(np.exp(-1))

    @cached_property
    def lines(self) -> Array:
        """The coordinates along which there is a trend. Around a period, that makes one sine wave."""
        return np.arange(self.space.metric.n_numeric)

    @cached_property
    def slots(self) -> list[Slot]:
        """The surface, if there is one, and then the curves."""
        unit, parts, at, slots = self.space.metric, self.space.parts, 1 + len(self.lines), []
        if self.has_surface:
            slots.append(Slot(np.arange(unit.ends[-1]), unit, slice(at, at + len(parts)), self.most_centres))
        for part, start, end in zip(parts, unit.starts, unit.ends, strict=True) if len(parts) > 1 else ():
            at = slots[-1].amplitude + 1 if slots else at
            alone = Metric(np.ones(1), np.array([end - start]), int(part.kind == "category"))
            most = 30 if part.kind in ("line", "periodic") else self.most_centres // 2
            slots.append(Slot(np.arange(start, end), alone, slice(at, at + 1), most))
        return slots

    @cached_property
    def relief(self) -> Term | None:
        """The term whose features shape the surface's amplitude."""
        if self.relief_centres is None or self.relief_scales is None:
            return None
        axes = self.slots[0].axes
        return Term(
            axes,
            Kernel(GAUSSIAN),
            self.space.metric.scaled(self.relief_scales),
            _RELIEF_AMPLITUDE,
            self.relief_centres,
        )

    @property
    def n_relief(self) -> int:
        """How many of the vector's last values are the relief's weights."""
        return 0 if self.relief_centres is None else len(self.relief_centres)

    def _dispersion_prior(self, cells: Cells) -> tuple[Any, Any]:
        """Return the mean and the variance of the dispersion's logit.

        Where the places are the categories themselves, such as one row for each hospital, what sets a place apart
        is what the user asks about. It must not pass for noise, so the dispersion is held at nothing.
        """
        codes = cells.points[:, self.space.metric.n_numeric :].T
        if not len(self.lines) or any(2 * len(np.unique(each)) > len(each) for each in codes):
            return [_NO_DISPERSION], 0.1**2
        return [np.log(0.05 / max(np.median(cells.cluster), 1))], 2.5**2

    def prior(self, cells: Cells) -> tuple[Array, Array]:
        """Return the mean and the precision of the vector's normal prior.

        The amplitudes' priors are wide, so that a term that the data do not need can vanish.
        """
        normals = [self._dispersion_prior(cells), *[([0.0], 2.5**2)] * len(self.lines)]
        for slot in self.slots:
            n, is_surface = len(slot.unit.ends), self.has_surface and slot is self.slots[0]
            scales = np.full(n, np.log(0.5 * np.sqrt(n) / self.width)), 0.5 + (n > 1) * 0.5 + 0.75 * np.eye(n)
            normals += [scales, ([-0.5 if is_surface else -1.5], 3.0**2)]
        normals += [([0.0], 1.0)] * self.n_relief
        means, covariances = zip(*normals, strict=True)
        return np.concatenate(means), np.linalg.inv(block_diag(*covariances))

    def term(self, vector: Array, k: int, centres: Array) -> Term:
        """Return the k-th term."""
        slot, relief = self.slots[k], self.relief if k == 0 else None
        metric = slot.unit.scaled(np.exp(vector[slot.scales]))
        amplitude = float(np.exp(vector[slot.amplitude]))
        return Term(
            slot.axes, self.kernel, metric, amplitude, centres, relief, vector[len(vector) - self.n_relief :]
        )

    def expansion(self, vector: Array, centres: Sequence[Array]) -> Expansion:
        """Return the features, given each term's centres."""
        terms = tuple(self.term(vector, k, each) for k, each in enumerate(centres))
        return Expansion(self.lines, np.exp(vector[1 : 1 + len(self.lines)]), terms)


def dispersion(vector: Array) -> float:
    """Return the correlation between two trials at one place."""
    return float(expit(vector[DISPERSION]))
