"""The sampler for many trials: Hamiltonian Monte Carlo on spheres.

Give each class two coordinates of a unit vector. If the vector is uniform on its sphere, the classes' squared
lengths are Dirichlet(1); with one coordinate each, Dirichlet(½). On the spheres the simplex has no walls, and
a trial carries the same information wherever the coefficients are, so the masses are known in advance.
"""

import numpy as np

from probsurf.data.checks import Array
from probsurf.partition.chain import Target, dirichlet
from probsurf.partition.likelihood import PAD, Likelihood, evaluate
from probsurf.partition.sharpening import SHARPNESS
from probsurf.runtime.jit import compiled, subroutine

_ACCEPTANCE = 0.8
_MOST_LEAPS = 2000


@subroutine
def _square(position: Array, flat: Array) -> None:
    for j in range(position.shape[0]):
        for s in range(position.shape[1]):
            length2 = 1e-300
            for k in range(position.shape[2]):
                length2 += position[j, s, k] ** 2
            flat[s * len(position) + j] = length2


@compiled
def _log_densities(terms: Likelihood, position: Array, flat: Array) -> tuple[float, Array]:
    """Fill `flat` with the coefficients; return their log likelihood, and each class's sum of their logs."""
    _square(position, flat)
    logs = np.zeros(position.shape[1])
    for at in range(len(flat) - PAD):
        logs[at // len(position)] += np.log(flat[at])
    return evaluate(terms, flat, flat[:0]), logs


@compiled
def _leapfrog(
    terms: Likelihood,
    power: float,
    excess: Array,
    position: Array,
    momentum: Array,
    steps: Array,
    n_leaps: int,
) -> None:
    """Follow the log density `power` · log likelihood + Σ `excess` · log a, with a step size for each sphere."""
    n, n_classes, n_coordinates = position.shape
    flat, gradient = np.zeros(n * n_classes + PAD), np.zeros(n * n_classes + PAD)
    for leap in range(n_leaps + 1):
        _square(position, flat)
        gradient[:] = 0
        evaluate(terms, flat, gradient)
        for j in range(n):
            kick, radial, speed2 = steps[j] * (2 if 0 < leap < n_leaps else 1), 0.0, 0.0
            for s in range(n_classes):
                force = kick * (power * gradient[s * n + j] + excess[s] / flat[s * n + j])
                for k in range(n_coordinates):
                    momentum[j, s, k] += force * position[j, s, k]
                    radial += momentum[j, s, k] * position[j, s, k]
            for s in range(n_classes):
                for k in range(n_coordinates):
                    momentum[j, s, k] -= radial * position[j, s, k]
                    speed2 += momentum[j, s, k] ** 2
            if leap < n_leaps:  # turn along a great circle; Cayley's form of the rotation needs no sine
                half2 = 0.25 * steps[j] ** 2 * speed2
                cosine, sine = (1 - half2) / (1 + half2), steps[j] / (1 + half2)
                length2 = 0.0
                for s in range(n_classes):
                    for k in range(n_coordinates):
                        u, v = position[j, s, k], momentum[j, s, k]
                        position[j, s, k] = cosine * u + sine * v
                        momentum[j, s, k] = cosine * v - sine * speed2 * u
                        length2 += position[j, s, k] ** 2
                # Off the sphere the likelihood pushes outwards, so rounding errors would grow at every leap.
                shrink = 1 / np.sqrt(length2)
                for s in range(n_classes):
                    for k in range(n_coordinates):
                        position[j, s, k] *= shrink


class HamiltonianChain:
    """A `Chain` that steers by the `guide` likelihood, and accepts by the `exact` one.

    It starts from a draw of the prior, and samples the prior times the likelihood to the `power`.
    """

    def __init__(
        self, target: Target, exact: Likelihood, guide: Likelihood, rng: np.random.Generator
    ) -> None:
        self._exact, self._guide, self._rng = exact, guide, rng
        # Under a power k, a trial near a boundary has k² times the information, and about √alpha / k of them are.
        gain = SHARPNESS * np.sqrt(target.alphas.min()) if target.basis.is_sharp else 1
        self._trials, self._prior_trials = gain * target.shares.sum(axis=1), target.alphas.sum()
        n_coordinates = 1 if target.alphas.min() < 0.75 else 2
        self._excess = target.alphas - n_coordinates / 2
        direction = rng.standard_normal((*target.shares.shape, n_coordinates))
        lengths = np.sqrt(np.maximum(dirichlet(np.full(target.shares.shape, target.alphas), rng), 1e-12))
        self._position = direction * (lengths / np.linalg.norm(direction, axis=-1))[..., None]
        self._flat = np.zeros(target.shares.size + PAD)
        self.log_likelihood, self._logs = _log_densities(exact, self._position, self._flat)
        self.power, self._step, self._path_length, self._warm = 1.0, 0.3, 0.0, False

    @property
    def cost(self) -> float:
        """Rough nanoseconds a step."""
        return 2e4 + self._exact.cost + self._n_leaps() * (self._guide.cost + 4 * self._position.size)

    def _root_mass(self) -> Array:
        return 2 * np.sqrt(self.power * self._trials + self._prior_trials)

    def _n_leaps(self) -> float:
        """Return the leaps that cross the posterior: as seen in warm-up, or else a fraction of the prior."""
        return min((self._path_length or 2 + 0.4 * float(self._root_mass().mean())) / self._step, _MOST_LEAPS)

    def step(self, *, adapt: bool = False) -> None:
        """Propose one trajectory, and accept or reject it."""
        rng, position = self._rng, self._position.copy()
        momentum = rng.standard_normal(position.shape)
        momentum -= position * np.einsum("jsk,jsk->j", position, momentum)[:, None, None]
        log_ratio = 0.5 * np.vdot(momentum, momentum)
        steps = self._step * rng.uniform(0.6, 1.2) / self._root_mass()
        n_leaps = 1 + int(self._n_leaps() * rng.uniform(0.5, 1.5))
        _leapfrog(self._guide, self.power, self._excess, position, momentum, steps, n_leaps)
        log_likelihood, logs = _log_densities(self._exact, position, flat := np.zeros_like(self._flat))
        log_ratio -= 0.5 * np.vdot(momentum, momentum)
        log_ratio += self.power * (log_likelihood - self.log_likelihood) + self._excess @ (logs - self._logs)
        chance = np.exp(min(log_ratio, 0)) if np.isfinite(log_ratio) else 0.0
        if rng.random() < chance:
            self._position, self._flat, self.log_likelihood, self._logs = position, flat, log_likelihood, logs
        if adapt:
            self._step = float(np.clip(self._step * np.exp(0.15 * (chance - _ACCEPTANCE)), 0.02, 2))

    def powers(self, n: int) -> Array:
        """Return `n` rising powers up to 1, spaced so that each adds about as much information."""
        first = min(0.1, 0.3 / self._trials.max())
        return first * np.expm1(np.linspace(0, np.log1p(1 / first), n + 1))[1:]

    def _draws(self, n_draws: int, thin: int, adapt: bool) -> Array:
        draws = np.empty((n_draws, len(self._flat) - PAD))
        for draw in draws:
            for _ in range(thin):
                self.step(adapt=adapt)
            draw[:] = self._flat[:-PAD]
        return draws.reshape(n_draws, -1, len(self._position)).transpose(0, 2, 1)

    def warm_up(self, n_steps: int) -> Array:
        """Take steps that adapt the step size and the length of a trajectory."""
        if not self._warm:
            for power in self.powers(40):
                self.power = power
                self.step(adapt=True)
            self.power, self._warm = 1.0, True
        draws = self._draws(n_steps, 1, adapt=True)
        if n_steps >= 20:
            spread = np.sqrt(np.sqrt(draws).var(axis=0).sum(axis=1)) * self._root_mass()
            self._path_length = max(2.5, 2.5 * float(np.quantile(spread, 0.9)))
        return draws

    def run(self, n_draws: int, thin: int) -> Array:
        """Return the coefficients after every `thin` steps."""
        return self._draws(n_draws, thin, adapt=False)
