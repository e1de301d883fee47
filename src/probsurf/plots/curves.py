"""The probability along one input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice
from probsurf.plots.common import (
    Artists,
    axes_or_new,
    colours,
    label_axes,
    largest_levels,
    marker_sizes,
    panels,
    place,
    shown_data,
    subject,
    text,
)
from probsurf.posterior import Posterior, View

_STEPS, _DRAWS = 30, 300  # of an effect: enough for the eye
_MOST_LEVELS, _MOST_LINES, _LETTERS, _RUG = 12, 6, 30, 500  # what a panel can show clearly
_MARGIN = 0.03  # of an axis, beside the data


def curve(
    model: DecidingEstimator,
    along: Any = 0,
    *,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    label: Any = None,
    window: Any = None,
    ax: Axes | None = None,
) -> Artists:
    """Draw the mean along one input, with its band and the data sized by trials.

    The line is dotted where it is extrapolated. With more inputs it is this one's `effect`, with a rug of the data,
    unless `at` holds others at given values; the rest are then at their medians. Beside one category, there is a
    line for each of its largest levels. With more classes all are drawn, unless `label` names one. `window`
    is the low and the high end.
    """
    grid = Slice.through(model, [along], at, 300, window)
    ax = axes_or_new(ax)
    artists = _draw(grid, not at, level, label, ax)
    label_axes(grid, ax, caption=bool(at))
    _name_levels(grid, ax)
    return artists


def _name_levels(grid: Slice, ax: Axes) -> None:
    if labels := grid.inputs.categories.get(j := grid.columns[0]):
        shown = [text(labels[int(code)]) for code in largest_levels(grid.model, j, _MOST_LEVELS)]
        is_crowded = sum(map(len, shown)) > _LETTERS
        ax.set_xticks(
            range(len(shown)), shown, rotation=45 * is_crowded, ha="right" if is_crowded else "center"
        )
        if len(shown) < len(labels):
            ax.set_xlabel(f"{ax.get_xlabel()}: the {len(shown)} largest of {len(labels):,}")


@dataclass(frozen=True)
class _Line:
    """One curve: a `column` of the `posterior` along an input, and the class whose share of the `data` goes with it."""

    name: Any
    posterior: Posterior
    column: int
    class_index: int
    data: Locations | None


def _lines(grid: Slice, averages: bool, view: View) -> list[_Line]:
    model, (j,), data = grid.model, grid.columns, shown_data(grid.model)
    others = [k for k in range(len(grid.fixed)) if k != j]
    is_numeric = j not in grid.inputs.categories
    if averages and is_numeric and view.positive is not None and len(grid.inputs.categories) == 1:
        ((k, labels),) = grid.inputs.categories.items()
        if len(others) == 1 or len(labels) <= _MOST_LINES:
            return [
                _Line(
                    labels[int(code)],
                    model.effect_at(j, grid.ticks[0], view, _DRAWS, 0, {k: code})
                    if len(others) > 1
                    else replace(grid, fixed=np.full(2, code)).posterior(view),
                    0,
                    view.positive,
                    None if len(others) > 1 else data.take(data.x[:, k] == code),
                )
                for code in largest_levels(model, k, _MOST_LINES)
            ]
    posterior = (
        model.effect_at(j, grid.ticks[0], view, _DRAWS, 0) if averages and others else grid.posterior(view)
    )
    classes = range(len(view.classes)) if view.positive is None else [view.positive]
    return [_Line(view.classes[s], posterior, k, s, None if others else data) for k, s in enumerate(classes)]


def _draw_estimate(
    line: _Line, x: Array, level: float, colour: Any, is_category: bool, ax: Axes
) -> tuple[Any, Any]:
    """Draw a line's mean and its band, as dots and bars for a category."""
    posterior, name = line.posterior, text(line.name)
    mean, lower, upper = (
        np.reshape(a, (len(x), -1))[:, line.column] for a in (posterior.mean, *posterior.interval(level))
    )
    if is_category:
        bars = ax.vlines(x, lower, upper, color=colour, alpha=0.4, linewidth=6)
        return ax.plot(x, mean, "o", color=colour, label=name)[0], bars
    band = ax.fill_between(x, lower, upper, color=colour, alpha=0.2, linewidth=0)
    (solid,) = ax.plot(x, np.where(posterior.extrapolated, np.nan, mean), color=colour, label=name)
    ax.plot(x, mean, ":", color=colour)
    return solid, band


def _draw_shares(grid: Slice, data: Locations, class_index: int, colour: Any, ax: Axes) -> Any:
    """Draw a class's observed share at each place, sized by trials."""
    if (j := grid.columns[0]) in grid.inputs.categories:
        data = data.take(np.isin(data.x[:, j], grid.ticks[0]))
        along = np.searchsorted(grid.ticks[0], data.x[:, j])
    else:
        along = place(grid, 0, data.x[:, j])
    shares = data.counts[:, class_index] / data.trials
    return ax.scatter(along, shares, marker_sizes(data.trials), color=colour, alpha=0.55, linewidths=0)


def _draw_rug(grid: Slice, ax: Axes) -> Any:
    along = place(grid, 0, shown_data(grid.model).x[:, grid.columns[0]])
    some, transform = along[:: len(along) // _RUG + 1], ax.get_xaxis_transform()
    return ax.vlines(some, 0, 0.03, transform=transform, color="black", alpha=0.25, linewidth=0.5)


def _draw(grid: Slice, averages: bool, level: float, label: Any, ax: Axes) -> Artists:
    model, (j,) = grid.model, grid.columns
    view = model.view() if label is None and len(model.classes_) > 2 else model.view_of(label)
    averages &= len(model.training_.data) > 0
    if is_category := j in grid.inputs.categories:
        grid = replace(grid, ticks=[largest_levels(model, j, _MOST_LEVELS)])
    elif averages and len(grid.fixed) - len(grid.inputs.categories) > 1:
        grid = replace(
            grid, ticks=[model.training_.space.steps(j, grid.ticks[0][0], grid.ticks[0][-1], _STEPS)]
        )
    x = np.arange(len(grid.ticks[0])) if is_category else place(grid, 0, grid.ticks[0])
    artists: Artists = {"mean": [], "band": [], "data": []}
    lines = _lines(grid, averages, view)
    for line, colour in zip(lines, colours(len(lines)), strict=True):
        mean, band = _draw_estimate(line, x, level, colour, is_category, ax)
        artists["mean"].append(mean)
        artists["band"].append(band)
        if line.data is not None and model.describes_the_records:
            artists["data"].append(_draw_shares(grid, line.data, line.class_index, colour, ax))
    if not artists["data"] and not is_category:
        artists["rug"] = _draw_rug(grid, ax)
    if least := model.training_.space.least_of(j):
        factor = (x[-1] / (x[0] or least)) ** _MARGIN
        ax.set_xlim(x[0] / factor or -least / 4, x[-1] * factor)
    else:
        margin = 0.5 if is_category else _MARGIN * (x[-1] - x[0])
        ax.set_xlim(x[0] - margin, x[-1] + margin)
    ax.set_ylabel(text(f"P({subject(model, view)}), with {100 * level:g}% band"))
    if len(lines) > 1:
        artists["legend"] = ax.legend(fontsize="small", ncols=1 + len(lines) // 9)
    return artists


def slices(
    model: DecidingEstimator,
    *,
    inputs: Sequence[Any] | None = None,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    label: Any = None,
    ax: Sequence[Axes] | None = None,
) -> list[Artists]:
    """Draw a `curve` along each input, or along some `inputs`. `ax` is one for each."""
    model.check_fitted()
    columns = range(model.n_features_in_) if inputs is None else inputs
    d = len(columns)
    if ax is None:
        from matplotlib import pyplot

        ax = slice_panels(pyplot.figure(layout="constrained"), d)
    each_axes: list[Axes] = list(np.array(ax, dtype=object).flat)
    if len(each_axes) != d:
        raise ValueError(f"ax must be {d} axes, one for each input.")
    drawn = []
    for j, each in zip(columns, each_axes, strict=True):
        grid = Slice.through(model, [j], at, 150)
        drawn.append(_draw(grid, not at, level, label, each))
        label_axes(grid, each, caption=False)
        _name_levels(grid, each)
        if (place_in_figure := each.get_subplotspec()) and not place_in_figure.is_first_col():
            each.set_ylabel("")
        if "legend" in drawn[-1] and any("legend" in before for before in drawn[:-1]):
            drawn[-1].pop("legend").remove()
    limits = np.array([each.get_ylim() for each in each_axes])
    for each in each_axes:
        each.set_ylim(limits.min(), limits.max())
    return drawn


def slice_panels(figure: Figure, n: int) -> list[Axes]:
    """Fill a figure with the axes for `n` slices."""
    return panels(figure, n, width=3.3, height=2.8, most_columns=4)
