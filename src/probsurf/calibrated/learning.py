"""Learning every form at once: they climb side by side, and one that falls far behind is dropped."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from scipy.special import softmax

from probsurf.calibrated.climb import Climb
from probsurf.calibrated.fitting import Fit, Fitter, Guess
from probsurf.calibrated.forms import DISPERSION, Form, dispersion
from probsurf.data.checks import Array
from probsurf.runtime.progress import progress
from probsurf.runtime.threads import run_all, use_threads

_WORTH_THREADS = 3e7  # multiplications; below this, threads mostly wait for the interpreter
_MOST_ROUNDS = 25
_HOPELESS = 8.0  # the gap in log evidence at which a form is dropped
_LEAST_SHARE = 0.02
_SCORE = attrgetter("log_posterior")
_PROBED_FROM, _PROBE_CENTRES = 500, 250


@dataclass(frozen=True)
class Learned:
    """A fit, its form's posterior `share`, and a root of its hyperparameters' posterior covariance."""

    fit: Fit
    share: float
    spread: Array


def _for_each(function: Callable[[Climb], None], climbs: list[Climb]) -> None:
    with use_threads(None if max(climb.work for climb in climbs) > _WORTH_THREADS else 1):
        run_all(function, climbs)


def _contenders(climbs: list[Climb], haste: float) -> list[Climb]:
    """Return the climbs that may yet come near the best. `haste` discounts their further steps."""
    least = max(map(_SCORE, climbs)) - _HOPELESS
    return [c for c in climbs if c.log_posterior + c.slack + c.hope / haste >= least]


def _probe(fitter: Fitter, form: Form, scales: Array, guess: Guess) -> tuple[Array, Guess]:
    """Return twice the length scales, with their fit, unless that fit asks for shorter ones or for more noise.

    The first rounds cost the most, and on a smooth surface they would only walk towards longer length scales.
    """
    climb = Climb(fitter, form, 2 * scales, guess, _PROBE_CENTRES)
    climb.advance()
    step = climb.step[form.slots[0].scales]
    if step[scales < 2 * scales.min()].mean() < -0.15 or climb.step[DISPERSION] > 0.5:
        return scales, guess
    return 2 * scales * np.exp(step), guess.towards(climb.fit.guess)


def _race(climbs: list[Climb]) -> list[Climb]:
    """Advance the climbs until they rest, and return those that have kept up."""
    with progress("Tuning") as advance:
        for done in range(_MOST_ROUNDS):
            _for_each(Climb.advance, climbs)
            haste = 1.6 ** max(done - 4, 0)  # late rounds mostly chase the noise of choosing centres afresh
            if done:
                climbs = _contenders(climbs, haste)
                if all(climb.unrest < haste for climb in climbs):
                    break
            advance()
    return climbs


def learn(fitter: Fitter, forms: list[Form], scales: Array, guess: Guess) -> list[Learned]:
    """Return the forms that keep a share, largest first, from first guesses at the scales and the log odds."""
    if len(fitter.cells.points) >= _PROBED_FROM:
        scales, guess = _probe(fitter, next(form for form in forms if form.name == "even"), scales, guess)
    most = 150 + len(fitter.cells.points) // 6
    climbs = _race([Climb(fitter, form, scales, guess, most) for form in forms])
    lead = max(climbs, key=_SCORE).fit
    if not lead.form.has_surface and dispersion(lead.vector) * np.median(fitter.cells.cluster) > 1:
        # The surfaces took that noise for detail. Their evidence may have a higher peak that leaves it as noise.
        again = Climb(fitter, forms[0], scales, guess, most)
        again.start_dispersion(lead.vector[DISPERSION] - 0.5)
        tries = _race([again]) + [climb for climb in climbs if climb.fit.form is forms[0]]
        climbs = [max(tries, key=_SCORE), *(climb for climb in climbs if climb not in tries)]
    least = max(map(_SCORE, climbs)) + np.log(_LEAST_SHARE)
    climbs = [climb for climb in climbs if climb.log_posterior + climb.slack >= least]
    _for_each(Climb.settle, climbs)
    shares = softmax([climb.log_posterior for climb in climbs])
    kept = [k for k in np.argsort(-shares) if shares[k] > _LEAST_SHARE]
    spreads = {k: np.linalg.cholesky(np.linalg.inv(climbs[k].curvature)) for k in kept}
    return [Learned(climbs[k].fit, float(shares[k] / shares[kept].sum()), spreads[k]) for k in kept]
