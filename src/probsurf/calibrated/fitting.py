"""One form, at one vector of hyperparameters, fitted to cells."""

from dataclasses import dataclass, replace

import numpy as np

from probsurf.calibrated.cells import Cells
from probsurf.calibrated.centres import choose_centres
from probsurf.calibrated.expansion import Expansion
from probsurf.calibrated.forms import Form, dispersion
from probsurf.calibrated.inference import Sites, Weights, design_effect, logistic_moments
from probsurf.data.checks import Array
from probsurf.data.counts import row_totals
from probsurf.sums import Placement

_MOST_STEPS = 40
_LONGEST_MOVE = 3.0  # of a log odds, between two placings of the sites; Newton's method can diverge beyond


@dataclass(frozen=True)
class Guess:
    """The mean and variance of the log odds at the cells, less its offset: where sites are placed."""

    mean: Array
    variance: Array

    def towards(self, other: "Guess", pace: float = 1) -> "Guess":
        """Return a damped step towards a newer guess."""
        old = np.where(self.variance > 0, self.variance, other.variance)
        longest = _LONGEST_MOVE + np.sqrt(old) / 2
        return Guess(
            self.mean + pace * np.clip(other.mean - self.mean, -longest, longest),
            old * (other.variance / old) ** (pace / 2),
        )


@dataclass(frozen=True)
class Fit:
    """Features at the cells, their weights' posterior given `sites`, and the log odds that results."""

    form: Form
    vector: Array
    expansion: Expansion
    features: Array
    unresolved: Array
    sites: Sites
    weights: Weights
    log_evidence: float
    guess: Guess

    @property
    def n_fitted(self) -> float:
        """The degrees of freedom that the fit uses."""
        return float(np.vdot(self.sites.precision, self.guess.variance))


@dataclass(frozen=True)
class Fitter:
    """Fits forms to cells. `offset` is each latent class's overall log odds."""

    cells: Cells
    offset: Array
    placement: Placement

    def sites(self, guess: Guess) -> Sites:
        """Return the sites of independent trials."""
        return Sites.at(self.cells.counts, self.offset, guess.mean, guess.variance)

    def expand(self, form: Form, vector: Array, sites: Sites, most: list[int], boost: float = 1) -> Expansion:
        """Return features with enough centres for `boost` times the sites' information, up to `most` a term."""
        information = (
            boost * sites.precision.max(axis=0) / design_effect(self.cells.cluster, dispersion(vector))
        )
        centres = []
        for k, (slot, limit) in enumerate(zip(form.slots, most, strict=True)):
            term, points = form.term(vector, k, np.empty(0)), self.cells.points
            felt = information * term.deviation(points, self.placement) ** 2
            centres.append(
                choose_centres(points[:, slot.axes], self.cells.luck, felt, term.metric, term.kernel, limit)
            )
        return form.expansion(vector, centres)

    def fit(self, form: Form, vector: Array, expansion: Expansion, sites: Sites) -> Fit:
        """Return the fit to one set of sites."""
        return self._solve(
            form, vector, expansion, *expansion.features(self.cells.points, self.placement), sites
        )

    def _solve(
        self,
        form: Form,
        vector: Array,
        expansion: Expansion,
        features: Array,
        unresolved: Array,
        sites: Sites,
    ) -> Fit:
        sites = sites.blurred(design_effect(self.cells.cluster, dispersion(vector)), unresolved)
        weights = Weights.solve(equations := sites.normal_equations(features))
        evidence = weights.log_evidence(sites, equations)
        guess = Guess(*weights.log_odds(features))
        return Fit(form, vector, expansion, features, unresolved, sites, weights, evidence, guess)

    def refit(self, fit: Fit, guess: Guess) -> Fit:
        """Return the fit with the same features, and sites placed at `guess`."""
        return self._solve(
            fit.form, fit.vector, fit.expansion, fit.features, fit.unresolved, self.sites(guess)
        )

    def settle(self, fit: Fit, guess: Guess) -> Fit:
        """Move the sites, last placed at `guess`, until the log odds stop moving."""
        pace, last = 1.0, np.inf
        for _ in range(_MOST_STEPS):
            # Where classes are cleanly apart the variance is huge, so the counts must be seen to settle too.
            p, q = (
                logistic_moments(each.mean + self.offset[:, None], each.variance)[0]
                for each in (guess, fit.guess)
            )
            trials = row_totals(self.cells.counts) / design_effect(self.cells.cluster, dispersion(fit.vector))
            unrest = np.mean((trials * (p - q)) ** 2 / (1 + trials * np.minimum(p * (1 - p), q * (1 - q))))
            if unrest < 3e-3 and np.mean((fit.guess.mean - guess.mean) ** 2 / fit.guess.variance) < 3e-3:
                break
            pace = max(pace / 2, 0.05) if unrest > last else min(1.1 * pace, 1)
            last = unrest
            guess = guess.towards(fit.guess, pace)
            fit = self.refit(fit, guess)
        return fit

    def with_counts(self, counts: Array) -> "Fitter":
        """Return a fitter for the same cells, with counts of independent trials."""
        return replace(self, cells=Cells(self.cells.points, counts, np.ones(len(counts))))
