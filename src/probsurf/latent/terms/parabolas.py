"""A squared term for each input along which the log odds has one peak or one trough, as a species' niche has.

A curve alone would return to the average in the niche's tails, where absences say little, and beyond the data.
"""

from dataclasses import dataclass

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.terms.base import Features
from probsurf.latent.terms.slopes import Trend
from probsurf.sums import Placement

_USUAL_EFFECT = 0.7  # in log odds, at one sd from the centre
_ONWARD = 2.0  # the most that z gains beyond the data: enough to outweigh a curve's return
_DOUBT = (
    1 / 3
)  # of what the term adds beyond the data is an sd; with more, a class that has vanished would return


@dataclass(frozen=True)
class Parabolas(Trend):
    """The features are z² − 1, where z is a coordinate less its `centre`, over its `sd`.

    Beyond the data z levels off, as a slope does.
    """

    centre: Array
    sd: Array

    @classmethod
    def over(cls, axes: Array, box: Array, centre: Array, sd: Array, sizes: Array) -> "Parabolas":
        """Return the term whose weights have prior sds of these `sizes`."""
        return cls(axes, np.log(sizes), box, np.full(len(axes), _USUAL_EFFECT), centre, sd)

    def features(self, points: Array, placement: Placement) -> Features:
        """Return the squares."""
        inside, beyond = self._split(points)
        edge = (inside - self.centre) / self.sd
        z = edge + _ONWARD * np.tanh(beyond / (_ONWARD * self.sd))
        return Features(z**2 - 1, (_DOUBT * (z**2 - edge**2)) ** 2)
