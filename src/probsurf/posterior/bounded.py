"""The posterior of a calibrated model that is known through draws, which may lie between a floor and a ceiling."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from probsurf.data.checks import Array
from probsurf.posterior.base import View
from probsurf.posterior.beta import BetaPosterior
from probsurf.posterior.draws import DrawPosterior
from probsurf.posterior.recording import Recording
from probsurf.posterior.special import expit_in_place
from probsurf.runtime.threads import blocks, run_all

_BLOCK_VALUES, _KEPT_VALUES = 1 << 19, 1 << 24  # 4 MB at a time, and up to 128 MB kept rather than recomputed


def probabilities(log_odds: Array, recording: Recording, limits: Array, view: View) -> Array:
    """Return ``(points[, 2], draws)`` from the second class's log odds, which are overwritten."""
    is_scaled = recording.is_described and not view.relative

    def of(s: int, f: Array) -> Array:
        p = expit_in_place(f if s else np.negative(f, out=f))
        if is_scaled:
            p *= limits[1] - limits[0]
            p += limits[0] if s == recording.positive else 1 - limits[1]
        return p

    return (
        np.stack([of(s, log_odds.copy()) for s in (0, 1)], axis=1)
        if view.positive is None
        else of(view.positive, log_odds)
    )


class BoundedPosterior(DrawPosterior):
    """A `Posterior` of two classes, from a function that gives draws of the log odds at a slice of the points."""

    def __init__(
        self,
        view: View,
        extrapolated: Array,
        log_odds: Callable[[slice], Array],
        recording: Recording,
        limits: Array,
        dispersion: float,
    ) -> None:
        self._log_odds, self._recording = log_odds, recording
        self._bounds, self._dispersion = limits, dispersion
        parts = blocks(len(extrapolated), _BLOCK_VALUES / limits.shape[1])
        is_kept = len(extrapolated) * limits.shape[1] <= _KEPT_VALUES

        def draws(rows: slice) -> Array:
            return probabilities(log_odds(rows), recording, limits, view)

        found = np.concatenate(
            run_all(draws if is_kept else lambda rows: draws(rows).mean(axis=-1), parts, "Predicting")
        )
        mean = found.mean(axis=-1) if is_kept else found
        super().__init__(
            view, extrapolated, mean, (lambda rows: found[rows].copy()) if is_kept else draws, limits.shape[1]
        )

    def _count_shapes(self, exposure: Any) -> tuple[Array, Array]:
        """Return those of the Beta posterior with this mean and variance, before any floor if there are pools."""
        recording, is_recorded = self._recording, self._recording.is_described and exposure is None
        view = replace(self.view, positive=None, relative=not is_recorded)
        both = BoundedPosterior(view, self.extrapolated, self._log_odds, recording, self._bounds, 0)
        floor, ceiling = (0.0, 1.0) if is_recorded else self._bounds.mean(axis=1).tolist()
        alpha = DrawPosterior._count_shapes(both, None)[0]
        at_mean_limits = replace(recording, floor=floor, ceiling=ceiling)
        matched = BetaPosterior(self.view, self.extrapolated, alpha, None, self._dispersion, at_mean_limits)
        return matched._count_shapes(exposure)
