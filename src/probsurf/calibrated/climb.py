"""One form's hyperparameters, climbing the evidence by Newton steps."""

import numpy as np

from probsurf.calibrated.evidence import derivatives, matching_dispersion
from probsurf.calibrated.fitting import Fit, Fitter, Guess
from probsurf.calibrated.forms import DISPERSION, PRIOR_SHARES, Form
from probsurf.calibrated.marginal import log_evidence, shortfall
from probsurf.data.checks import Array

_SETTLED = 0.1  # the gain in log evidence that is not worth another round,
_SETTLED_EACH = 0.006  # and more for each degree of freedom that the fit has
_CENTRES_EACH = 5  # for a degree of freedom; a faint term with a short length scale would take far more
# A local-constant fit needs a narrower kernel than a Gaussian process. The forms start at different multiples
# of its length scale, because the evidence can have one peak for signal and one for noise.
_WIDENING = {"uneven": 4.5, "even": 3.0}


class Climb:
    """One form's ascent."""

    fit: Fit
    curvature: Array

    def __init__(self, fitter: Fitter, form: Form, scales: Array, guess: Guess, most: int) -> None:
        self._fitter, self._form, self.guess = fitter, form, guess
        self._prior_mean, self._prior_precision = form.prior(fitter.cells)
        self._vector = self._prior_mean.copy()
        self._vector[DISPERSION] -= 1
        if form.has_surface:
            self._vector[form.slots[0].scales] = np.log(
                np.minimum(scales * _WIDENING[form.name], 4) / form.width
            )
            self._vector[form.slots[0].amplitude] = np.log(max(guess.mean.std(), 0.5))
        self._most = np.minimum([slot.most_centres for slot in form.slots], most)
        self.step, self._pace = np.zeros_like(self._vector), np.ones_like(self._vector)
        self._longest = np.ones_like(self._vector)
        if form.has_surface:  # a length scale that overshoots turns signal into noise, and is slow to return
            self._longest[form.slots[0].scales] = np.where(scales < 0.3, 0.4, 1)
        self.log_posterior, self.hope, self.slack, self.unrest = -np.inf, np.inf, np.inf, np.inf

    @property
    def work(self) -> float:
        """About how many multiplications the next fit takes."""
        n = len(self._fitter.cells.points)
        size = self.fit.expansion.size if hasattr(self, "fit") else min(self._most.sum(), n / 8)
        return len(self._fitter.offset) * size**2 * (n + 3 * size)

    def _make_room(self) -> bool:
        """Set how many centres each term may have next, and say whether one was held back that now gets more."""
        sizes = np.array([len(term.centres) for term in self.fit.expansion.terms], int)
        useful = int(60 + _CENTRES_EACH * self.fit.n_fitted / len(self._fitter.offset))
        limits = np.minimum([slot.most_centres for slot in self._form.slots], useful)
        is_growing = ((sizes > 0.9 * self._most) & (self._most < limits)).any()
        self._most = np.minimum(25 + 1.4 * sizes, limits).astype(int)
        return bool(is_growing)

    def start_dispersion(self, logit: float) -> None:
        """Start from this dispersion, and not from next to none."""
        self._vector[DISPERSION] = logit

    def advance(self) -> None:
        """Take the planned step, move the sites towards the last fit, fit them, and plan the next step."""
        fitter, self._vector = self._fitter, self._vector + self.step
        if hasattr(self, "fit"):
            self.guess = self.guess.towards(self.fit.guess)
        sites = fitter.sites(self.guess)
        expansion = fitter.expand(self._form, self._vector, sites, self._most.tolist())
        self.fit = fitter.fit(self._form, self._vector, expansion, sites)
        self._plan(self._make_room())

    def settle(self) -> None:
        """End the climb: move the sites until they rest, and score that fit."""
        if (settled := self._fitter.settle(self.fit, self.guess)) is not self.fit:
            self.fit, self.log_posterior = settled, log_evidence(settled, self._fitter) + self._log_prior

    def _plan(self, is_growing: bool) -> None:
        """Score the fit, and set the next step.

        The score may yet gain `hope` from further steps, and `slack` from better sites. `unrest` is under 1 once
        another round is not worth its time.
        """
        fitter = self._fitter
        found, away = derivatives(self.fit, fitter.cells.cluster), self._vector - self._prior_mean
        gradient = found.gradient - self._prior_precision @ away
        self.curvature = found.information + self._prior_precision
        occam = np.linalg.slogdet(self._prior_precision)[1] - np.linalg.slogdet(self.curvature)[1]
        occam -= away @ self._prior_precision @ away
        self._log_prior = occam / 2 + np.log(PRIOR_SHARES[self._form.name])
        self.log_posterior = log_evidence(self.fit, fitter) + self._log_prior

        step = _bounded_step(self.curvature, gradient, self._longest)
        # The average information overstates the curvature far from the peak: keep going faster, turn back slower.
        self._pace = np.minimum(
            self._pace * np.select([step * self.step > 0, step * self.step < 0], [1.3, 0.5], 1), 1.7
        )
        self.step = np.clip(step * self._pace, -self._longest, self._longest)
        if step[DISPERSION] > 0.5 and not is_growing:  # from far below, Newton's steps are much too short
            leap = matching_dispersion(self.fit, fitter.cells.cluster) - self._vector[DISPERSION]
            self.step[DISPERSION] = max(self.step[DISPERSION], leap - 0.5)
        # Newton's method expects to gain half of this. The additive form is cheap to keep, and slow to start.
        promise = float(gradient @ np.linalg.solve(self.curvature, gradient))
        missed = shortfall(self.fit, self.guess)
        self.slack = 8 * missed  # the estimate is low where a class is absent from very many trials
        self.hope = np.inf if is_growing else promise * (1 if self._form.has_surface else 2)
        negligible = _SETTLED + _SETTLED_EACH * self.fit.n_fitted
        self.unrest = np.inf if is_growing else max(abs(gradient @ self.step) / 2 / negligible, missed)


def _bounded_step(curvature: Array, gradient: Array, longest: Array) -> Array:
    """Return Newton's step, with each hyperparameter that would go too far held back."""
    brake = np.zeros(len(gradient))
    for _ in range(20):
        step = np.linalg.solve(curvature + np.diag(brake), gradient)
        if (np.abs(step) <= longest).all():
            break
        brake += (brake + 1) * np.maximum(np.abs(step) / longest - 0.7, 0)
    return step
