"""The posterior of the kernel processes: a Beta distribution for each class at each point."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betainc, betaincc, ndtri, softmax

from probsurf.data.checks import Array
from probsurf.posterior.base import Posterior, View
from probsurf.posterior.beta_quantile import logit_quantiles
from probsurf.posterior.recording import Recording, read_exposure
from probsurf.posterior.special import expit_in_place
from probsurf.runtime.threads import blocks, run_all, use_threads

_GAMMA_LIMIT = 1e15  # the odds of a Beta(a, b) are a Gamma(a) over b, once b is this large
_FARTHEST_SCORE = 37  # the normal tail beyond it underflows


def other_classes(alpha: Array) -> Array:
    """Return, for each class, the sum over the others. Subtracting from the total would lose a tiny one."""
    if alpha.shape[1] == 2:
        return alpha[:, ::-1]
    others = np.zeros_like(alpha)
    others[:, 1:] = np.cumsum(alpha[:, :-1], axis=1)
    others[:, :-1] += np.cumsum(alpha[:, :0:-1], axis=1)[:, ::-1]
    return others


class BetaPosterior(Posterior):
    """A `Posterior` with Beta margins.

    Attributes
    ----------
    alpha, beta : ndarray
        The shapes of each class's margin. In the published models `alpha` is also the Dirichlet's.
    """

    def __init__(
        self,
        view: View,
        extrapolated: Array,
        alpha: Array,
        beta: Array | None = None,
        dispersion: float = 0,
        recording: Recording | None = None,
    ) -> None:
        """Take ``(n, q)`` shapes. Without `beta`, the classes are jointly Dirichlet."""
        super().__init__(view, extrapolated)
        self._is_dirichlet = beta is None
        self._alpha, self._beta = alpha, other_classes(alpha) if beta is None else beta
        self._dispersion, self._recording = dispersion, recording
        self.alpha, self.beta = view.select(self._alpha), view.select(self._beta)

    def take(self, rows: slice) -> "BetaPosterior":
        """Return the posterior at some of the points."""
        beta = None if self._is_dirichlet else self._beta[rows]
        return BetaPosterior(
            self.view, self.extrapolated[rows], self._alpha[rows], beta, self._dispersion, self._recording
        )

    @cached_property
    def mean(self) -> Array:
        """The posterior mean of the probability."""
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Array:
        """The posterior variance of the probability."""
        total = self.alpha + self.beta
        return self.mean * (self.beta / total) / (total + 1)

    def _quantiles(self, levels: list[float]) -> Array:
        with use_threads(self.view.n_jobs):
            scores = np.clip(ndtri(levels), -_FARTHEST_SCORE, _FARTHEST_SCORE)
            quantiles = expit_in_place(logit_quantiles(self.alpha, self.beta, scores))
        for column, level in enumerate(levels):
            if level in (0, 1):
                quantiles[..., column] = level
        return quantiles

    def _exceedance(self, t: float) -> Array:
        out = np.empty(self.alpha.shape)

        def fill(rows: slice) -> None:
            # betaincc is several times slower than betainc, and needed only where 1 − t rounds.
            a, b = self.alpha[rows], self.beta[rows]
            out[rows] = betainc(b, a, 1 - t) if t > 1e-4 else betaincc(a, b, t)

        with use_threads(self.view.n_jobs):
            run_all(fill, blocks(len(out), 8192), "Exceedance")
        return out

    def _count_shapes(self, exposure: Any) -> tuple[Array, Array]:
        alpha, beta, recording = self.alpha, self.beta, self._recording
        if recording and (exposure is not None or not recording.is_perfect):
            shapes = recording.shapes(
                self._alpha, read_exposure(1 if exposure is None else exposure, len(alpha))
            )
            alpha, beta = self.view.select(shapes), self.view.select(shapes[:, ::-1])
        elif exposure is not None:
            return super()._count_shapes(exposure)
        # Two future trials are correlated through the unknown probability, and through their row's own effect.
        shrink = (1 - self._dispersion) / (1 + self._dispersion * (alpha + beta))
        return alpha * shrink, beta * shrink

    @property
    def n_scores(self) -> int:
        """How many independent normal scores `from_scores` needs for one draw at one point."""
        n_classes = self._alpha.shape[1]
        return 1 if n_classes == 2 else n_classes

    def from_scores(self, scores: Array) -> Array:
        """Turn standard normal `scores`, ``(n, n_scores, n_draws)``, into draws ``(n_draws, n[, q])``."""
        alpha, beta = self._alpha, self._beta
        if self.n_scores == 1:
            logits = logit_quantiles(alpha[:, 1], beta[:, 1], scores[:, 0], rough=True).T
            if self.view.positive is None:
                return expit_in_place(np.stack([-logits, logits], axis=-1))
            return expit_in_place(logits if self.view.positive else -logits)
        if self._is_dirichlet:  # independent gammas, normalised on the log scale, where tiny shapes survive
            log_weights = logit_quantiles(alpha, np.full_like(alpha, _GAMMA_LIMIT), scores, rough=True)
        else:  # give the scores a multinomial's correlation, so that the margins already nearly sum to 1
            root = np.sqrt(alpha / (alpha + beta))[..., None]
            scores = scores - root * (root * scores).sum(axis=1, keepdims=True)
            scores /= np.sqrt(beta / (alpha + beta))[..., None]
            log_weights = -np.logaddexp(0, -logit_quantiles(alpha, beta, scores, rough=True))
        return self.view.select(np.moveaxis(softmax(log_weights, axis=1), -1, 0))

    def _sample(self, n_draws: int, rng: np.random.Generator) -> Array:
        with use_threads(self.view.n_jobs):
            return self.from_scores(rng.standard_normal((len(self._alpha), self.n_scores, n_draws)))
