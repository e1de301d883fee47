"""What a fit shows and where it is weak, in plain words."""

import numpy as np

from probsurf.checking.diagnostics import Check
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, curve_column, map_axes
from probsurf.plots.common import shown_data, subject
from probsurf.posterior import Posterior

# Rules of thumb for when a caution is due.
_COVERAGE_SHORTFALL = 0.05  # below the intervals' level
_FEW_PLACES, _FEW_OF_A_CLASS = 30, 10
_NOTABLY_BLANK = 0.02  # of the range shown


def percent(p: float) -> str:
    """Return a probability as a percentage, with the digits that a rare event needs."""
    digits = int(np.clip(np.ceil(-np.log10(max(min(p, 1 - p), 1e-9))) - 1, 0, 6))
    return f"{100 * p:.{digits if 0 < p < 1 else 0}f}%"


def lead(model: DecidingEstimator) -> str:
    """Return the headline: how much data, and the range of the estimate."""
    data, view = model.training_.data, model.view()
    shares = data.totals / max(data.totals.sum(), 1e-300)
    basis = f"The estimate rests on {data.totals.sum():,.0f} observations at {data.n_places:,}"
    if len(shares) > 2:
        top = int(shares.argmax())
        return (
            f"{basis} locations. Of the {len(shares)} classes the commonest is {view.classes[top]}, "
            f"at {percent(shares[top])}."
        )
    view = model.view_of()
    means, about = model.posterior_at(shown_data(model).x, view).mean, subject(model, view)
    if (j := curve_column(model)) is not None:
        return (
            f"{basis} points. Over their range of {model.training_.inputs.names[j]}, the probability of "
            f"“{about}” lies between {percent(means.min())} and {percent(means.max())}."
        )
    low, high = np.quantile(means, [0.05, 0.95])
    return (
        f"{basis} locations. Overall, {percent(float(shares[view.positive]))} of them are “{about}”. At nine "
        f"locations in ten, the estimated probability is between {percent(low)} and {percent(high)}."
    )


def cautions(model: DecidingEstimator, check: Check | None, shown: Posterior | None = None) -> list[str]:
    """Return what a reader should bear in mind, the most pressing first, given any posterior that is `shown`."""
    data, own = model.training_.data, model.cautions()
    found = [caution.text for caution in own if caution.pressing]
    if check and check.coverage < check.level - _COVERAGE_SHORTFALL:
        found.append(
            f"The intervals are too narrow: only {percent(check.coverage)} of the held-out counts fell inside their "
            f"{100 * check.level:g}% intervals. The true uncertainty is greater than shown."
        )
    if check and check.log_loss >= check.baseline_log_loss:
        found.append(
            "The model predicted new locations no better than one overall rate did. Do not act on its pattern."
        )
    if data.n_places < _FEW_PLACES or data.totals.min() < _FEW_OF_A_CLASS:
        found.append(
            "There are few locations, or few observations of some class, so the estimate rests heavily on assumptions."
        )
    if model.training_.unlocated.any():
        found.append(
            "Some sites are at exactly (0, 0), and are probably unlocated. They count in the fit, but are not mapped."
        )
    shown = shown or Slice.through(model, map_axes(model), None, 40).posterior(model.view())
    if (blank := shown.extrapolated.mean()) > _NOTABLY_BLANK:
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
