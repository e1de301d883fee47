"""The joint density of the curves' variables, their log amplitudes and the likelihood's parameters, and its mode."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probsurf.data.checks import Array
from probsurf.latent.hyperpriors import Hyperprior
from probsurf.latent.monotone.curves import Curves, Pullback
from probsurf.latent.monotone.observed import LANES, Observed

_STEP = 1e-3  # for the curvature's difference quotients
_LEAST_CURVATURE = 0.3  # of the prior's, where the density is not concave
_MOST_ROUNDS, _SETTLED = 60, 0.02  # of Newton's method, and the gain in log density at which it ends
_LENGTHS = 0.5 ** np.arange(-1, LANES - 1)  # of Newton's step, all tried at once


@dataclass(frozen=True)
class Joint:
    """A state is a column: the variables of all the `curves`, their log amplitudes, and the likelihood's parameters.

    The state holds each variable over its amplitude to the power `scaled`. A sampler needs 1 where only the prior
    holds a variable, and 0 where the data do.
    """

    curves: Sequence[Curves]
    observed: Observed
    scaled: Array | float = 1.0

    @cached_property
    def hyperprior(self) -> Hyperprior:
        """The amplitudes' prior."""
        return Hyperprior.of([prior for each in self.curves for prior in each.priors])

    @cached_property
    def members(self) -> Array:
        """Which amplitude each variable has, if any, as ones in ``(variables, amplitudes)``."""
        firsts = np.cumsum([0, *(len(each.priors) for each in self.curves)])
        groups = [
            np.where(each.groups < 0, -1, each.groups + first)
            for each, first in zip(self.curves, firsts, strict=False)
        ]
        return np.asarray(np.concatenate(groups)[:, None] == np.arange(firsts[-1]), float)

    def split(self, state: Array) -> tuple[Array, Array, Array]:
        """Return a state's three parts."""
        n, k = self.members.shape
        return state[:n], state[n : n + k], state[n + k :]

    def _weights(self, variables: Array) -> tuple[Array, Pullback]:
        ends = np.cumsum([len(each.groups) for each in self.curves])
        found = [
            each(variables[end - len(each.groups) : end]) for each, end in zip(self.curves, ends, strict=True)
        ]
        if len(found) == 1:
            return found[0]
        cuts = np.cumsum([len(weights) for weights, _ in found])[:-1]
        return np.vstack([weights for weights, _ in found]), lambda gradient: np.vstack(
            [pullback(part) for (_, pullback), part in zip(found, np.split(gradient, cuts), strict=True)]
        )

    def weights(self, state: Array) -> Array:
        """Return the meshes' weights."""
        held, log_amplitudes, _ = self.split(state)
        return self._weights(held * np.exp(self.scaled * (self.members @ log_amplitudes)))[0]

    def __call__(self, state: Array) -> tuple[Array, Array]:
        """Return the log density of each column, and its gradient. Their number must be a multiple of `LANES`."""
        held, log_amplitudes, parameters = self.split(state)
        logs = self.members @ log_amplitudes
        in_variable = self.scaled * logs
        factor, log_sd = np.exp(in_variable), logs - in_variable
        weights, pullback = self._weights(held * factor)
        value, by_weight, by_parameter = self.observed(weights, parameters)
        of_data, of_prior = pullback(by_weight) * factor, held * np.exp(-2 * log_sd)
        log_prior, slope, _ = self.hyperprior.log_density(log_amplitudes.T)
        squares = held * of_prior
        by_log = self.members.T @ (self.scaled * of_data * held + (1 - self.scaled) * (squares - 1)) + slope.T
        value = value - (squares / 2 + log_sd).sum(axis=0) + log_prior.sum(axis=1)
        return value, np.vstack([of_data - of_prior, by_log, by_parameter])

    def curvature_root(self, state: Array, free: Array, units: Array) -> tuple[Array, Array]:
        """Return the gradient in the `free` entries of one state, and R with R Rᵀ the inverse of its curvature there.

        `units` are about each entry's prior sd.
        """
        n = len(free)
        probes = np.tile(state[:, None], n + 1 + -(n + 1) % LANES)
        probes[free, np.arange(n)] += _STEP * units
        gradients = self(probes)[1][free]
        curvature = (gradients[:, -1:] - gradients[:, :n]) * (units[:, None] / _STEP)
        sizes, directions = np.linalg.eigh((curvature + curvature.T) / 2)
        return gradients[:, -1], units[:, None] * directions / np.sqrt(
            np.maximum(np.abs(sizes), _LEAST_CURVATURE)
        )


@dataclass(frozen=True)
class Mode:
    """A `state` near the middle of a `joint` density, a `root` of the covariance there, and the `log_evidence`."""

    joint: Joint
    state: Array
    root: Array
    log_evidence: float

    @classmethod
    def of(cls, curves: Sequence[Curves], observed: Observed) -> "Mode":
        """Take Newton's steps at fixed amplitudes, in turn with MacKay's updates of those."""
        joint = Joint(curves, observed, 0.0)
        members, prior = joint.members, joint.hyperprior
        n, k = members.shape
        state = np.concatenate([np.zeros(n), prior.mean, observed.start])
        free, logs = np.delete(np.arange(len(state)), np.s_[n : n + k]), state[n : n + k]
        for _ in range(_MOST_ROUNDS):
            sds = np.exp(members @ logs)
            gradient, root = joint.curvature_root(state, free, np.append(sds, np.ones(len(observed.start))))
            probes = np.tile(state[:, None], LANES)
            probes[free] += np.outer(root @ (gradient @ root), np.append(_LENGTHS[:-1], 0))
            with np.errstate(all="ignore"):
                heights = np.nan_to_num(joint(probes)[0], nan=-np.inf, posinf=-np.inf)
            state[:], gain = probes[:, heights.argmax()], heights.max() - heights[-1]
            unknown = np.clip(np.vecdot(root[:n], root[:n]) / sds**2, 0, 1)
            _, slope, curvature = prior.log_density(logs)
            squares, freedom = (state[:n] / sds) ** 2 @ members, (1 - unknown) @ members
            step = np.clip((squares - freedom + slope) / (squares + freedom + curvature), -0.7, 0.7)
            if gain < _SETTLED and np.abs(step).max() < 0.2:
                break
            logs += step * (gain < 1 + 0.1 * freedom.sum())
        log_evidence = float(heights.max() + np.linalg.slogdet(root)[1])
        state[:n] /= sds**unknown
        joint, units = replace(joint, scaled=unknown[:, None]), np.ones(len(state))
        units[:n] = sds ** (1 - unknown)
        whole = np.zeros((len(state), len(state)))
        whole[np.ix_(free, free)] = root / np.append(sds**unknown, units[n + k :])[:, None]
        whole[n + np.arange(k), n + np.arange(k)] = (2 * freedom + curvature) ** -0.5
        return cls(joint, state, whole, log_evidence)
