"""The probability along one input."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice
from probsurf.plots.common import (
    Artists,
    axes_or_new,
    colours,
    label_axes,
    marker_sizes,
    place,
    shown_data,
    subject,
    text,
)


def curve(
    model: DecidingEstimator,
    along: Any = 0,
    *,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    label: Any = None,
    ax: Axes | None = None,
) -> Artists:
    """Draw the mean along one input, with its band and the data sized by trials.

    The line is dotted where it is extrapolated. With more inputs the others are held `at` given values, by
    default their medians, and the data are left out. With more classes all are drawn, unless `label` names one.
    """
    grid = Slice.through(model, [along], at, 300)
    ax = axes_or_new(ax)
    artists = _draw(grid, level, label, ax)
    label_axes(grid, ax)
    return artists


def _draw(grid: Slice, level: float, label: Any, ax: Axes) -> Artists:
    model = grid.model
    view = model.view() if label is None and len(model.classes_) > 2 else model.view_of(label)
    posterior = grid.posterior(view)
    x = place(grid, 0, grid.ticks[0])
    data = shown_data(model)
    classes = range(len(view.classes)) if view.positive is None else [view.positive]
    estimates = (
        np.reshape(values, (len(x), -1)).T for values in (posterior.mean, *posterior.interval(level))
    )
    artists: Artists = {"mean": [], "band": [], "data": []}
    for s, colour, mean, lower, upper in zip(classes, colours(len(classes)), *estimates, strict=True):
        name = text(view.classes[s])
        if grid.columns[0] in model.training_.inputs.categories:
            artists["band"].append(ax.vlines(x, lower, upper, color=colour, alpha=0.4, linewidth=6))
            artists["mean"] += ax.plot(x, mean, "o", color=colour, label=name)
        else:
            artists["band"].append(ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0))
            artists["mean"] += ax.plot(
                x, np.where(posterior.extrapolated, np.nan, mean), color=colour, label=name
            )
            ax.plot(x, np.where(posterior.extrapolated, mean, np.nan), ":", color=colour)
        if grid.is_whole:
            style: dict[str, Any] = {"color": colour, "alpha": 0.55, "linewidths": 0}
            points = place(grid, 0, data.x[:, 0]), data.counts[:, s] / data.trials
            artists["data"].append(ax.scatter(*points, marker_sizes(data.trials), **style))
    margin = 0.03 * (x[-1] - x[0]) if grid.columns[0] not in model.training_.inputs.categories else 0.5
    ax.set(
        ylabel=text(f"P({subject(model, view)}), with {100 * level:g}% band"),
        xlim=(x[0] - margin, x[-1] + margin),
    )
    if len(classes) > 1:
        artists["legend"] = ax.legend(fontsize="small", ncols=1 + len(classes) // 9)
    return artists


def slices(
    model: DecidingEstimator,
    *,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    label: Any = None,
    ax: Sequence[Axes] | None = None,
) -> list[Artists]:
    """Draw a `curve` along each input, with the others held fixed. `ax` is one for each input."""
    model.check_fitted()
    d = model.n_features_in_
    if ax is None:
        from matplotlib import pyplot

        ax = panels(pyplot.figure(layout="constrained"), d, 3.3, 2.8, 4)
    each_axes: list[Axes] = list(np.array(ax, dtype=object).flat)
    if len(each_axes) != d:
        raise ValueError(f"ax must be {d} axes, one for each input.")
    drawn = []
    for j, each in enumerate(each_axes):
        grid = Slice.through(model, [j], at, 150)
        drawn.append(_draw(grid, level, label, each))
        label_axes(grid, each, caption=False)
        if (place_in_figure := each.get_subplotspec()) and not place_in_figure.is_first_col():
            each.set_ylabel("")
        if j and "legend" in drawn[-1]:
            drawn[-1].pop("legend").remove()
    limits = np.array([each.get_ylim() for each in each_axes])
    for each in each_axes:
        each.set_ylim(limits.min(), limits.max())
    return drawn


def panels(figure: Any, n: int, width: float, height: float, most_columns: int) -> list[Axes]:
    """Fill a figure with `n` axes of about the given size in inches."""
    rows = -(-n // most_columns)
    columns = -(-n // rows)
    figure.set_size_inches(width * columns, height * rows)
    return [figure.add_subplot(rows, columns, k + 1) for k in range(n)]
