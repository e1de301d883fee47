"""Figures that judge a fit."""

from collections.abc import Mapping

from matplotlib.axes import Axes

from probsurf.checking.diagnostics import Check, check_model
from probsurf.estimators.base import Estimator
from probsurf.estimators.describing import Shares
from probsurf.plots.common import Artists, axes_or_new, colours, text


def reliability(checks: Estimator | Check | Mapping[str, Check], *, ax: Axes | None = None) -> Artists:
    """Draw observed against predicted proportions on held-out data, with error bars.

    `checks` come from `probsurf.diagnostics`. A fitted model is cross-validated first.
    """
    checks = check_model(checks) if isinstance(checks, Estimator) else checks
    named = {"model": checks} if isinstance(checks, Check) else checks
    ax = axes_or_new(ax)
    lines = [
        ax.plot(
            check.reliability["predicted"],
            check.reliability["observed"],
            "o-",
            color=colour,
            label=text(name),
        )[0]
        for (name, check), colour in zip(named.items(), colours(len(named)), strict=True)
    ]
    tables = [check.reliability for check in named.values()]
    bars = [
        ax.vlines(table["predicted"], table["lower"], table["upper"], color=line.get_color())
        for table, line in zip(tables, lines, strict=True)
    ]
    ends = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    (diagonal,) = ax.plot(ends, ends, "--", color="grey", linewidth=1, zorder=0, label="perfect")
    ax.set(
        xlabel="predicted proportion",
        ylabel="observed proportion, held out",
        xlim=ends,
        ylim=ends,
        aspect="equal",
    )
    return {"lines": lines, "bars": bars, "diagonal": diagonal, "legend": ax.legend(fontsize="small")}


def tuning_curve(model: Estimator, *, ax: Axes | None = None) -> Artists:
    """Draw what tuning weighed.

    That is the leave-one-out loss around the length scale for the published processes, the probability of each
    degree for the partition of unity, and the share of each term for the calibrated process.
    """
    tuning = model.tuning()
    ax, (colour,) = axes_or_new(ax), colours(1)
    if isinstance(tuning, Shares):
        shares = tuning.probabilities
        ax.set(xlabel=text(tuning.name), ylabel=tuning.measure)
        return {"bars": ax.bar(list(map(text, shares)), list(shares.values()), color=colour)}
    (line,) = ax.semilogx(tuning.values, tuning.losses, color=colour)
    (chosen,) = ax.plot(*tuning.chosen, "o", color=colour)
    ax.set(xlabel=text(tuning.name), ylabel=text(tuning.loss_name))
    return {"line": line, "chosen": chosen}
