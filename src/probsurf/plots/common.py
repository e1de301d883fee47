"""What the figures share: colours, labels, and slices through a model's inputs."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator, NullLocator

from probsurf.data.checks import Array
from probsurf.data.locations import Locations
from probsurf.data.samples import sample
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice
from probsurf.estimators.summary import describe
from probsurf.posterior import View

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
_MOST_SHOWN = 3000  # places; more markers would hide one another
_SECONDS_A_DAY = 86_400
Artists = dict[str, Any]


def colours(n: int) -> list[Any]:
    """Return `n` colours that can be told apart."""
    return list(_PALETTE[:n] if n <= len(_PALETTE) else colormaps["viridis"](np.linspace(0, 1, n)))


def text(value: Any) -> str:
    """Return a user's text so that matplotlib shows it as it is, and not as mathematics or a hidden label."""
    return ("\u200b" if str(value).startswith("_") else "") + str(value).replace("$", r"\$")


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax`, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # it picks a back end, which a caller with its own axes does not need

    return pyplot.subplots(layout="constrained")[1]


def panels(figure: Figure, n: int, width: float, height: float, most_columns: int) -> list[Axes]:
    """Fill a figure with `n` axes of about the given size in inches."""
    rows = -(-n // most_columns)
    columns = -(-n // rows)
    figure.set_size_inches(width * columns, height * rows)
    return [figure.add_subplot(rows, columns, k + 1) for k in range(n)]


def subject(model: DecidingEstimator, view: View) -> str:
    """Return what the probability is of, such as ``rain = 1``."""
    if view.positive is None:
        return "class"
    training, label = model.training_, view.classes[view.positive]
    if training.is_in_words and len(view.classes) == 2:
        return "not " * (view.positive != model.view_of().positive) + str(training.outcome)
    if training.counted and list(view.classes) == [0, 1]:
        return ("" if label else "not ") + (training.outcome or "success")
    return f"{training.outcome} = {label}" if training.outcome else str(label)


def shown_data(model: DecidingEstimator) -> Locations:
    """Return each place with its pooled counts, or a fair sample of them if there are too many to draw."""
    some = sample(model.training_.data, _MOST_SHOWN, pooled=True).locations
    return replace(some, x=model.training_.space.unwrap(some.x))


def largest_levels(model: DecidingEstimator, j: int, most: int) -> Array:
    """Return the codes of the levels that have the most trials, in their own order."""
    data = shown_data(model)
    trials = np.bincount(data.x[:, j].astype(int), data.trials, len(model.training_.inputs.categories[j]))
    return np.sort(np.argsort(-trials, kind="stable")[:most]).astype(float)


def marker_sizes(trials: Array) -> Array:
    """Return areas in proportion to the trials, smaller where markers are many."""
    largest = np.clip(4000 / max(len(trials), 1), 4, 90) / (3 if len(set(trials)) == 1 else 1)
    return np.maximum(largest * trials / trials.max(initial=1e-300), 1)


def place(grid: Slice, k: int, values: Array) -> Array:
    """Return encoded values of a slice's k-th input as they lie along its axis, where times count in days."""
    return values / _SECONDS_A_DAY if grid.columns[k] in grid.inputs.times else values


def _round_values(least: float, extent: Array) -> list[float]:
    """Return the ticks of a log scale: 1, 2 and 5 in each decade if those are few, and any zero."""
    decades = np.log10(max(extent[1], least) / least)
    locator = (
        MaxNLocator(8, steps=[1, 2, 5, 10])
        if decades < 1
        else LogLocator(subs=(1, 2, 5) if decades < 3 else (1,), numticks=8)
    )
    values = locator.tick_values(least, max(extent[1], 2 * least))
    return [0.0] * bool(extent[0] == 0) + [each for each in values if 0.99 * least < each < 1.01 * extent[1]]


def spread_ticks(axis: Axis) -> None:
    """Give an axis only as many ticks as have room for their labels, which may be seven digits of metres."""
    axis.set_major_locator(_RoomyLocator())
    axis.set_major_formatter(lambda value, _: f"{value:,.10g}".replace("-", "−"))


class _RoomyLocator(MaxNLocator):
    def tick_values(self, vmin: float, vmax: float) -> Any:
        assert isinstance(self.axis, Axis)
        self.set_params(
            nbins=int(np.clip(self.axis.get_tick_space(), 1, 7)), steps=[1, 2, 5, 10], min_n_ticks=1
        )
        letters = max(len(f"{each:,.10g}") for each in super().tick_values(vmin, vmax))
        if isinstance(self.axis, XAxis):  # matplotlib allows for labels of about four letters
            self.set_params(nbins=int(np.clip(self.axis.get_tick_space() * 3.5 / max(letters, 3.5), 1, 7)))
        return super().tick_values(vmin, vmax)


def label_axes(grid: Slice, ax: Axes, *, caption: bool = True) -> None:
    """Name the axes after the columns, and say in a caption what is held fixed."""
    for axis, j in zip((ax.xaxis, ax.yaxis), grid.columns, strict=False):
        axis.set_label_text(text(grid.inputs.names[j]))
        if j in grid.inputs.times:
            axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
            axis.set_major_formatter(ConciseDateFormatter(locator))
        elif least := grid.model.training_.space.least_of(j):
            scale = ax.set_xscale if axis is ax.xaxis else ax.set_yscale
            if (extent := grid.model.training_.space.extent[j])[0] > 0:
                scale("log")
            else:  # zero gets a short, even stretch of its own
                scale("symlog", linthresh=least, linscale=max(np.log10(max(extent[1], least) / least), 1) / 7)
            axis.set_major_locator(FixedLocator(_round_values(least, extent)))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(NullLocator())
        elif labels := grid.inputs.categories.get(j):
            step = len(labels) // 12 + 1
            axis.set_ticks(range(0, len(labels), step), list(map(text, labels[::step])))
        elif len(grid.columns) == 2:
            spread_ticks(axis)
    if caption and (held := held_text(grid, grid.columns, 3)):
        ax.set_title(f"at {held}", loc="left", fontsize="small")


def held_text(grid: Slice, free: Collection[int], most: int) -> str:
    """Return the values at which a slice holds the inputs other than the `free` ones."""
    values = list(grid.inputs.decode(grid.fixed[None]).items())
    order = sorted(set(range(len(values))) - set(free), key=lambda j: (j not in grid.inputs.categories, j))
    held = [f"{values[j][0]} = {describe(values[j][1][0])}" for j in order]
    return text(", ".join(held[:most]) + (", …" if len(held) > most else ""))
