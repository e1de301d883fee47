"""From data to a mixture of forms."""

from dataclasses import replace

import numpy as np

from probsurf.calibrated.cells import MOST_CELLS, Cells, cell_sides, pool
from probsurf.calibrated.completion import complete
from probsurf.calibrated.fitting import Fitter, Guess
from probsurf.calibrated.forms import Form
from probsurf.calibrated.inference import latent_classes, overall_log_odds
from probsurf.calibrated.learning import Learned, learn
from probsurf.calibrated.mixture import Calibrated
from probsurf.data.checks import Array
from probsurf.data.locations import Data
from probsurf.data.samples import sample
from probsurf.data.space import Space
from probsurf.posterior.beta import other_classes
from probsurf.process.losses import Criterion
from probsurf.process.priors import Fixed, smoothed_proportions
from probsurf.process.tuning import tune
from probsurf.process.update import Process
from probsurf.sums import Placement
from probsurf.sums.kernels import GAUSSIAN, Kernel

_PILOT_SCORED = 500  # locations; a first guess needs no more


def _prepare(
    data: Data, space: Space, placement: Placement, scales: Array | None
) -> tuple[Fitter, Array, Guess, Array | None]:
    """Return a fitter, the published process's length scales and log odds as first guesses, and any boxes' sides."""
    few = sample(data, MOST_CELLS, by_trials=True).locations
    unit = space.metric
    kernel = Kernel(GAUSSIAN)
    p = smoothed_proportions(data.totals)
    prior = Fixed(p * max(1, 0.5 / (1 - p.max())))
    pilot = Process(few, kernel, prior, False, unit, replace(placement, algorithm="auto"))
    if scales is None:
        criterion = Criterion(pilot, "deviance", _PILOT_SCORED + 25 * len(unit.ends))
        scales = tune(criterion, unit, kernel, "auto", roughly=True)[0].scales
    metric = unit.scaled(scales)
    sides = cell_sides(data, metric)
    cells = Cells.of(few) if sides is None else pool(data, sides)
    alpha = pilot.alpha(cells.points, cells.points, metric)[0]
    offset = overall_log_odds(data.totals)
    mean = np.clip(np.log(alpha / other_classes(alpha)).T[latent_classes(len(p))] - offset[:, None], -8, 8)
    return Fitter(cells, offset, placement), metric.scales, Guess(mean, np.zeros_like(mean)), sides


def calibrate(
    data: Data, space: Space, kernel: Kernel | None, prior: Array, placement: Placement
) -> Calibrated:
    """Learn the hyperparameters and fit the data."""
    fitter, scales, guess, sides = _prepare(data, space, placement, None)
    most_centres = int(max(700 / len(fitter.offset) ** 0.25, 200))
    learned = learn(fitter, Form.all(space, kernel, fitter.cells, scales, most_centres), scales, guess)
    members = [complete(each, fitter, data, sides) for each in learned]
    return Calibrated(members, fitter.offset, fitter.cells.points, prior, space.metric, placement)


def update(model: Calibrated, data: Data, space: Space, prior: Array) -> Calibrated:
    """Fit other data, keeping the hyperparameters and the forms' shares."""
    fitter, _, guess, sides = _prepare(data, space, model.placement, model.metric.scales / 1.5)
    members, sites = [], fitter.sites(guess)
    for old in model.members:
        expansion = fitter.expand(old.form, old.vector, sites, [slot.most_centres for slot in old.form.slots])
        fit = fitter.settle(fitter.fit(old.form, old.vector, expansion, sites), guess)
        members.append(complete(Learned(fit, old.share, old.spread), fitter, data, sides))
    return replace(model, members=members, offset=fitter.offset, points=fitter.cells.points, prior=prior)
