"""Surveys of a Matérn field, the standard model of geostatistics."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.special import expit

N_QUERIES = 3000
GRID = 1024  # over a torus twice as wide as the unit square, so that opposite edges are not neighbours


def matern_field(nu, reach, rng):
    """Draw a field of variance 1 on the unit square, whose correlation is about 0.14 at the distance `reach`."""
    k = 2 * np.pi * np.fft.fftfreq(GRID, 2 / GRID)
    power = (8 * nu / reach**2 + k[:, None] ** 2 + k**2) ** -(nu + 1)
    values = np.fft.ifft2(np.fft.fft2(rng.normal(size=power.shape)) * np.sqrt(power / power.mean())).real
    return lambda x: map_coordinates(values, (GRID / 2 * x).T, mode="grid-wrap")


@dataclass(frozen=True)
class Field:
    nu: float
    reach: float
    n_rows: int
    trials: int
    level: float = -1.0
    dispersion: float = 0.0
    clustered: bool = False
    stretch: float = 1.0  # how much further the field reaches along the second input

    @property
    def seeds(self):
        return range(6 if self.n_rows < 1000 else 2 if self.n_rows < 10_000 else 1)

    def draw(self, seed):
        """Return inputs, successes, query points and the truth there."""
        rng, n = np.random.default_rng([seed, self.n_rows]), self.n_rows
        points = rng.random((n + N_QUERIES, 2))
        if self.clustered:
            towns = rng.uniform(0.1, 0.9, (25, 2))[rng.integers(25, size=len(points))]
            steps = rng.normal(size=points.shape) * rng.lognormal(-3.8, 0.7, (len(points), 1))
            points = np.clip(towns + steps, 0, 1)
        p = expit(self.level + matern_field(self.nu, self.reach, rng)(points / [1, self.stretch]))
        chances = p[:n]
        if self.dispersion:
            chances = rng.beta(chances * (1 / self.dispersion - 1), (1 - chances) * (1 / self.dispersion - 1))
        return points[:n], rng.binomial(self.trials, chances), points[n:], p[n:]


FIELDS = {
    "300 villages": Field(0.5, 0.3, 300, 50),
    "400, overdispersed": Field(1.5, 0.3, 400, 40, dispersion=0.06),
    "500, patchy": Field(1.5, 0.15, 500, 20),
    "3,000, rough": Field(0.5, 0.15, 3000, 30),
    "3,000, stretched": Field(1.5, 0.06, 3000, 10, stretch=4),
    "5,000 in towns": Field(0.5, 0.08, 5000, 10, level=-2.5, clustered=True),
    "20,000 yes/no": Field(0.5, 0.15, 20_000, 1),
    "20,000, fine": Field(1.5, 0.03, 20_000, 10),
}
