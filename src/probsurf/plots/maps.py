"""The probability over two inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke

from probsurf.data.checks import Array, one_of, whole
from probsurf.data.locations import Locations
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, coordinates, map_axes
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
from probsurf.posterior import Posterior

MASK = "#dddddd"
_LEAST_COLOURED = 12  # square points: the colour of a smaller marker is hard to tell


def map_slice(
    model: DecidingEstimator,
    inputs: Sequence[Any] | None,
    at: Mapping[Any, Any] | None,
    resolution: int,
    window: Any = None,
) -> Slice:
    """Return the slice that a map shows."""
    model.check_fitted()
    inputs = map_axes(model) if inputs is None else inputs
    if len(inputs) != 2:
        raise ValueError(f"A map needs two inputs, not {len(inputs)}. For one, the overview draws a curve.")
    return Slice.through(model, inputs, at, whole(resolution, "resolution", 2, 5000), window)


def aspect_at(latitude: float) -> float:
    """Return the length of a degree north over that of a degree east, at a latitude in radians, and at most 5."""
    return float(1 / max(np.cos(latitude), 0.2))


def _aspect(grid: Slice) -> float | None:
    """Return a map's aspect: that of the ground for coordinates, 1 where two ranges are alike, else None."""
    kinds = {part.kind for part in grid.model.training_.space.parts if set(part.columns) & set(grid.columns)}
    across, up = (place(grid, k, ticks) for k, ticks in enumerate(grid.ticks))
    if kinds == {"sphere"}:
        return aspect_at(np.radians(up.mean()))
    is_ground = kinds == {"plane"} or grid.columns == coordinates(grid.model)
    return 1.0 if is_ground or (kinds == {"line"} and 0.25 < np.ptp(across) / np.ptp(up) < 4) else None


def height_over_width(grid: Slice) -> float:
    """Return the shape that a map will have."""
    aspect = _aspect(grid)
    return (
        aspect * np.ptp(place(grid, 1, grid.ticks[1])) / np.ptp(place(grid, 0, grid.ticks[0]))
        if aspect
        else 0.8
    )


def draw_frame(grid: Slice, ax: Axes) -> None:
    """Name a map's axes, and give it its shape."""
    label_axes(grid, ax)
    ax.set_aspect(_aspect(grid) or "auto")


def draw_image(
    grid: Slice, values: Array, extrapolated: Array, ax: Axes, colour_map: Any, **style: Any
) -> Any:
    """Draw a value for each cell of a slice, grey where it is extrapolated."""
    cells, colour_map = (
        np.ma.masked_array(values, extrapolated).reshape(grid.shape),
        colour_map.with_extremes(bad=MASK),
    )
    alongs = [place(grid, k, ticks) for k, ticks in enumerate(grid.ticks)]
    if grid.is_even:
        halves = [(each[1] - each[0]) / 2 if len(each) > 1 else 0.5 for each in alongs]
        extent: Any = [
            end
            for each, half in zip(alongs, halves, strict=True)
            for end in (each[0] - half, each[-1] + half)
        ]
        image: Any = ax.imshow(
            cells, colour_map, origin="lower", extent=extent, interpolation="nearest", **style
        )
    else:
        image = ax.pcolormesh(*alongs, cells, cmap=colour_map, shading="nearest", **style)
        ax.set(xlim=alongs[0][[0, -1]], ylim=alongs[1][[0, -1]])
    ax.set_autoscale_on(False)
    draw_frame(grid, ax)
    return image


def draw_colour_bar(artist: Any, name: str, ax: Axes) -> Any:
    """Draw a colour bar as tall as the map."""
    return ax.figure.colorbar(artist, ax.inset_axes((1.03, 0, 0.035, 1)), label=text(name))


def _places(grid: Slice, data: Locations) -> list[Array]:
    return [place(grid, k, data.x[:, j]) for k, j in enumerate(grid.columns)]


def _draw_rings(grid: Slice, ax: Axes) -> Any:
    """Draw the locations as rings, through which the map shows."""
    data = shown_data(grid.model)
    x, y = _places(grid, data)
    return ax.scatter(
        x,
        y,
        marker_sizes(data.trials),
        "none",
        edgecolors="white",
        linewidths=0.5,
        alpha=0.8 if len(x) < 500 else 0.4,
        path_effects=[withStroke(linewidth=1.1, foreground="#333333")],  # so that they show on grey too
    )


def _draw_classes(grid: Slice, ax: Axes) -> Any:
    """Draw each location in the colour of its commonest class."""
    data = shown_data(grid.model)
    x, y = _places(grid, data)
    palette = colours(data.counts.shape[1])
    fills = [palette[s] for s in data.counts.argmax(axis=1)]
    sizes = _LEAST_COLOURED + 2 * marker_sizes(data.trials)
    return ax.scatter(x, y, sizes, fills, edgecolors="white", linewidths=0.3)


def _class_legend(model: DecidingEstimator, ax: Axes) -> Any:
    names = list(map(text, model.classes_))
    title = model.training_.outcome
    patches = [Patch(color=colour) for colour in colours(len(names))]
    return ax.legend(
        patches,
        names,
        title=title and text(title),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        ncols=1 + len(names) // 15,
    )


def colour_range(posterior: Posterior) -> tuple[float, float]:
    """Return the range of the means, widened to their uncertainty: a flat map must not show hot spots."""
    shown = slice(None) if posterior.extrapolated.all() else ~posterior.extrapolated
    mean, std = posterior.mean[shown], float(np.median(posterior.std[shown]))
    margin = max(2 * std - np.ptp(mean) / 2, 0)
    return max(mean.min() - margin, 0), min(mean.max() + margin, 1)


def surface(
    model: DecidingEstimator,
    show: str = "mean",
    *,
    t: float | None = None,
    level: float = 0.95,
    inputs: Sequence[Any] | None = None,
    at: Mapping[Any, Any] | None = None,
    label: Any = None,
    data: bool = True,
    window: Any = None,
    resolution: int = 160,
    ax: Axes | None = None,
) -> Artists:
    """Map the ``"mean"``, the interval's ``"width"``, or the ``"exceedance"`` of `t`. Extrapolated areas are grey.

    With more inputs, `inputs` picks two and the others are held `at` given values, by default their medians.
    With more classes, `label` names one. `data` adds the locations, sized by trials. `window` is a low
    and a high for each of the two inputs.
    """
    if (one_of(show, "show", ("mean", "width", "exceedance")) == "exceedance") != (t is not None):
        raise ValueError("t goes with show='exceedance', and is needed there.")
    grid = map_slice(model, inputs, at, resolution, window)
    view, ax = model.view_of(label), axes_or_new(ax)
    posterior, about = grid.posterior(view), f"P({subject(model, view)})"
    if t is not None:
        values, name, palette = posterior.exceedance(t), f"chance that {about} > {t:g}", "cividis"
        limits: tuple[float | None, float | None] = (0, 1)
    elif show == "width":
        values = np.diff(posterior.interval(level), axis=0)[0]
        name, palette, limits = f"width of the {100 * level:g}% interval", "magma", (0, None)
    else:
        values, name, palette, limits = posterior.mean, about, "viridis", colour_range(posterior)
    image = draw_image(
        grid, values, posterior.extrapolated, ax, colormaps[palette], vmin=limits[0], vmax=limits[1]
    )
    artists = {"image": image, "colorbar": draw_colour_bar(image, name, ax)}
    return artists | ({"data": _draw_rings(grid, ax)} if data else {})


def class_regions(
    model: DecidingEstimator,
    *,
    inputs: Sequence[Any] | None = None,
    at: Mapping[Any, Any] | None = None,
    window: Any = None,
    resolution: int = 160,
    ax: Axes | None = None,
) -> Artists:
    """Map the class that ``predict`` gives, with each location in the colour of its commonest class."""
    grid = map_slice(model, inputs, at, resolution, window)
    ax, q = axes_or_new(ax), len(model.classes_)
    posterior = grid.posterior(replace(model.view(), positive=None))
    palette = ListedColormap(colours(q))
    image = draw_image(
        grid,
        model.decide(posterior.mean),
        posterior.extrapolated,
        ax,
        palette,
        vmin=-0.5,
        vmax=q - 0.5,
        alpha=0.45,
    )
    return {"image": image, "data": _draw_classes(grid, ax), "legend": _class_legend(model, ax)}


def boundaries(
    model: DecidingEstimator, n_draws: int = 60, *, random_state: Any = 0, ax: Axes | None = None
) -> Artists:
    """Draw the posterior mean's decision boundary thickly, over faint ones from joint draws, with the data."""
    found = model.boundary(n_draws, random_state=random_state)
    grid = map_slice(model, [0, 1], None, 2)
    ax = axes_or_new(ax)

    def lines(curves: list[Array], **style: Any) -> LineCollection:
        placed = [np.column_stack([place(grid, k, curve[:, k]) for k in (0, 1)]) for curve in curves]
        ax.add_collection(collection := LineCollection(placed, color="black", **style))
        return collection

    draws = lines(
        [curve for draw in found.draws for curve in draw], linewidth=0.6, alpha=min(0.5, 4 / max(n_draws, 1))
    )
    artists = {
        "draws": draws,
        "data": _draw_classes(grid, ax),
        "mean": lines(found.mean, linewidth=2.5),
    }
    ax.set(xlim=place(grid, 0, grid.ticks[0]), ylim=place(grid, 1, grid.ticks[1]))
    draw_frame(grid, ax)
    return artists | {"legend": _class_legend(model, ax)}
