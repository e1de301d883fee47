"""The one figure that suits a model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import Slice, coordinates, curve_column
from probsurf.plots.common import held_text, largest_levels, panels
from probsurf.plots.curves import curve, slice_panels, slices
from probsurf.plots.maps import class_regions, height_over_width, map_slice, surface

_MOST_CLASS_MAPS, _MOST_LEVEL_MAPS = 5, 4


def _map_panels(
    figure: Figure, n: int, model: DecidingEstimator, where: dict[str, Any], columns: int = 0
) -> list[Axes]:
    """Return axes of about the maps' own shape, with wide maps in fewer columns."""
    shape = float(
        np.clip(
            height_over_width(map_slice(model, where.get("inputs"), None, 2, where.get("window"))), 0.35, 2
        )
    )
    width = 3.8 / np.sqrt(shape)
    return panels(
        figure, n, width + 1.8, width * shape + 0.7, columns or (3 if shape > 0.6 and n != 4 else 2)
    )


def _levels(model: DecidingEstimator, where: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the slice for each row of maps: the largest levels of the first category that is free."""
    at, grid = dict(where.get("at") or {}), map_slice(model, where.get("inputs"), None, 2)
    for j, labels in grid.inputs.categories.items():
        if j not in grid.columns and j not in model.training_.held(at):
            codes = largest_levels(model, j, _MOST_LEVEL_MAPS)
            return [where | {"at": at | {j: labels[int(code)]}} for code in codes] or [where]
    return [where]


def _maps(
    figure: Figure, model: DecidingEstimator, t: float | None, level: float, label: Any, where: dict[str, Any]
) -> None:
    """Draw the mean, the width and any exceedance. Each column of maps has one scale of colours."""
    rows = _levels(model, where)
    shows = {"mean": None, "width": None} | ({} if t is None else {"exceedance": t})
    axes = _map_panels(figure, len(rows) * len(shows), model, where, len(shows) * (len(rows) > 1))
    for k, (show, limit) in enumerate(shows.items()):
        images = [
            surface(model, show, t=limit, level=level, label=label, data=not k, ax=ax, **each)["image"]
            for each, ax in zip(rows, axes[k :: len(shows)], strict=True)
        ]
        ends = [image.get_clim() for image in images]
        for image in images:
            image.set_clim(np.min(ends), np.max(ends))


def overview(
    model: DecidingEstimator, *, t: float | None = None, level: float = 0.95, label: Any = None, **where: Any
) -> Figure:
    """Return a new figure: a curve for one input, maps for two or for coordinates, and otherwise slices.

    Maps show the mean and the interval's width, and the exceedance of `t` if it is given, with a row for each
    of a category's largest levels. `inputs`, which is one column or two,
    `at` and `window` choose a slice, as in `surface`. The figure does not belong to pyplot.
    """
    model.check_fitted()
    figure = Figure(layout="constrained")
    d = model.n_features_in_
    inputs = where.get("inputs")
    has_coordinates = bool(coordinates(model))
    if inputs is None and (along := curve_column(model)) is not None:
        inputs = [along]
    if d == 1 or (inputs is not None and len(inputs) == 1):
        (ax,) = panels(figure, 1, 7, 4.2, 1)
        curve(
            model,
            inputs[0] if inputs else 0,
            at=where.get("at"),
            level=level,
            label=label,
            window=where.get("window"),
            ax=ax,
        )
        if t is not None:
            ax.axhline(t, color="grey", linestyle="--", linewidth=1)
    elif inputs is None and not has_coordinates and (d > 2 or model.training_.inputs.categories):
        slices(model, at=where.get("at"), level=level, label=label, ax=slice_panels(figure, d))
        held = held_text(Slice.through(model, [], where.get("at"), 2), (), 6)
        words = f"are at {held}" if where.get("at") else "are averaged over the data"
        figure.supxlabel(f"The inputs that a panel does not show {words}", fontsize="small", wrap=True)
    elif label is None and len(model.classes_) > 2:
        commonest = model.classes_[np.argsort(-model.training_.data.totals)[:_MOST_CLASS_MAPS]].tolist()
        first, *others = _map_panels(figure, 1 + len(commonest), model, where)
        class_regions(model, ax=first, **where)
        for ax, each in zip(others, commonest, strict=True):
            surface(model, label=each, data=False, ax=ax, **where)
    else:
        _maps(figure, model, t, level, label, where)
    return figure
