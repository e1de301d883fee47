"""The interface that every estimator's posterior has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import narwhals as nw
import numpy as np

from probsurf.data.checks import Array, generator, probability, tails, whole
from probsurf.posterior.predictive import Predictive, read_trials
from probsurf.posterior.special import matching_concentration

# A block of joint draws: which draws, which points, and the values, ``(draws, points[, q])``.
DrawBlock = tuple[slice, Any, Array]


@dataclass(frozen=True)
class View:
    """How results are presented: which classes, in which kind of frame, on how many threads."""

    classes: Sequence[Any]
    positive: int | None = None  # the one class described; None for all
    backend: str | None = None
    n_jobs: int | None = None
    relative: bool = False  # whether a floor counts as 0, and a ceiling as 1

    def select(self, by_class: Array) -> Array:
        """Return the classes described, from an array whose last axis is the classes."""
        return by_class if self.positive is None else by_class[..., self.positive]

    def name_columns(self, values: dict[str, Array]) -> dict[str, Array]:
        """Return flat columns: ``mean``, or for several classes ``mean_a``, ``mean_b`` and so on."""
        if self.positive is not None:
            return values
        return {f"{name}_{c}": a[:, s] for name, a in values.items() for s, c in enumerate(self.classes)}


def data_frame(columns: dict[str, Array], backend: Any = None) -> Any:
    """Return a data frame of the library `backend`, else pandas, else polars."""
    backend = backend or next((name for name in ("pandas", "polars") if find_spec(name)), None)
    if backend is None:
        raise ImportError("to_frame needs pandas or polars. columns() gives the same as a dict of arrays.")
    return nw.from_dict(columns, backend=backend).to_native()


class Posterior(ABC):
    """What is known about the probability at each of n points.

    Arrays are ``(n,)`` for the positive one of two classes, and ``(n, q)`` for more classes and from the
    Dirichlet estimators.

    Attributes
    ----------
    extrapolated : ndarray of bool, shape (n,)
        True where there are next to no data nearby.

    Examples
    --------
    >>> from probsurf import BetaKernelProcess
    >>> model = BetaKernelProcess(lengthscale=1, prior="noninformative").fit([[0]], [2], trials=8)
    >>> posterior = model.posterior([[0], [9]])
    >>> posterior.mean, posterior.extrapolated
    (array([0.3, 0.5]), array([False,  True]))
    >>> posterior.exceedance(0.5).round(2)
    array([0.09, 0.5 ])
    """

    def __init__(self, view: View, extrapolated: Array) -> None:
        self.view = view
        self.extrapolated = extrapolated

    @property
    @abstractmethod
    def mean(self) -> Array:
        """The posterior mean of the probability."""

    @property
    @abstractmethod
    def variance(self) -> Array:
        """The posterior variance of the probability."""

    @abstractmethod
    def _quantiles(self, levels: list[float]) -> Array:
        """Return quantiles, with `levels` along the last axis."""

    @abstractmethod
    def _exceedance(self, t: float) -> Array: ...

    @abstractmethod
    def _sample(self, n_draws: int, rng: np.random.Generator) -> Array: ...

    def _count_shapes(self, exposure: Any) -> tuple[Array, Array]:
        """Return the Beta shapes behind future counts: by default, those with this mean and variance."""
        if exposure is not None:
            raise ValueError("exposure applies to the calibrated model's posterior of two classes.")
        mean = np.clip(self.mean, 1e-15, 1 - 1e-15)
        total = matching_concentration(mean, 1 - mean, self.variance, least=1e-6)
        return total * mean, total * (1 - mean)

    @property
    def std(self) -> Array:
        """The posterior standard deviation of the probability."""
        return np.sqrt(self.variance)

    def quantile(self, p: Any) -> Array:
        """Return the quantile at `p`. A list of levels adds a first axis."""
        levels = [probability(level, "p") for level in np.ravel(p)]
        quantiles = np.moveaxis(self._quantiles(levels), -1, 0)
        return quantiles if np.ndim(p) else quantiles[0]

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of the equal-tailed credible interval."""
        lower, upper = self.quantile(tails(level))
        return lower, upper

    def exceedance(self, t: float) -> Array:
        """Return P(probability > t)."""
        return self._exceedance(probability(t, "t"))

    def predictive(self, trials: Any, exposure: Any = None) -> Predictive:
        """Return the distribution of future counts in `trials` trials: a number, or one for each point.

        In the calibrated model they are a test's results, on pools of the size `exposure`.
        """
        trials = read_trials(trials, len(self.extrapolated))
        alpha, beta = self._count_shapes(exposure)
        return Predictive(trials if alpha.ndim == 1 else trials[:, None], alpha, beta)

    def sample(self, n_draws: int = 1, random_state: Any = None) -> Array:
        """Return draws at each point on its own, ``(n_draws, n[, q])``. For surfaces, see `sample_surfaces`."""
        return self._sample(whole(n_draws, "n_draws"), generator(random_state))

    def columns(
        self, level: float = 0.95, exceed: Sequence[float] = (), trials: Any = None, exposure: Any = None
    ) -> dict[str, Array]:
        """Return ``mean``, ``std``, ``lower``, ``upper`` and ``extrapolated`` as a dict of flat arrays.

        Each t in `exceed` adds ``exceed_t``, and `trials` adds ``count_mean``, ``count_lower`` and
        ``count_upper``, which are of pools of the size `exposure`.
        """
        if exposure is not None and trials is None:
            raise ValueError("exposure applies to future counts, so it needs trials too.")
        values = {"mean": self.mean, "std": self.std}
        values["lower"], values["upper"] = self.interval(level)
        values |= {f"exceed_{t:.15g}": self.exceedance(t) for t in exceed}
        if trials is not None:
            counts = self.predictive(trials, exposure)
            values["count_mean"] = counts.mean
            values["count_lower"], values["count_upper"] = counts.interval(level)
        return self.view.name_columns(values) | {"extrapolated": self.extrapolated}

    def to_frame(
        self, level: float = 0.95, exceed: Sequence[float] = (), trials: Any = None, exposure: Any = None
    ) -> Any:
        """Return `columns` as a data frame."""
        return data_frame(self.columns(level, exceed, trials, exposure), self.view.backend)

    def __repr__(self) -> str:
        view = self.view
        about = (
            f"{len(view.classes)} classes" if view.positive is None else f"P({view.classes[view.positive]})"
        )
        return f"<{type(self).__name__} of {about} at {len(self.extrapolated)} points>"
