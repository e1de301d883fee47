"""What a fit shows and where it is weak, in plain words."""

import numpy as np

from probsurf.checking.diagnostics import Check
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, curve_column, map_axes
from probsurf.plots.common import shown_data, subject
from probsurf.posterior import Posterior


def percent(p: float) -> str:
    """Return a probability as a percentage, with the digits that a rare event needs."""
    digits = int(np.clip(np.ceil(-np.log10(max(min(p, 1 - p), 1e-9))) - 1, 0, 6))
    return f"{100 * p:.{digits if 0 < p < 1 else 0}f}%"


def lead(model: DecidingEstimator) -> str:
    """Return the headline: how much data, and the range of the estimate."""
    data, view = model.training_.data, model.view()
    shares = data.totals / max(data.totals.sum(), 1e-300)
    words = f"The estimate rests on {data.totals.sum():,.0f} observations at {data.n_places:,} locations. "
    if len(shares) > 2:
        top = int(shares.argmax())
        return (
            words
            + f"Of the {len(shares)} classes the commonest is {view.classes[top]}, at {percent(shares[top])}."
        )
    view = model.view_of()
    if (j := curve_column(model)) is not None:
        means = model.posterior_at(shown_data(model).x, view).mean
        return (
            f"The estimate rests on {data.totals.sum():,.0f} observations at {data.n_places:,} points. "
            "Over their range of "
            f"{model.training_.inputs.names[j]}, the probability of “{subject(model, view)}” lies between "
            f"{percent(means.min())} and {percent(means.max())}."
        )
    low, high = np.quantile(model.posterior_at(shown_data(model).x, view).mean, [0.05, 0.95])
    return words + (
        f"Overall, {percent(float(shares[view.positive]))} of them are “{subject(model, view)}”. At nine locations in "
        f"ten, the estimated probability is between {percent(low)} and {percent(high)}."
    )


def cautions(model: DecidingEstimator, check: Check | None, shown: Posterior | None = None) -> list[str]:
    """Return what a reader should bear in mind, the most pressing first, given any posterior that is `shown`."""
    data, own = model.training_.data, model.cautions()
    found = [caution.text for caution in own if caution.pressing]
    if check and check.coverage < check.level - 0.05:
        found.append(
            f"The intervals are too narrow: only {percent(check.coverage)} of the held-out counts fell inside their "
            f"{100 * check.level:g}% intervals. The true uncertainty is greater than shown."
        )
    if check and check.log_loss >= check.baseline_log_loss:
        found.append(
            "The model predicted new locations no better than one overall rate did. Do not act on its pattern."
        )
    if data.n_places < 30 or data.totals.min() < 10:
        found.append(
            "There are few locations, or few observations of some class, so the estimate rests heavily on assumptions."
        )
    if model.training_.unlocated.any():
        found.append(
            "Some sites are at exactly (0, 0), and are probably unlocated. They count in the fit, but are not mapped."
        )
    shown = shown or Slice.through(model, map_axes(model), None, 40).posterior(model.view())
    if (blank := shown.extrapolated.mean()) > 0.02:
        found.append(
            f"About {percent(blank)} of the range shown has next to no data nearby. "
            f"There, the estimate is little more than a guess."
        )
    found += [caution.text for caution in own if not caution.pressing]
    found.append(
        "The estimate assumes that the locations and the observations were not picked for their outcome. "
        "It shows association, not cause."
    )
    return found
