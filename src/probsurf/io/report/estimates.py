"""The parts of the report that show the estimate: a figure or maps, crossings, and regions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.collections import QuadMesh

from probsurf import plots
from probsurf.estimators.deciding import DecidingEstimator
from probsurf.estimators.slicing import curve_column
from probsurf.estimators.summary import describe
from probsurf.io.crossings import crossing_table
from probsurf.io.maps.regions import NOTABLE_GAP, RegionAverages
from probsurf.io.report.atlas import Atlas
from probsurf.io.report.findings import percent
from probsurf.io.report.markup import image, images, paragraph, table
from probsurf.plots.common import shown_data, subject

_GREY = "Grey areas have next to no data nearby."
_TARGETS = (0.1, 0.5, 0.9)
_MOST_GROUPS, _MOST_LISTED, _MOST_SHAPES = 12, 40, 6  # what a table can show clearly


def _cell(value: Any) -> Any:
    """Return a crossing or an end of its interval, to three digits."""
    if not np.isfinite(value):
        return "out of range"
    return value.astype("datetime64[m]") if isinstance(value, np.datetime64) else float(f"{value:.3g}")


def shapes(model: DecidingEstimator, t: float | None) -> str:
    """Return the most probable shapes of the boundary, for a model that can certify them."""
    threshold = t if t and t < 1 else model.threshold
    if (found := model.boundary_shapes(threshold)) is None:
        return ""
    words = (
        f"The line on which the probability is {percent(threshold)} cuts the map into regions. It is made of closed "
        "loops, and of arcs that run from edge to edge. Only regions that the data support are counted."
    )
    if found.uncertified >= 0.005:
        words += f" In {percent(found.uncertified)} of the draws the shape could not be certified."
    rows = [(*shape, percent(p)) for shape, p in found.probabilities.items() if p >= 0.01][:_MOST_SHAPES]
    heading = "<h2>The shape of the boundary</h2>"
    return heading + paragraph(words) + table(("Regions", "Loops", "Arcs", "Probability"), rows)


def crossings(model: DecidingEstimator, t: float | None, level: float) -> str:
    """Return where a curve crosses the usual levels, and its data if they are few enough to list."""
    training = model.training_
    if (j := curve_column(model)) is None or max(training.category_sizes, default=0) > _MOST_GROUPS:
        return ""
    name, parts = training.inputs.names[j], []
    is_relative = "floor" in model.summary().facts
    if np.ptp(training.space.extent[j]):
        found = crossing_table(
            model,
            sorted({*_TARGETS, *([t] if t and not is_relative else [])} - {1}),
            level=level,
            relative=is_relative,
        )
        *groups, targets, estimates, lowers, uppers, _ = found.values()
        rows = [
            (*labels, percent(target), *map(_cell, values))
            for *labels, target, values in zip(
                *groups, targets, zip(estimates, lowers, uppers, strict=True), strict=True
            )
            if np.isfinite(values[0])
        ]
        heading = "Share of the way from floor to ceiling" if is_relative else "Probability"
        header = (
            *list(found)[: len(groups)],
            heading,
            f"First reached at {name}",
            f"{100 * level:g}% from",
            "to",
        )
        parts += ["<h2>Crossings</h2>", table(header, rows)] if rows else []
    if training.data.n_places <= _MOST_LISTED:
        data, s = shown_data(model), model.view_of().positive
        data = data.take(np.lexsort([data.x[:, j], *np.delete(data.x, j, axis=1).T]))
        columns = training.inputs.decode(data.x)
        rows = list(
            zip(
                *columns.values(),
                data.counts[:, s],
                data.trials,
                map(percent, data.counts[:, s] / data.trials),
                strict=True,
            )
        )
        parts += [
            "<h2>The counts</h2>",
            table((*columns, subject(model, model.view_of()), "Out of", "Share"), rows),
        ]
    return "".join(parts)


def overview(model: DecidingEstimator, t: float | None, level: float, view: dict[str, Any]) -> str:
    """Return the figure that suits a model with no ground to map, and its caption."""
    figure = plots.overview(model, t=t, level=level, **view)
    if figure.axes[0].images or figure.axes[0].findobj(QuadMesh):
        caption = f"Markers show where there are data. {_GREY} "
        caption += f"The wider the {100 * level:g}% interval, the less is known."
    else:
        caption = f"The line is the estimate, and the band is its {100 * level:g}% interval. "
        caption += "It is dotted where there are next to no data."
        others = "held fixed" if view.get("at") else "averaged over the data"
        caption += f" In each panel the other inputs are {others}." * (
            len(figure.axes) > 1 or bool(view.get("at"))
        )
    return image(figure, "The estimate") + paragraph(caption)


def maps(atlas: Atlas, t: float | None, level: float, at: Mapping[Any, Any] | None) -> str:
    """Return the maps of the estimate and of its uncertainty."""
    if atlas.cells is None:
        words = "The estimate is shown at the sites only, as the other inputs are not known between them."
    else:
        words = _GREY * bool(atlas.posterior.extrapolated.any())
    words += "".join(f" {name} is held at {describe(value)}." for name, value in (at or {}).items())
    words += " Larger markers have more observations." * bool(atlas.model.training_.place)
    return (
        images(atlas.estimate(), f"Maps of {atlas.about}")
        + paragraph(words)
        + images(atlas.uncertainty(level, t), "Maps of the uncertainty")
        + paragraph(f"The wider the {100 * level:g}% interval, the less is known.")
    )


def regions(atlas: Atlas, found: RegionAverages, is_weighted: bool, t: float | None, level: float) -> str:
    """Return the regions' maps, and their table, the highest first."""
    columns = [found.mean, *found.interval(level), *([] if t is None else [found.exceedance(t)])]
    mean, lower, upper, *chance = map(atlas.of_class, columns)
    header = [
        "Region",
        "Estimate",
        f"{100 * level:g}% interval",
        *([] if t is None else [f"Chance above {100 * t:g}%"]),
    ]
    has_gaps = bool(found.missing_share.max() > NOTABLE_GAP)
    rows = [
        [
            f"{found.names[k]}{' *' * bool(found.extrapolated[k])}",
            percent(mean[k]),
            f"{percent(lower[k])} to {percent(upper[k])}",
            *(
                "under 1%" if each[k] < 0.01 else "over 99%" if each[k] > 0.99 else f"{each[k]:.0%}"
                for each in chance
            ),
            *[f"{found.weight[k]:,.0f}"] * is_weighted,
            *[f"{found.missing_share[k]:.0%}"] * has_gaps,
        ]
        for k in np.argsort(-mean, kind="stable")
    ]
    words = f"Each is an average over its region, weighted by {'population' if is_weighted else 'area'}."
    words += " A star marks a region that mostly has no data nearby." * bool(found.extrapolated.any())
    words += " Parts of some regions lack an input, and are left out of their averages." * has_gaps
    listed = table(header + ["Population"] * is_weighted + ["Left out"] * has_gaps, rows)
    maps = images(atlas.regions(found, t), "Maps of the regions")
    return f'<h2>Regions</h2>{maps}{paragraph(words)}<div class="long">{listed}</div>'
