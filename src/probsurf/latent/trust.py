"""How far one step of the hyperparameters may go."""

from dataclasses import dataclass, field

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.evidence import Model

_LONGEST, _SHORTEST = 1.0, 0.02  # in any log hyperparameter
_SHRINK, _GROW = 0.35, 1.5  # the radius, after a fall and after a rise
_FAR_TOO_LARGE = 0.6  # a step down in a log variance
_CAUTION = 0.7  # each fall lowers the longest step by this factor for good
# The limits of the secant method's multiple of Newton's step, and of its change in one round:
_MULTIPLES, _MULTIPLE_CHANGES = (0.05, 1.3), (0.4, 1.7)


def _limited(slope: Array, curvature: Array, step: Array, radius: float) -> Array:
    """Return Newton's step with curvature added along each parameter that would move too far, so the rest adapt."""
    step, free = step.copy(), step != 0
    curvature = curvature[np.ix_(free, free)]
    for _ in range(4):
        if (excess := np.abs(step[free]) / radius).max(initial=0) < 1.2:
            break
        curvature += np.diag(np.maximum(excess - 1, 0) / np.linalg.inv(curvature).diagonal())
        step[free] = np.linalg.solve(curvature, slope[free])
    return step


@dataclass
class TrustRegion:
    """The last model that was accepted, its `height`, and the `radius` within which a step from it stays."""

    origin: Model
    height: float = -np.inf
    radius: float = _LONGEST
    n_falls: int = 0
    _newton: list[Array] = field(default_factory=list)
    multiple: Array | float = 1.0
    _step: Array = field(default_factory=lambda: np.empty(0))

    @property
    def is_exhausted(self) -> bool:
        """Whether even a tiny step has led downhill, so that the origin is the peak as far as can be told."""
        return self.radius < _SHORTEST

    def shortened(self) -> Array:
        """Return a shorter step in the last direction."""
        self._step, self.n_falls = self._step * _SHRINK, self.n_falls + 1
        self.radius = float(np.abs(self._step).max())
        return self._step

    def advanced(self, slope: Array, curvature: Array, newton: Array, power: Array) -> Array:
        """Return the next step, given Newton's.

        The average information is not the exact curvature, so each parameter's step is corrected by the secant
        method: a step that recurs was too short, and one that turns back was too long.
        """
        if len(self._newton) > 1:
            recurrence = newton * self._newton[-1] / (self._newton[-1] ** 2 + 1e-12)
            self.multiple = np.clip(
                self.multiple * np.clip(1 / np.maximum(1 - recurrence, 1e-9), *_MULTIPLE_CHANGES),
                *_MULTIPLES,
            )
        self._newton.append(newton)
        self.radius = min(_GROW * self.radius, _LONGEST * _CAUTION**self.n_falls)
        step = np.clip(
            self.multiple * _limited(slope, curvature, newton, self.radius), -self.radius, self.radius
        )
        # For the log of a variance that is k times too small, Newton's step is only 1 − 1/k.
        is_rising = (power == 1) & (step > 0)
        self._step = np.where(is_rising, -np.log1p(-np.minimum(np.abs(step), 0.85)), step)
        # For one that is far too large, the curvature that shrinking adds keeps it under 1 as well.
        self._step[(power == 1) & (step < -_FAR_TOO_LARGE)] *= 2
        return self._step
