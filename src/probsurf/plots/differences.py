"""Maps of one thing against another: two groups or dates, and the data against held-out predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from probsurf.checking.diagnostics import Check, check_model
from probsurf.data.boxes import extremes
from probsurf.data.checks import one_of
from probsurf.data.curve import merge
from probsurf.data.inputs import Table
from probsurf.data.reductions import one_of_each
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import map_axes
from probsurf.plots.common import Artists, axes_or_new, held_text, marker_sizes, place, subject
from probsurf.plots.maps import draw_colour_bar, draw_frame, draw_image, map_slice

_DRAWS = 400  # a chance is then right to 0.025
_MOST_MARKERS, _CELLS = 400, 30  # more places are pooled into so many cells a side
_DIVERGING = colormaps["RdBu_r"]


def contrast(
    model: DecidingEstimator,
    at: Mapping[Any, Any],
    baseline: Mapping[Any, Any],
    show: str = "mean",
    *,
    inputs: Sequence[Any] | None = None,
    label: Any = None,
    resolution: int = 80,
    ax: Axes | None = None,
) -> Artists:
    """Map the probability `at` some values less that at the `baseline`: its ``"mean"``, or its ``"chance"`` of a rise.

    Both give values by column, as in ``{"round": "after"}``. The other inputs are as in `surface`.
    """
    one_of(show, "show", ("mean", "chance"))
    grids = [map_slice(model, inputs, each, resolution) for each in (at, {**at, **baseline})]
    grid, changed = grids[0], set(model.training_.held(baseline))
    if changed & set(grid.columns) or np.array_equal(grid.fixed, grids[1].fixed):
        raise ValueError("baseline must give another value to an input that is not one of the map's axes.")
    view, ax = model.view_of(label), axes_or_new(ax)
    x, base = (model.training_.wrap(each.cells(slice(0, len(grid)))) for each in grids)
    found = model.contrast_at(x, base, view, n_draws=_DRAWS, random_state=0)
    if show == "mean":
        most = np.abs(found.mean[~found.extrapolated]).max(initial=1e-12)
        values, name, limits = found.mean, f"difference in P({subject(model, view)})", (-most, most)
    else:
        values, name, limits = found.exceedance(0), "chance that the difference is above 0", (0, 1)
    image = draw_image(grid, values, found.extrapolated, ax, _DIVERGING, vmin=limits[0], vmax=limits[1])
    others = set(range(len(grid.fixed))) - changed
    ax.set_title(" against ".join(held_text(each, others, 2) for each in grids), loc="left", fontsize="small")
    return {"image": image, "colorbar": draw_colour_bar(image, name, ax)}


def residuals(
    model: DecidingEstimator, check: Check | None = None, *, label: Any = None, ax: Axes | None = None
) -> Artists:
    """Map each place's observed proportion less its held-out prediction, sized by trials. Many are pooled.

    Without a `check` of the model's data, it is cross-validated first. Patches of one colour are what it misses.
    """
    grid, view = map_slice(model, map_axes(model), None, 2), model.view_of(label)
    table = (check or check_model(model)).held_out
    x = model.encode(Table(list(table.values())[: model.n_features_in_], list(grid.inputs.names)))
    x = np.ascontiguousarray(model.training_.space.unwrap(x)[:, grid.columns])
    if len(one_of_each(x)) > _MOST_MARKERS:
        side = np.ptp(grid.ticks, axis=1) / _CELLS
        x = np.rint(x / side) * side
    count, expected = (
        table[name if "count" in table else f"{name}_{view.classes[view.positive or 0]}"]
        for name in ("count", "expected")
    )
    sign = -1 if "count" in table and view.positive != model.view().positive else 1
    x, sums = merge(x, np.column_stack([sign * (count - expected), table["trials"]]), extremes(x))
    x, sums, ax = x[sums[:, 1] > 0], sums[sums[:, 1] > 0], axes_or_new(ax)
    most = np.quantile(np.abs(excess := sums[:, 0] / sums[:, 1]), 0.95) or 1
    style: dict[str, Any] = {
        "cmap": _DIVERGING,
        "vmin": -most,
        "vmax": most,
        "edgecolors": "grey",
        "linewidths": 0.3,
    }
    across, up = (place(grid, k, x[:, k]) for k in (0, 1))
    points = ax.scatter(across, up, 3 * marker_sizes(sums[:, 1]), excess, **style)
    draw_frame(grid, ax)
    ax.set_title("", loc="left")
    name = f"observed less predicted P({subject(model, view)})"
    return {"data": points, "colorbar": draw_colour_bar(points, name, ax)}
